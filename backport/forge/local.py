"""The forge that needs no account: a pull request is a Markdown file."""

import os
from pathlib import Path
from urllib.parse import quote

from backport.config.pr import PullRequestConfig
from backport.forge import body, naming
from backport.forge.base import Forge, Published, Submitted
from backport.model import Target
from backport.report.escape import code, text
from backport.report.wording import is_proven


class LocalForge(Forge):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def published(self, head: str, branch: str | None) -> Published | None:
        for path in sorted(self._folder.rglob("*.md")):
            report = body.stored_target(path.read_text(encoding="utf-8", errors="replace"))
            if report and report.head == head and branch in (None, report.branch):
                return Published(report.branch, str(report.head_branch), report)
        return None

    def submit(self, target: Target, config: PullRequestConfig) -> Submitted:
        kind = "Pull request" if is_proven(target) and not config.draft else "Draft pull request"
        about = [f"{kind} from {code(str(target.head_branch))} into {code(target.branch)}."]
        milestone = config.milestone and naming.fill(config.milestone, target=target.branch)
        for name, values in (
            ("Labels", config.labels),
            ("Reviewers", config.reviewers),
            ("Assignees", config.assignees),
            ("Milestone", [milestone] if milestone else []),
        ):
            about += [f"{name}: {', '.join(map(code, values))}."] if values else []
        page = f"# {text(naming.title(target, config))}\n\n{' '.join(about)}\n\n"
        path = self._path(target)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.part")
        unfinished.write_text(page + body.compose(target), encoding="utf-8")
        unfinished.replace(path)
        return Submitted(str(path))

    def _path(self, target: Target) -> Path:
        return self._folder / f"{quote(os.fsencode(str(target.head_branch)))}.md"
