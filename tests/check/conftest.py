import subprocess

import pytest

from backport.check import check
from backport.git import Repo


class Trees:
    """Writes trees straight into a bare repository, with one git process for each."""

    def __init__(self, repo):
        self.repo = repo

    def make(self, files):
        stream = b"commit refs/heads/scratch\ncommitter A <a@example.invalid> 0 +0000\ndata 0\n"
        for path, content in files.items():
            if content is not None:
                data = content.encode() if isinstance(content, str) else content
                stream += b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data)
        self.repo.run("fast-import", "--force", "--quiet", input=stream)
        return self.repo.tree(self.repo.resolve("scratch"))

    def check(self, base, change, source=None):
        """`source` holds what the source branch has beyond the target and the change."""
        sources = [] if source is None else [self.make(base | change | source)]
        return check(self.make(base), self.make(base | change), sources)

    def summary(self, base, change, source=None):
        return [
            f"{f.severity} {f.kind} {f.path}:{f.line}" for f in self.check(base, change, source)
        ]


@pytest.fixture
def trees(home, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "repo"], check=True)
    with Repo.open(tmp_path / "repo") as repo:
        yield Trees(repo)
