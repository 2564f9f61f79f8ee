"""The list that `backport pick` offers on a terminal when no commit is named."""

import questionary

from backport.pipeline.missing import missing
from backport.pipeline.workspace import Branch, Workspace
from backport.plan.survey import SurveyRow
from backport.report.wording import one_line


def choose_commits(workspace: Workspace, source: Branch, target: Branch) -> list[str]:
    """Ask for commits, and return them in history order. Ctrl-C raises `KeyboardInterrupt`."""
    rows = [row for row in missing(workspace, source, target).commits if row.state != "present"]
    if not rows:
        workspace.progress.note(f"{target.name} has every commit of {source.name}.")
        return []
    chosen = questionary.checkbox(
        f"Commits to pick to {target.name}, newest first",
        choices=[questionary.Choice(_label(row), row.sha) for row in reversed(rows)],
        instruction="(arrows move, space selects, typing filters, enter picks)",
        use_search_filter=True,
        use_jk_keys=False,
        validate=lambda shas: bool(shas) or "Select a commit with space, or leave with Ctrl-C.",
    ).unsafe_ask()
    return [row.sha for row in rows if row.sha in chosen]


def _label(row: SurveyRow) -> str:
    tags = [*row.ops[:3], *row.devices]
    if row.state == "partial":
        tags.append("partial")
    return one_line(f"{row.sha[:9]} {row.subject}" + (f" ({', '.join(tags)})" if tags else ""))
