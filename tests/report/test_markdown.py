"""The pull request's body, as a Markdown parser reads it."""

import hashlib
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from backport import model
from backport.forge import body
from backport.model import OpResult, PickedCommit
from backport.report import escape, markdown
from backport.report.merge import with_earlier
from backport.report.view import to_results
from backport.verdict import decide
from tests.report.samples import SOURCE, saying, stored, target

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"`|\\*_#-+>[]()!&$~ a1.=",
    *("```", "$(id)", "<details>", "</details>", "<!--", "-->", "@name", "[a](b)", "&lt;", "\n"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def tokens(page):
    for token in PARSER.parse(page):
        yield from token.children or [token]


def structure(page):
    """All that is not text, code or a paragraph."""
    plain = ("text", "code_inline", "fence", "paragraph", "inline", "softbreak")
    return [
        (token.type, re.sub(r"\d", "", token.content))
        for token in tokens(page)
        if not token.type.startswith(plain)
    ]


@settings(max_examples=300)
@given(hostile.filter(lambda text: "\n" not in text and text.strip()))
@example("a\\|b")
def test_text_and_code_show_exactly_what_they_are_given(text):
    for shown in (escape.text(text), escape.code(text)):
        for page in (f"- {shown}", escape.table([shown], [])):
            assert "".join(token.content for token in tokens(page)) == text.strip()


@settings(max_examples=60)
@given(hostile.filter(str.strip))
@example("- `a` | <details> @name $(id)\n```\n# Ready to merge")
def test_users_text_adds_no_structure_and_mentions_nobody(text):
    page = markdown.render_target(saying(text))
    assert structure(page) == structure(markdown.render_target(saying("plain")))
    assert not [t for t in tokens(page) if t.type == "text" and re.search(r"(?<!\w)@\w", t.content)]


def test_the_verdict_leads_and_landed_hunks_are_only_counted():
    hunks = [model.Hunk(SOURCE, "same.py", "landed")] * 3
    hunks.append(
        model.Hunk(SOURCE, "moved.py", "adapted", "rename", "It moved.", 4, False, "+a", "+b")
    )
    ops = [
        model.OpResult("nms", "cpu", "passed", calls=2),
        model.OpResult("nms", "npu", "compiled"),
    ]
    page = markdown.render_target(target(hunks=hunks, ops=ops))
    assert page.startswith("## ✅ Ready to merge")
    assert "3 landed unchanged, 1 adapted" in page and page.count("same.py") == 1
    assert "changes no code that is only for npu" in page
    order = ["Fix nms", "| `nms` |", "<details>", "It moved.", "+a", "+b", "c" * 40]
    assert sorted(order, key=page.index) == order


@pytest.mark.parametrize("limit", [400, 5000, 65_536])
def test_a_cut_keeps_the_verdict_is_marked_and_closes_what_it_opens(limit):
    big = saying("word " * 200)
    for name in ("hunks", "findings", "tests", "fixes", "commits"):
        setattr(big, name, getattr(big, name) * 20)
    page = markdown.render_target(big, limit)
    assert len(page.encode()) <= limit
    assert page.startswith("## ⚠️ Needs review") and page.count("<details>") == page.count(
        "</details>"
    )
    assert "Detail was cut" in "".join(t.content for t in tokens(page) if t.type == "text")


def test_the_first_screen_names_later_fixes_and_that_nothing_was_tested():
    fixes = [model.RelatedCommit("e" * 40, "Fixes it.")]
    page = markdown.render_target(target(fixes=fixes, concerns=["Look."], stages=["plan", "apply"]))
    first_screen = page.partition("### Evidence")[0]
    assert "not built or tested" in first_screen and "1 later commit" in first_screen


def test_hunks_that_need_review_outlast_a_cut():
    hunks = [
        model.Hunk(SOURCE, f"{n}.py", "adapted", "r", "Why.", 1, n == 999) for n in range(1000)
    ]
    assert "**Adapted** `999.py:1`" in markdown.render_target(target(hunks=hunks), 3000)


def test_a_quoted_marker_does_not_confuse_the_next_update():
    first = body.compose(to_results(saying("a\n<!-- backport:end -->\n<!-- backport:report -->")))
    assert stored(first).status == "conflict"
    assert (
        body.compose(to_results(target()), f"A\n{first}\nB")
        == f"A\n{body.compose(to_results(target()))}\nB"
    )


@pytest.mark.parametrize("data", ["", "AAAA", "A"])
def test_damaged_stored_data_counts_as_none(data):
    assert (
        stored(re.sub(r"data:1 \S*", f"data:1 {data}", body.compose(to_results(target())))) is None
    )


def test_a_failure_is_stored_even_if_the_list_of_commits_is_too_long():
    shas = [hashlib.sha1(b"%d" % number).hexdigest() for number in range(1000)]
    passing = replace(to_results(target()), commits=[PickedCommit(sha, "picked") for sha in shas])
    [run] = passing.runs
    failed = replace(run, devices=["cuda"], ops=[OpResult("nms", "cuda", "failed")])
    earlier = body.stored_results(body.compose(replace(passing, runs=[failed])))
    rerun = replace(passing, runs=[replace(run, devices=["cpu"])])
    assert decide(with_earlier(rerun, earlier)).status == "failed"
