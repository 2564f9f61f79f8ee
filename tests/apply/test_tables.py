from hypothesis import given
from hypothesis import strategies as st

from backport.apply.rules import markdown_table, tables
from backport.apply.rules.interface import TextCase
from backport.diff.lines import split_lines
from backport.diff.markers import Region, Sides
from tests.apply.histories import text, three_way

BASE = text(
    "| Op  | CPU | NPU |",
    "| --- | --- | --- |",
    "| nms | √   |     |",
    "| roi | √   |     |",
)


def test_a_new_column_reaches_the_targets_own_rows_in_its_alignment(repo):
    target = text(
        "| Op     | CPU | NPU |",
        "| ------ | :-: | --- |",
        "| nms    |  √  |     |",
        "| 旋转框 |  √  | √   |",
        "| roi    |     |     |",
    )
    source = text(
        "| Op  | CPU | MLU | Ascend |",
        "| --- | --- | --- | ------ |",
        "| nms | √   | √   |        |",
        "| roi | √   |     |        |",
    ).replace("| MLU | Ascend |", "| MLU | NPU    |")
    picked = three_way(repo, "ops.md", BASE, target, source)
    assert picked["ops.md"] == text(
        "| Op     | CPU | MLU | NPU |",
        "| ------ | :-: | --- | --- |",
        "| nms    |  √  | √   |     |",
        "| 旋转框 |  √  |     | √   |",
        "| roi    |     |     |     |",
    )
    assert (picked.fates, picked.review) == ([("adapted", "markdown-table")], False)


def test_a_cell_follows_a_column_that_the_target_renamed(repo):
    target = text("Op | CPU | Ascend", "-- | -- | --", "nms | √ | |", "roi | √ | |")
    source = BASE.replace("| roi | √   |     |", "| roi | √   | √   |")
    assert three_way(repo, "ops.md", BASE, target, source)["ops.md"].endswith("roi | √ | √\n")


def test_a_renamed_column_keeps_the_targets_cells(repo):
    target = BASE.replace("| nms | √   |     |", "| nms | √   | √   |")
    source = text("|Op|CPU|Ascend|", "|-|-|-|", "|nms|√||", "|roi|√||")
    assert three_way(repo, "ops.md", BASE, target, source)["ops.md"] == text(
        "| Op  | CPU | Ascend |",
        "| --- | --- | ------ |",
        "| nms | √   | √      |",
        "| roi | √   |        |",
    )


def test_one_cell_changed_by_both_is_a_conflict(repo):
    assert three_way(repo, "ops.md", BASE, BASE.replace("√", "x"), BASE.replace("√", "y")).stop


def test_a_change_to_a_row_that_the_target_deleted_is_a_conflict(repo):
    row = "| roi | √   |     |\n"
    source = BASE.replace(row, "| roi | √   | √   |\n")
    assert three_way(repo, "ops.md", BASE, BASE.replace(row, ""), source).stop


def test_a_removed_row_that_the_target_changed_is_a_conflict(repo):
    row = "| roi | √   |     |\n"
    target = BASE.replace(row, "| roi |     |     |\n")
    assert three_way(repo, "ops.md", BASE, target, BASE.replace(row, "")).stop


def test_a_table_in_a_code_block_is_not_one():
    assert not tables.read(split_lines(f"```\n{BASE}```\n".encode()))


def merge(base, target, source):
    files = Sides(*map(split_lines, (base, target, source)))
    case = TextCase("t.md", files, (Region(*files, 0, 0, 0),))
    return next(iter(markdown_table.propose(case)), None)


SCRAPS = st.sampled_from(
    [b"|", b"-", b":", b" ", b"\n", b"a", b"\\", b"```", b"\xff", b"|-|\n", b"\r"]
)
SOUP = st.lists(SCRAPS, max_size=30).map(
    lambda scraps: b"|a|b|\n|-|-|\n" + b"".join(scraps) + b"\n"
)


@given(SOUP, SOUP, SOUP)
def test_any_bytes_give_a_table_or_no_answer(base, target, source):
    if answer := merge(base, target, source):
        assert tables.read(answer.value.target)


CELL = st.sampled_from(["", "√", "yes", "a \\| b", "旋转"])
GRID = st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=3, max_size=3)


@given(GRID, GRID, GRID, st.booleans())
def test_each_cell_merges_on_its_own(base, target, source, padded):
    def write(grid):
        rows = [
            ["Op", "CPU", "NPU"],
            ["---"] * 3,
            *([f"op{i}", *row] for i, row in enumerate(grid)),
        ]
        lines = ("| " + " | ".join(c.ljust(8 * padded) for c in row) + " |" for row in rows)
        return text(*lines).encode()

    triples = [
        cell for rows in zip(base, target, source, strict=True) for cell in zip(*rows, strict=True)
    ]
    answer = merge(write(base), write(target), write(source))
    if base == source or any(len(set(triple)) == 3 for triple in triples):
        assert answer is None
    else:
        (table,) = tables.read(answer.value.target)
        cells = [cell.decode() for row in table.rows[2:] for cell in row[1:]]
        assert cells == [ours if old == theirs else theirs for old, ours, theirs in triples]
