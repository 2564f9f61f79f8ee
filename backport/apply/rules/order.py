"""The conflict rules, in the order in which they are tried. See docs/conflicts.md."""

from backport.apply.rules import (
    absent_lines,
    adjacent_lines,
    both_deleted,
    both_inserted,
    deleted_file,
    includes,
    layout,
    markdown_table,
    missing_context,
    moved_folder,
    only_behind,
    python_names,
    registrations,
    removed_package,
    stale_file,
    within_line,
)
from backport.apply.rules.interface import Rule

FILE_RULES = (
    Rule("removed-package", "safe", removed_package.propose),
    Rule("deleted-file", "safe", deleted_file.propose),
    Rule("moved-folder", "all", moved_folder.propose),
    Rule("stale-file", "safe", stale_file.propose),
)
STRUCTURE_RULES = (
    Rule("markdown-table", "safe", markdown_table.propose),
    Rule("python-names", "safe", python_names.propose),
    Rule("includes", "safe", includes.propose),
    Rule("registrations", "safe", registrations.propose),
)
_ONLY_BEHIND = Rule("only-behind", "all", only_behind.propose)
REGION_RULES = (Rule("layout", "all", layout.propose), _ONLY_BEHIND)
"""For a region as a whole."""
PIECE_RULES = (
    Rule("adjacent-lines", "all", adjacent_lines.propose),
    Rule("both-deleted", "all", both_deleted.propose),
    Rule("missing-context", "all", missing_context.propose),
    Rule("both-inserted", "all", both_inserted.propose),
    Rule("within-line", "all", within_line.propose, edits_lines=True),
    Rule("absent-lines", "all", absent_lines.propose),
    _ONLY_BEHIND,
)
"""For the pieces of a region."""
