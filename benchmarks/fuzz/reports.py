"""Reports and pull requests' bodies: refused by name, or read as no better than they say."""

import base64
import json
import random
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from msgspec.structs import replace

from backport import model
from backport.errors import UsageError
from backport.forge import body
from backport.forge.base import LONGEST_BODY
from backport.report import folder, junit, markdown, merge, terminal
from backport.report.schema import Report, Target, to_json
from backport.report.view import to_report, to_results, to_target
from backport.results import Error, Results, Run
from backport.verdict import decide
from tests.report import samples
from tests.report.damage import ODD_VALUES, edited, places

_START, _END = "<!-- backport:report -->", "<!-- backport:end -->"
_LONGEST_EVERYWHERE = 200
_PLAIN = to_results(samples.target())
_FAILED_RUN = Run(
    tree=samples.TREE, devices=["mlu"], tested=True, ops=[model.OpResult("nms", "mlu", "failed")]
)


def report_seeds() -> list[bytes]:
    ran = samples.target(
        needs="parity",
        evidence=[model.Evidence(samples.TREE, ["cpu"], {})],
        builds=[model.Build("backport", samples.HEAD, "built")],
        ops=[model.OpResult("nms", "cpu", "passed", required=True, calls=2, dtypes=("float32",))],
        differences=[model.Difference(name="f", path="a.h", used_by=["g"], commits=[samples.HEAD])],
        comparisons=[model.DeviceComparison("cuda", True)],
    )
    results = to_results(ran)
    targets = [
        samples.target(),
        samples.saying("x"),
        to_target(to_results(samples.saying("x"))),
        replace(samples.saying("x"), conflict=None),
        to_target(replace(results, runs=[*results.runs, _FAILED_RUN], differences=[])),
        to_target(replace(results, error=Error("The disk is full.", 4))),
        ran,
        # As the first release wrote it.
        replace(ran, needs=None, codes=[], concerns=["Nothing was run on npu: no job."]),
    ]
    return [json.dumps(json.loads(to_json(Report(targets=[each])))).encode() for each in targets]


_VALUES = [json.loads(seed) for seed in report_seeds()]


def mutate_json(data: bytes, draw: random.Random, mutate: Callable[[bytes], bytes]) -> bytes:
    """Change one value, since nearly any change of bytes is refused at once."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        place = draw.choice(list(places(document := json.loads(data))))
        old = _at(document, place)
        match draw.randrange(8):
            case 0:
                return bytes(edited(document, place))
            case 1:
                new = draw.choice(ODD_VALUES)
            case 2 | 3 if isinstance(old, str):
                new = mutate(old.encode()).decode(errors="replace")
            case 4 if isinstance(old, list | bool):
                new = old * 2 if isinstance(old, list) else not old
            case 5:
                return mutate(data)
            case _:
                place = draw.choice(list(places(other := draw.choice(_VALUES))))
                new = _at(other, place)
        return bytes(edited(document, place, new))
    return mutate(data)


def _at(value: Any, place: tuple[str | int, ...]) -> Any:
    for key in place:
        value = value[key]
    return value


def check_report(data: bytes) -> None:
    hidden = base64.b64encode(zlib.compress(data, 1)).decode()
    stored = body.stored_results(f"{_START}<!-- backport:data:1 {hidden} -->{_END}")
    try:
        targets = folder.decode(data, "report.json").targets
    except UsageError as refusal:
        assert refusal.cause and refusal.next_step and not stored
        return
    assert stored == (to_results(targets[0]) if targets else None)
    for target in targets:
        with suppress(UsageError):
            _check_merged(target, merge.merge_reports(merge.Received(to_results(target), "it"), []))


def _check_merged(stated: Target, results: Results) -> None:
    report = to_report([results])
    [target] = report.targets
    if stated.status in ("failed", "conflict", "needs-review"):
        assert target.status != "ready", "a flaw became a pass"
    assert terminal.as_text(report).encode() and markdown.render(report).encode()
    assert ElementTree.fromstring(junit.render(report)).tag == "testsuites"
    try:
        [again] = folder.decode(to_json(report), "report.json").targets
    except UsageError as refusal:
        raise AssertionError("we refuse a report that we wrote") from refusal
    assert _verdict(to_results(again)) == _verdict(results), "the verdict changed on the way"
    failed = replace(results, runs=[replace(_FAILED_RUN, tree=results.tree)])
    for both in ((results, failed), (failed, results)):
        main, other = (merge.Received(each, "it") for each in both)
        assert not decide(merge.merge_reports(main, [other])).publishable, "a failure was lost"


def _verdict(results: Results | None) -> object:
    return results and (decide(results).status, decide(results).mergeable)


def body_seeds() -> list[bytes]:
    page = f"Above\n{_START}\nOld\n<!-- backport:data:1 eJw= -->\n{_END}\nBelow"
    words = "Fixes #1, `a` @b https://c:d@e.invalid/f/issues/2 | _g_ <h>\n```"
    return [text.encode() for text in (page, words, _START, _END, body.compose(_PLAIN))]


def check_body(data: bytes) -> None:
    """The input is an earlier body, and then every text of a report."""
    text = data.decode(errors="replace")
    body.stored_results(text)
    page = body.compose(_PLAIN, text)
    assert body.stored_results(page) == _PLAIN, "the hidden report changed"
    assert body.compose(_PLAIN, page) == page, "a rerun changes the body"
    assert text in page or "<!-- backport:" in text, "a person's text was lost"
    everywhere = to_results(samples.saying(text[:_LONGEST_EVERYWHERE]))
    results = replace(everywhere, branch="2.x", conflict=None, notes=[text])
    page = body.compose(results)
    assert len(page.encode()) <= LONGEST_BODY, "the body is too long"
    assert _verdict(body.stored_results(page)) == _verdict(results), "the hidden verdict changed"
    assert body.compose(_PLAIN, page) == body.compose(_PLAIN), "some of an old report is left"
