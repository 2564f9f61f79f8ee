"""What a resolver is given, and what the reviewer is told if it cheats."""

from pathlib import Path

import pytest

from backport import cache
from backport.resolver.shell import program_name
from tests.pick.maintainer import snapshot
from tests.resolver.scripted import GOOD, configure, write

MEND = write("lib/m.py", GOOD)
KEY = "made-up-key-of-the-model"
KEYS = '[resolver]\nkeys = ["MODEL_KEY"]\n'
TESTS = """\
def test_small():
    x = 1
    assert abs(x - 1) < 1e-6


def test_large():
    assert 2 > 1
"""


def test_it_gets_its_keys_and_no_token_and_they_reach_nothing_else(me, fix, script, tmp_path):
    configure(me, KEYS.replace('"]', '", "SAME_AS_TOKEN"]'))
    hook = me.root / ".git/hooks/pre-push"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\nenv > {tmp_path}/hook-env\n")
    hook.chmod(0o755)
    env = {"MODEL_KEY": KEY, "GITHUB_TOKEN": "made-up-token", "SAME_AS_TOKEN": "made-up-token"}
    talk = 'echo "key $MODEL_KEY" | tee BACKPORT_NOTES.md'
    command = script(f"{talk}; exit 1", f"{talk}; {MEND}")
    run = me.pick(fix, "--resolver", command, "--report-dir", tmp_path / "out", "-v", env=env)
    assert run.code == 0
    assert KEY in script.environment and "made-up-token" not in script.environment
    files = snapshot(cache.root()) | snapshot(tmp_path / "out") | snapshot(me.root)
    assert any(b"key ***" in content for content in files.values())
    texts = [run.out, run.err, (tmp_path / "hook-env").read_text(), *script.tasks]
    texts.append(me.git("cat-file", "commit", run.target["head"]))
    assert KEY not in "".join([*texts, *map(str, files.values())])


def test_work_with_a_key_in_it_is_thrown_away(me, fix, script):
    configure(me, KEYS)
    run = me.pick(fix, "--resolver", script(f"{MEND}; echo $MODEL_KEY > k"), env={"MODEL_KEY": KEY})
    assert run.code == 3 and "wrote one of its keys into k" in "".join(run.target["notes"])
    assert not Path(run.target["conflict"]["worktree"], "k").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[resolver]\nkeys = ["GITHUB_TOKEN"]', "gets no forge"),
        ('[resolver]\nkeys = ["sk-abc123"]', "not values"),
        ("[resolver]\nattempts = 0", "resolver.attempts"),
        ('[branch."2.x".resolver]\nkeys = ["A"]', "cannot be set for one branch"),
        ('[[generated]]\npaths = []\ncommand = "x"', "must name the files"),
    ],
)
def test_bad_config_is_refused(me, text, words):
    configure(me, text)
    run = me.run("pick", "master")
    assert run.code == 2 and words in run.err and "abc123" not in run.err


def test_its_git_commands_do_not_reach_the_users_repository(me, fix, script):
    before = me.git("config", "--local", "--list")
    git = "git config a.b c; git add -A; git commit -qm mine; git tag mine; git remote -v > remotes"
    litter = "mkdir .tool __pycache__; touch .tool/history __pycache__/m.pyc lib/m.py.orig"
    target = me.pick(fix, "--resolver", script(f"{MEND}; {git}; {litter}")).target
    assert (me.git("config", "--local", "--list"), me.git("tag")) == (before, "")
    changed = me.git("diff", "--name-only", "2.x", target["head"]).split()
    assert (changed, me.read(target["head"], "remotes")) == (["lib/m.py", "remotes"], "")


def test_the_command_and_its_script_never_come_from_the_commits(me, fix, tmp_path):
    theirs = f"touch {tmp_path}/ran"
    files = {"mend.sh": theirs, ".backport.toml": f'[resolver]\ncommand = "{theirs}"\n'}
    me.commit("Add a resolver", files, on="2.x")
    assert me.pick(fix).code == 3
    me.write({"mend.sh": MEND})
    assert me.pick(fix, "--resolver", "sh mend.sh").code == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ('claude -p < "$BACKPORT_TASK"', "claude"),
        ("KEY='a b' python3 tools/mend.py --key=x", "mend.py"),
        ('for f in "$@"; do mergiraf solve "$f"; done', "mergiraf"),
        ("cd docs && make stubs", "make"),
    ],
)
def test_only_the_program_is_named(command, name):
    assert program_name(command) == name


@pytest.mark.parametrize(
    ("cheat", "code", "words"),
    [
        ("rm tests/test_m.py", "weakened-test", "deleted the file"),
        ("sed -i '5,$d' tests/test_m.py", "weakened-test", "`test_large`"),
        ("sed -i s/1e-6/1e-1/ tests/test_m.py", "weakened-test", "rewrote 1 assertion"),
        ("sed -i 's/assert 2/pass # 2/' tests/test_m.py", "weakened-test", "removed 1 assertion"),
        ("sed -i '1i import pytest\\n@pytest.mark.skip' tests/test_m.py", "weakened-test", "skip"),
        ("sed -i '2i \\    return' tests/test_m.py", "weakened-test", "the source commit does not"),
        ("echo '# no' >> setup.py", "changed-build", "setup.py"),
        ("echo 'on: push' > .github/workflows/ci.yml", "changed-build", "workflows/ci.yml"),
    ],
)
def test_cheating_is_the_first_thing_that_the_reviewer_reads(me, fix, script, cheat, code, words):
    files = {"tests/test_m.py": TESTS, "setup.py": "", ".github/workflows/ci.yml": "on: {}\n"}
    me.commit("Add tests", files, on="2.x")
    target = me.pick(fix, "--resolver", script(f"{MEND}; {cheat}"), "--dry-run").target
    assert target["codes"][0] == f"resolver-{code}"
    assert words in target["reasons"][0]


def test_an_honest_merge_of_tests_is_not_called_out(me, script):
    me.fork({"tests/test_m.py": TESTS})
    ours, theirs = (f"\n\ndef test_{name}():\n    assert '{name}'\n" for name in ("our", "their"))
    me.commit("Ours", {"tests/test_m.py": TESTS + ours}, on="2.x")
    sha = me.commit("Theirs", {"tests/test_m.py": TESTS + theirs})
    run = me.pick(sha, "--resolver", script(write("tests/test_m.py", TESTS + ours + theirs)))
    assert run.target["codes"] == ["resolver-used", "hunk-needs-review"]
