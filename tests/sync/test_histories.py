"""Random histories on both branches. After each sync and merge, the account must have settled.

Every file is a row of slots, far enough apart that git merges them. So the right result is known
without git. `BACKPORT_HISTORIES=1000` plays more of them, and `BACKPORT_FIRST_HISTORY` other ones.
"""

import os
import random
import re
from collections import Counter

import pytest

from tests.pick.maintainer import Maintainer
from tests.sync.helpers import decline, sync

pytestmark = pytest.mark.slow

FIRST = int(os.environ.get("BACKPORT_FIRST_HISTORY", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("BACKPORT_HISTORIES", 6)))
SLOTS = [(file, slot) for file in "ab" for slot in range(3)]
OWN_SLOT = 3
"""Only the release branch changes it."""
NOT_PICKED = {"ruled-out", "already-present"}
"""The rows that leave nothing behind."""


class History:
    def __init__(self, me, seed):
        self.me, self.random, self.numbers = me, random.Random(seed), iter(range(1, 999))
        self.paths = {"a": "lib/a.txt", "b": "lib/b.txt"}
        self.edits = {}
        """For each source commit: its slot, and the value before and after."""
        self.decided = {}
        """The slots in which a person has chosen a value, which must stay."""
        self.declined, self.log = set(), []
        files = {path: self._text(file) for file, path in self.paths.items()}
        me.fork(files)

    def _text(self, file):
        rows = ([f"{file}{n} = start", *(f"# {file} {n} {k}" for k in range(7))] for n in range(4))
        return "".join(f"{line}\n" for row in rows for line in row)

    def _file(self, file):
        return next((self.me.root / "lib").glob(f"{file}*.txt"))

    def values(self, branch):
        text = self.me.git("grep", "-h", " = ", branch, "--", "lib")
        return {(f, int(n)): value for f, n, value in re.findall(r"([ab])(\d) = (.*)", text)}

    def _set(self, slot, value):
        file, name = self._file(slot[0]), f"{slot[0]}{slot[1]}"
        file.write_text(re.sub(f"(?m)^{name} = .*", f"{name} = {value}", file.read_text()))

    def _change(self, slot, value, message, on="master"):
        self.me.git("switch", "-q", on)
        before = self.values("HEAD")[slot]
        self._set(slot, value)
        sha = self.me.commit(message, on=on)
        if on != "2.x":
            self.edits[sha] = (slot, before, value)
        return sha

    def _subject(self, sha):
        return self.me.git("log", "-1", "--format=%s", sha)

    def _one_of(self, fits):
        found = [sha for sha, edit in self.edits.items() if fits(sha, *edit)]
        return self.random.choice(found) if found else None

    def fix(self, on="master"):
        number, slot = next(self.numbers), self.random.choice(SLOTS)
        return self._change(slot, f"value {number}", f"Fix thing {number} (#{number})", on)

    def revert(self):
        """A revert of a revert is a reland."""
        now = self.values("master")
        if sha := self._one_of(lambda _, slot, old, new: now[slot] == new):
            slot, old, _ = self.edits[sha]
            said = f'Revert "{self._subject(sha)}"\n\nThis reverts commit {sha}.'
            quiet = f"Fix it another way (#{next(self.numbers)})"
            self._change(slot, old, self.random.choice([said, said, quiet]))

    def merge_a_topic(self):
        me, topic = self.me, f"topic-{next(self.numbers)}"
        me.git("branch", topic, "master")
        slot, _, _ = self.edits[self.fix(on=topic)]
        other = self.random.choice([each for each in SLOTS if each != slot])
        if self.random.random() < 0.5:
            self._change(other, f"beside {topic}", f"Fix something beside {topic}")
        me.git("merge", "-q", "--no-ff", "--no-commit", topic)
        if self.random.random() < 0.3:
            self._set(slot, f"corrected in {topic}")
        me.commit(f"Merge branch '{topic}'")

    def rename(self):
        file, number = self.random.choice("ab"), next(self.numbers)
        self.me.git("mv", str(self._file(file)), f"lib/{file}{number}.txt")
        self.me.commit(f"Rename {file} (#{number})")

    def own_work(self):
        slot, value = (self.random.choice("ab"), OWN_SLOT), f"own {next(self.numbers)}"
        self._change(slot, value, f"Prepare release {value}", on="2.x")
        self.decided[slot] = value

    def port_by_hand(self):
        now, ported = self.values("2.x"), self._ported()

        def fits(sha, slot, old, new):
            return now[slot] == old and slot not in self.decided and sha not in ported

        if sha := self._one_of(fits):
            slot, _, new = self.edits[sha]
            trailer = self.random.choice(["", f"\n\n(cherry picked from commit {sha})"])
            self._change(slot, new, self._subject(sha) + trailer, on="2.x")

    def revert_on_release(self):
        now, source = self.values("2.x"), self.values("master")

        def fits(_, slot, old, new):
            return now[slot] == new == source[slot] != "start" and self._is_first(slot, new)

        if sha := self._one_of(fits):
            slot, old, _ = self.edits[sha]
            said = self.random.choice([f'Revert "{self._subject(sha)}"', "It breaks our users"])
            self._change(slot, old, said, on="2.x")
            self.decided[slot] = None, source[slot]

    def _is_first(self, slot, value):
        return sum(edit[::2] == (slot, value) for edit in self.edits.values()) == 1

    def decline(self):
        ported = self._ported()
        if sha := self._one_of(lambda sha, *_: sha not in ported):
            decline(self.me, sha, "-m", "Too risky")
            self.declined.add(sha)

    def _ported(self):
        return Counter(re.findall(r"picked from commit (\w+)", self.me.git("log", "2.x")))

    def sync(self):
        me, group = self.me, self.random.choice(["verdict", "all"])
        flags = ("--no-build", f"--group={group}")
        report = sync(me, *flags)
        picked = [row["sha"] for row in report["commits"] if row["outcome"] == "picked"]
        self.log.append([(row["subject"], row["code"]) for row in report["commits"]])
        assert not self.declined.intersection(picked)
        assert not set(picked) & set(self._ported()), "a commit is applied twice"
        ends = [self._end(target) for target in report["targets"]]
        self.log.append(ends)
        now = self.values("2.x")
        for slot, value in self.decided.items():
            # After a revert, the source may still bring a newer value.
            is_kept = now[slot] != value[1] if isinstance(value, tuple) else now[slot] == value
            assert is_kept, "a person's work is undone"
        if "closed" in ends:
            return
        again = sync(me, "--dry-run", *flags)
        self.log.append([(row["subject"], row["code"]) for row in again["commits"]])
        assert not again["targets"], "a second sync has something to do"
        if all(row["code"] in NOT_PICKED for row in again["commits"]):
            source = self.values("master")
            slots = [slot for slot in SLOTS if slot not in self.decided]
            assert {s: now[s] for s in slots} == {s: source[s] for s in slots}

    def _end(self, target):
        """End a pull request in one of the ways that people do."""
        me, branch = self.me, target["head_branch"]
        how = self.random.choice(["merged", "squashed", "squashed", "rebased", "edited", "closed"])
        if how == "edited":
            me.git("switch", "-q", branch)
            slot, value = (self.random.choice("ab"), OWN_SLOT), f"edited {next(self.numbers)}"
            if self.values("HEAD")[slot] == self.values("2.x")[slot]:
                self._change(slot, value, "Adapt it", on=branch)
                self.edits.popitem()
                self.decided[slot] = value
        me.git("switch", "-q", "2.x")
        if how == "rebased":
            me.git("cherry-pick", f"{target['base']}..{branch}")
        elif how == "squashed":
            me.git("merge", "-q", "--squash", branch)
            me.git("commit", "-qm", f"[2.x] Some fixes (#{next(self.numbers)})")
        elif how != "closed":
            me.git("merge", "-q", "--no-ff", "-m", "Merge the backport", branch)
        me.git("push", "-q", "origin", "2.x", f":{branch}")
        me.git("switch", "-q", "master")
        me.git("branch", "-qD", branch)
        return how

    def play(self):
        steps = [self.fix] * 4 + [self.revert] * 3 + [self.merge_a_topic, self.port_by_hand] * 2
        steps += [self.rename, self.own_work, self.revert_on_release, self.decline]
        for _ in range(2):
            for step in self.random.choices(steps, k=self.random.randint(3, 6)):
                step()
            self.sync()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sync_settles(project, seed):
    history = History(Maintainer(project.root, project.remote), seed)
    try:
        history.play()
    finally:
        print(project.git("log", "--graph", "--format=%h%d %s", "-p", "-U0", "master", "2.x"))
        print(*history.log, sep="\n")
