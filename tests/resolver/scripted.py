"""A resolver that is a shell script, and keeps what it was given."""

import shlex

GOOD = "def f(x):\n    return abs(float(x) + 2)\n"
UNDEFINED = GOOD.replace("abs", "absolute_value")


def write(path, text):
    return f"printf %s {shlex.quote(text)} > {shlex.quote(path)}"


class Script:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def __call__(self, *turns):
        """Return the command that does each of `turns` in one run, and the last from then on."""
        cases = [f"{n}) {turn}\n;;" for n, turn in enumerate(turns[:-1])] + [f"*) {turns[-1]}\n;;"]
        lines = [
            f"n=$(ls {self.folder} | grep -c task)",
            f'cp "$BACKPORT_TASK" {self.folder}/task-$n; env > {self.folder}/env',
            "case $n in",
            *cases,
            "esac",
        ]
        (self.folder / "mend").write_text("\n".join(lines))
        return f'sh {self.folder}/mend "$@"'

    @property
    def tasks(self):
        return [path.read_text() for path in sorted(self.folder.glob("task-*"))]

    @property
    def environment(self):
        return (self.folder / "env").read_text()


def configure(me, text):
    (me.root / ".git/info").mkdir(exist_ok=True)
    (me.root / ".git/info/exclude").write_text("/.backport.toml\n")
    me.write({".backport.toml": text})


def fates(run):
    return [(hunk["path"], hunk["fate"], hunk["rule"]) for hunk in run.target["hunks"]]
