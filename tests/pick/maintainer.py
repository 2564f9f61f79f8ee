"""A maintainer at a terminal. Commands run in this process, which saves each a second."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from backport.cli import main
from tests.support.project import Project, Run


def lines(**changed):
    """Thirty lines. `n5="five"` replaces the fifth."""
    return "".join(f"{changed.get(f'n{n}', f'line {n}')}\n" for n in range(1, 31))


def edit(path, number, text):
    rows = path.read_bytes().splitlines(keepends=True)
    rows[number - 1] = text.encode() + b"\r\n"[not rows[number - 1].endswith(b"\r\n") :]
    path.write_bytes(b"".join(rows))


def resolve(path, text="resolved"):
    """Replace each conflict by one line, as in an editor."""
    conflict = rb"(?ms)^<<<<<<< .*?^>>>>>>> [^\r\n]*"
    content, count = re.subn(conflict, text.encode(), path.read_bytes())
    assert count
    path.write_bytes(content)


def printed(text, start):
    """The command, to the end of its line, that `text` offers and that begins with `start`."""
    found = re.search(rf"(?m)(?:^ +|: )({re.escape(start)}.*)$", text)
    assert found, text
    return found[1]


def snapshot(folder):
    """Every file's content, but for git's objects."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in files if "objects" not in path.parts}


@contextmanager
def _like_a_child_process(cwd, env):
    folder, environment = os.getcwd(), dict(os.environ)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    os.chdir(cwd)
    os.environ.update(env)
    try:
        yield
    finally:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Maintainer(Project):
    @classmethod
    def start(cls, project):
        me = cls(project.root, project.remote)
        me.fork({"notes.txt": lines(), "other.txt": lines(), "sub/folder/keep.txt": "keep\n"})
        return me

    def clone(self, name, *options):
        root = self.root.parent / name
        self.git("clone", "-q", *options, self.remote.as_uri(), str(root))
        return Maintainer(root, self.remote)

    def run(self, *args, cwd=None, env=None):
        with _like_a_child_process(cwd or self.root, env or {}):
            done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
        return Run(done.exit_code, done.stdout, done.stderr)

    def pick(self, *args, **options):
        return self.run("pick", "--no-build", "--json", *args, **options)

    def resume(self, *args, **options):
        return self.run("pick", "--continue", "--json", *args, **options)

    def paste(self, *commands):
        """Run printed commands in a real shell."""
        define = 'backport() { "$PYTHON" -m backport "$@"; }'
        done = subprocess.run(
            ["sh", "-ec", "\n".join([define, *commands])],
            cwd=self.root,
            env=os.environ | {"PYTHON": sys.executable},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Run(done.returncode, done.stdout, done.stderr)

    def change(self, number, text, on="master", path="notes.txt", message=None):
        """Commit a change to one line, and push it."""
        if on != "master":
            self.git("switch", "-q", on)
        edit(self.root / path, number, text)
        return self.commit(message or f"Say {text}", on=on)

    def conflicting_change(self, number=10, path="notes.txt", on="2.x"):
        """A commit on master that conflicts with one on the release branch."""
        self.change(number, f"as {on} has it", on=on, path=path)
        return self.change(number, f"master's wording of {number}", path=path)

    def pause(self, *args):
        """Pick into a conflict, and give the worktree."""
        run = self.pick(*args)
        assert run.code == 3, run.out
        return Path(run.target["conflict"]["worktree"])

    def pushed(self):
        """The remote's backport branches, with their tips."""
        listing = ("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)")
        rows = self.git(*listing, "refs/heads/backport", cwd=self.remote)
        return dict(row.split(" ") for row in rows.splitlines())

    def paused(self):
        return self.run("status", "--json").json["paused"]

    def log(self, head, format="%s"):
        """The commits of a backport, oldest first."""
        return self.git("log", "--reverse", f"--format={format}", f"2.x..{head}").splitlines()

    def message(self, commit):
        return os.fsencode(self.git("cat-file", "commit", commit) + "\n").partition(b"\n\n")[2]

    def refuse_pushes(self):
        """Gives the hook to remove when the permission is granted."""
        hook = self.remote / "hooks" / "pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text("#!/bin/sh\necho 'Permission to the project denied' >&2\nexit 1\n")
        hook.chmod(0o755)
        return hook

    def is_tidy(self):
        """Nothing of a pause is left, but perhaps a file that a kill caught half written."""
        listed = self.git("worktree", "list") + self.git("for-each-ref", "refs/backport")
        files = {path.suffix for path in self.root.glob(".git/backport/paused/*")}
        return "backport/paused" not in listed and files <= {".part"}
