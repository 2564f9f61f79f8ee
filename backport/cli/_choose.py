"""The list that `backport pick` offers on a terminal when no commit is named."""

import questionary

from backport.pipeline.missing import missing
from backport.pipeline.sync.preview import MOST_TRIED, try_each_alone
from backport.pipeline.workspace import Branch, Workspace
from backport.plan.survey import SurveyRow, most_urgent_first
from backport.report.wording import one_line

_WORDS = {
    "picked": "applies",
    "adapted": "applies",
    "conflict": "conflicts",
    "already-present": "present",
    "dropped": "dropped",
}


def choose_commits(workspace: Workspace, source: Branch, target: Branch) -> list[str]:
    """Ask for commits, and return them in history order. Ctrl-C raises `KeyboardInterrupt`."""
    missed = [row for row in missing(workspace, source, target).commits if row.state != "present"]
    rows = [row for row in missed if row.is_to_do]
    if hidden := len(missed) - len(rows):
        text = f"Not shown: {hidden} declined or not applicable."
        workspace.progress.note(f"{text} `backport missing --all` lists them.")
    if not rows:
        workspace.progress.note(f"No commit of {source.name} is left for {target.name}.")
        return []
    ranked = most_urgent_first(rows)
    results = try_each_alone(workspace, target, [row.sha for row in ranked])
    if len(rows) > MOST_TRIED:
        text = f"Only the first {MOST_TRIED} were tried."
        workspace.progress.note(f"{text} `backport sync --dry-run` tries them all.")
    chosen = questionary.checkbox(
        f"Commits to pick to {target.name}: fixes first, then the newest",
        choices=[questionary.Choice(_label(row, results.get(row.sha)), row.sha) for row in ranked],
        instruction="(arrows move, space selects, typing filters, enter picks)",
        use_search_filter=True,
        use_jk_keys=False,
        validate=lambda shas: bool(shas) or "Select a commit with space, or leave with Ctrl-C.",
    ).unsafe_ask()
    return [row.sha for row in rows if row.sha in chosen]


def _label(row: SurveyRow, result: str | None) -> str:
    tags = [*row.ops[:3], *row.devices]
    if row.state == "partial":
        tags.append("partial")
    if row.priority == "fixes-backport":
        tags.append("fixes a backport")
    about = one_line(row.subject + (f" ({', '.join(tags)})" if tags else ""))
    return f"{row.sha[:9]} {_WORDS.get(result or '', 'not tried'):9} {row.date[:10]} {about}"
