"""The conflict rules, in the order in which they are asked. docs/conflicts.md has their figures."""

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

FILE_RULES = (removed_package.RULE, deleted_file.RULE, moved_folder.RULE, stale_file.RULE)
STRUCTURE_RULES = (markdown_table.RULE, python_names.RULE, includes.RULE, registrations.RULE)
PIECE_RULES = (
    adjacent_lines.RULE,
    both_deleted.RULE,
    missing_context.RULE,
    both_inserted.RULE,
    within_line.RULE,
    absent_lines.RULE,
    only_behind.RULE,
)
"""For the pieces of a region."""
REGION_RULES = (
    layout.RULE,
    only_behind.RULE,
)
"""For a region as a whole."""
