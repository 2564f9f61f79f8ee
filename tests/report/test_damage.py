"""A damaged report or body is refused by name, or read as no better than it was."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backport import model
from backport.errors import UsageError
from backport.forge import body
from backport.report import folder, junit, markdown, merge, terminal
from backport.report.schema import Report, to_json
from backport.report.view import to_results, to_target
from tests.report.damage import damaged_bytes, damaged_json, edited, places
from tests.report.samples import SOURCE, TREE, saying, stored, target

RAN = {"evidence": [model.Evidence(TREE, ["cpu"], {})]}
ONE_FLAW = {
    "parity": {"ops": [model.OpResult("nms", "cpu", "failed")]},
    "device": {"ops": [model.OpResult("nms", "npu", "compiled", required=True)]},
    "test": {"tests": [model.TestResult("test_it", "failed")]},
    "build": {"builds": [model.Build("backport", SOURCE, "failed")]},
    "hunk": {"hunks": [model.Hunk(SOURCE, "a.py", "lost")]},
    "finding": {"findings": [model.Finding("syntax", "error", "a.py", 1, "Bad.")]},
    "coverage": {"coverage": [model.FileCoverage("a.py", [], [1])], "coverage_floor": 50},
    "concern": {"concerns": ["Look."]},
    "conflict": {"conflict": model.Conflict(SOURCE, [])},
    "error": {"error": "The disk is full.", "error_code": 4},
}


def as_json(made):
    return to_json(Report(targets=[made]))


def as_published(content):
    """What `publish` makes of a report. Empty if refused."""
    try:
        received = map(to_results, folder.decode(content, "report.json").targets)
        return [to_target(merge.merge_reports(merge.Received(each, "it"), [])) for each in received]
    except UsageError as refusal:
        assert refusal.cause and refusal.next_step
        return []


@pytest.mark.parametrize("flaw", ONE_FLAW)
def test_no_lost_value_turns_a_flaw_into_a_pass(flaw):
    made = target(**ONE_FLAW[flaw], **RAN)
    content = as_json(made)
    assert [again.status for again in as_published(content)] == [made.status] != ["ready"]
    document = json.loads(content)
    for place in places(document):
        for again in as_published(edited(document, place)):
            assert again.status not in ("ready", "already-present"), place


@settings(max_examples=300)
@given(st.sampled_from(list(ONE_FLAW)), st.data())
def test_other_damage_does_not_either(flaw, data):
    content = data.draw(damaged_json(as_json(target(**ONE_FLAW[flaw], **RAN))))
    assert not {made.status for made in as_published(content)} & {"ready", "already-present"}


@settings(max_examples=300)
@given(damaged_json(as_json(saying("x"))))
def test_whatever_is_accepted_can_be_shown_and_stored(content):
    for made in as_published(content):
        report = Report(targets=[made])
        assert terminal.as_text(report).encode() and markdown.render(report).encode()
        assert ElementTree.fromstring(junit.render(report)).tag == "testsuites"
        assert stored(body.compose(to_results(made))).status == made.status
        assert report.exit_code in range(256)


FAILED = target(**ONE_FLAW["parity"], **RAN)


@settings(max_examples=200)
@given(damaged_bytes(f"Above\n{body.compose(to_results(FAILED))}\nBelow".encode()))
def test_a_damaged_body_gives_the_same_report_or_none_and_can_be_written_again(content):
    text = content.decode(errors="replace")
    assert stored(text) in (None, FAILED)
    assert stored(body.compose(to_results(target()), text)) == target()


@pytest.mark.parametrize("marker", ["<!-- backport:report -->", "<!-- backport:end -->"])
def test_a_verdict_that_lost_a_marker_is_kept_but_marked_as_outdated(marker):
    page = body.compose(
        to_results(FAILED), f"Mine\n{body.compose(to_results(target()))}".replace(marker, "")
    )
    order = ["Failed; do not merge", "no longer holds", "Mine", "Ready to merge"]
    assert sorted(order, key=page.index) == order and stored(page) == FAILED
