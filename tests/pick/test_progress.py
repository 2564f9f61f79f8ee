"""What a pick says while it searches."""

from contextlib import contextmanager

import pytest

from backport import api, progress


class Recorded(progress.Progress):
    def __init__(self):
        self.said = []

    def note(self, text):
        self.said.append(text)

    @contextmanager
    def step(self, title):
        yield lambda detail: self.said.append(f"{title}: {detail}")


@pytest.mark.parametrize("seconds", [0, 3600])
def test_the_conflict_comes_first_and_only_a_long_search_is_shown(me, monkeypatch, seconds):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", seconds)
    me.change(5, "first")
    sha = me.change(5, "second")
    shown = Recorded()
    request = api.PickRequest(revisions=(sha,), branches=("2.x",), dry_run=True)
    [target] = api.pick(me.root, request, progress=shown).targets
    assert len(target.prerequisites) == 1
    said = [line for line in shown.said if "conflict" in line or "prerequisites" in line]
    assert said[0] == f"{sha[:9]} has a conflict in notes.txt."
    assert said[1:2] == ([] if seconds else ["Looking for prerequisites: try 1, 0 found"])
