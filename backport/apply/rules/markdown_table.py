"""Markdown tables, merged cell by cell. Rows match by first cell, columns by header.

A new row that has to be cut to the target's columns waits for tier `all`.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from backport.apply.rules import tables
from backport.apply.rules.entries import MOST_CHANGED, spliced
from backport.apply.rules.interface import Answer, Rewrite, TextCase
from backport.apply.rules.tables import Table, TableRow
from backport.diff.edits import edits

_SUFFIXES = (".md", ".markdown", ".mdx")
_HEADER, _DELIMITER = "header", "delimiter"
Keys = list[Hashable]
Grid = dict[Hashable, dict[Hashable, bytes]]


class _Unmergeable(Exception):
    """Both sides changed one cell, or one side changed what the other lacks."""


def propose(case: TextCase) -> Iterator[Answer[Rewrite]]:
    if not case.path.lower().endswith(_SUFFIXES):
        return
    base, target, source = map(tables.read, case.files)
    splices = []
    narrower = False
    made: list[tuple[range, range]] = []
    unchanged = {table.lines for table in source}
    changed = [table for table in base if table.lines not in unchanged]
    for old in changed if len(changed) <= MOST_CHANGED else ():
        ours, theirs = _counterpart(old, base, target), _counterpart(old, base, source)
        if not ours or not theirs:
            continue
        spans = range(old.start, old.end), range(theirs.start, theirs.end)
        widened = [range(lines.start - 1, lines.stop + 1) for lines in spans]
        if not case.in_conflict(*widened) or (made and theirs.start < made[-1][1].stop):
            continue
        try:
            rows, origins = _merge(old, ours, theirs)
        except _Unmergeable:
            continue
        same = tuple(rows) == ours.rows
        lines = ours.lines if same else tables.write(rows, ours, theirs, origins)
        if [table.rows[2:] for table in tables.read(lines)] != [tuple(rows[2:])]:
            continue  # In the target's style, a cell may escape a pipe or open a code block.
        splices.append((ours.start, ours.end, lines))
        made.append(spans)
        narrower |= len(rows[0]) < len(theirs.rows[0]) and len(rows) > len(ours.rows)
    if made:
        rewrite = Rewrite(spliced(case.files.target, splices), tuple(made))
        if rewrite.target == case.files.target:
            yield Answer(rewrite, "The target's table already has these cells.", "present")
        elif narrower:
            reason = "Its rows were added without the columns that the target's table lacks."
            yield Answer(rewrite, reason, uncertain=True)
        else:
            yield Answer(rewrite, "It was merged into the target's table cell by cell.")


def _counterpart(table: Table, peers: list[Table], others: list[Table]) -> Table | None:
    """Find the table in `others` such that it and `table` are each other's best match."""

    def best(one: Table, among: list[Table]) -> Table | None:
        labels = {*one.rows[0], *(row[0] for row in one.rows[2:])}
        scores = []
        for other in among:
            theirs = {*other.rows[0], *(row[0] for row in other.rows[2:])}
            shared = len(labels & theirs) / len(labels | theirs)
            scores.append((shared, len(set(one.rows) & set(other.rows))))
        top = max(scores, default=(0.0, 0))
        return among[scores.index(top)] if top[0] > 1 / 3 and scores.count(top) == 1 else None

    found = best(table, others)
    return found if found and best(found, peers) is table else None


def _merge(base: Table, target: Table, source: Table) -> tuple[list[TableRow], list[int | None]]:
    sides = (base, target, source)
    columns = [_column_keys(base, side) for side in sides]
    old, ours, theirs = (_grid(side, keys, base) for side, keys in zip(sides, columns, strict=True))
    kept_columns = _merge_order(*columns)
    kept_rows = _merge_order(list(old), list(ours), list(theirs))
    merged: Grid = {row: {} for row in kept_rows}
    for row in old | ours | theirs:
        for column in dict.fromkeys(key for keys in columns for key in keys):
            cells = [grid.get(row, {}).get(column, b"") for grid in (old, ours, theirs)]
            if row == _DELIMITER:
                cells = [_shortest(cell) for cell in cells]
            if row in merged and column in kept_columns:
                if cells[0] not in cells[1:] and cells[1] != cells[2]:
                    raise _Unmergeable
                merged[row][column] = cells[2] if cells[0] == cells[1] else cells[1]
            elif row not in old and row not in ours and column not in columns[1]:
                continue  # A new row's cell in a column that the target lacks.
            elif any(
                column in grid.get(row, {}) and cell != cells[0]
                for grid, cell in zip((ours, theirs), cells[1:], strict=True)
            ):
                raise _Unmergeable
    if not kept_columns:
        raise _Unmergeable
    for column, cell in ours[_DELIMITER].items():
        if merged[_DELIMITER].get(column) == _shortest(cell):
            merged[_DELIMITER][column] = cell
    origins = [columns[1].index(key) if key in columns[1] else None for key in kept_columns]
    return [tuple(merged[row][column] for column in kept_columns) for row in kept_rows], origins


def _shortest(delimiter: bytes) -> bytes:
    return re.sub(rb"-+", b"---", delimiter)


def _numbered(labels: Sequence[bytes]) -> Keys:
    seen: Counter[bytes] = Counter()
    keys: Keys = []
    for label in labels:
        keys.append((label, seen[label]))
        seen[label] += 1
    return keys


def _column_keys(base: Table, side: Table) -> Keys:
    """A key for each column. A renamed column (same place, similar cells) keeps the base's key."""
    old, new = _numbered(base.rows[0]), _numbered(side.rows[0])
    keys = list(new)
    for start, end, new_start, new_end in edits(old, new):
        for i, j in zip(range(start, end), range(new_start, new_end), strict=False):
            before, after = ({(r[0], r[k]) for r in t.rows[2:]} for t, k in ((base, i), (side, j)))
            if old[i] not in new and new[j] not in old and 2 * len(before & after) >= len(before):
                keys[j] = old[i]
    return keys


def _grid(table: Table, columns: Keys, base: Table) -> Grid:
    first = (base.rows[0][0], 0)
    if first not in columns:
        raise _Unmergeable
    labels = [row[columns.index(first)] for row in table.rows[2:]]
    # Rows with one label can be matched only if none of them is added or removed.
    old, new = Counter(row[0] for row in base.rows[2:]), Counter(labels)
    if any(max(old[label], new[label]) > 1 and old[label] != new[label] for label in old | new):
        raise _Unmergeable
    keys = [_HEADER, _DELIMITER, *_numbered(labels)]
    rows = (dict(zip(columns, row, strict=True)) for row in table.rows)
    return dict(zip(keys, rows, strict=True))


def _merge_order(base: Keys, target: Keys, source: Keys) -> Keys:
    """The target's keys without those that the pick removed, and with those that it added."""
    old, new = set(base), set(source)
    if [key for key in base if key in new] != [key for key in source if key in old]:
        raise _Unmergeable
    if old - new - set(target) and (new - old or set(target) - old):
        raise _Unmergeable  # The target may know what the pick removes or renames by another name.
    merged = [key for key in target if key in new or key not in old]
    places = set(merged)
    position = 0
    for key in source:
        if key in places:
            position = merged.index(key) + 1
        elif key not in old:
            while position < len(merged) and merged[position] not in new:
                position += 1
            merged.insert(position, key)
            position += 1
    return merged
