"""Promises 1 and 2, on generated histories.

Every line holds a word of its own, so the test can follow it without asking the code under test.
"""

import itertools
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backport.git.diff import diff
from tests.apply.histories import History, audit_commits, text

SHAPES = {
    "notes.txt": ("", "{} {} stays the same"),
    "imports.py": ("", "from {} import {}"),
    "includes.h": ("", "#include <{}/{}>"),
    "table.md": ("| Op | Note |\n| - | - |\n", "| {} | {} |"),
}
EDIT = st.tuples(st.sampled_from(["add", "remove", "first", "second"]), st.integers(0, 7))
COMMIT = st.lists(EDIT, min_size=1, max_size=3)
PLANS = st.fixed_dictionaries(
    {
        "path": st.sampled_from(list(SHAPES)),
        "release": st.lists(COMMIT, max_size=2),
        "unpicked": st.lists(COMMIT, max_size=2),
        "pick": COMMIT,
        "resolve": st.sampled_from(["all", "all", "safe"]),
    }
)
quick = settings(max_examples=80, suppress_health_check=list(HealthCheck))


class Generated:
    def __init__(self, repo, plan):
        self.path = plan["path"]
        self._numbers = itertools.count()
        rows = [(self._word(), self._word()) for _ in range(6)]
        self.history = History(repo, self._files(rows))
        self.fork = self._words(rows)
        ours = theirs = rows
        self.ever_on_release = set(self.fork)
        for commit in plan["release"]:
            self.history.release(self._files(ours := self._edited(ours, commit)))
            self.ever_on_release |= self._words(ours)
        for commit in plan["unpicked"]:
            self.history.master(self._files(theirs := self._edited(theirs, commit)))
        picked = self._edited(theirs, plan["pick"])
        self.history.master(self._files(picked))
        self.target, self.parent, self.source = map(self._words, (ours, theirs, picked))

    def _word(self):
        return f"w{next(self._numbers)}"

    def _words(self, rows):
        return {word for row in rows for word in row}

    def _files(self, rows):
        header, shape = SHAPES[self.path]
        return {self.path: header + text(*(shape.format(*row) for row in rows))}

    def _edited(self, rows, commit):
        rows = list(rows)
        for action, place in commit:
            if action == "add" or not rows:
                rows.insert(place, (self._word(), self._word()))
                continue
            first, second = rows[place := place % len(rows)]
            changed = {"first": [(self._word(), second)], "second": [(first, self._word())]}
            rows[place : place + 1] = changed.get(action, [])
        return rows


def words_in(content):
    return set(re.findall(r"\bw\d+", content))


@quick
@given(PLANS)
def test_every_hunk_has_a_fate_that_the_tree_bears_out(repo, plan):
    made = Generated(repo, plan)
    picked = made.history.pick(resolve=plan["resolve"])
    (pick,) = made.history.picks()
    hunks = [hunk for file in diff(repo, pick.parent, pick.commit.sha) for hunk in file.hunks]
    assert [row.line for row in picked.hunks] == [hunk.new_start for hunk in hunks]
    assert bool(picked.stop) == any(row.fate == "conflict" for row in picked.hunks)
    result = words_in(picked[made.path])
    for row, hunk in zip(picked.hunks, hunks, strict=True):
        assert row.fate == "landed" or (row.reason and row.original)
        added = words_in(b"".join(hunk.added).decode()) - made.parent
        removed = {line for line in hunk.removed if words_in(line.decode()) - made.source}
        if row.fate in ("landed", "present") or (row.fate == "adapted" and not row.review):
            assert added <= result
            assert picked.stop or removed.isdisjoint(picked.tree.read(made.path).splitlines(True))


@quick
@given(PLANS)
def test_no_rule_undoes_a_change_of_the_release_branch(repo, plan):
    made = Generated(repo, plan)
    picked = made.history.pick(resolve=plan["resolve"])
    # What lies between markers is still a person's to decide, and there the target's side stands.
    settled = re.sub(r"(?ms)^\|{7}.*?^>{7}", "", picked[made.path])
    assert made.target - made.fork <= words_in(settled)
    assert not (made.ever_on_release - made.target) & words_in(settled)


@quick
@given(PLANS, st.booleans())
def test_an_audit_calls_no_absent_hunk_landed_and_no_clean_pick_lossy(repo, plan, forgotten):
    made = Generated(repo, plan)
    history = made.history
    picked = history.pick(resolve="none")
    if picked.stop and not forgotten:
        return
    base = history.tips["release"]
    content = {} if forgotten else {made.path: picked[made.path]}
    head = history.commit(base, {**content, "stamp": ""}, "By hand")
    for row in audit_commits(repo, base, head, history.picks()).hunks:
        adds = words_in("".join(re.findall(r"(?m)^\+.*\n?", row.original))) - made.parent
        if forgotten:
            assert row.fate in (("lost", "dropped") if adds else ("lost", "dropped", "present"))
            assert row.fate != "dropped" or row.review
        else:
            assert row.fate in ("landed", "present")
