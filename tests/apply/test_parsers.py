"""The diff, the conflict markers and the lists of names, on generated input."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backport.apply.pieces import split_region
from backport.apply.rules import name_lists
from backport.diff import markers
from backport.diff.edits import edits
from backport.diff.lines import split_lines
from backport.diff.markers import Region, Sides
from backport.git.merge import merge_texts

LABEL = "0123456789abcdef0123456789abcdef01234567"
LOOKALIKES = [b"=======\n", b"<<<<<<< HEAD\n", b"||||||| 1234567\n", b">>>>>>> 1234567\n"]
LINE = st.sampled_from([b"a x\n", b"a y\n", b"b\n", b"c\n", b"\n", b"\xff\r\n", *LOOKALIKES])
LINES = st.lists(LINE, max_size=12).map(tuple)


@given(LINES, LINES)
def test_edits_turn_the_old_lines_into_the_new(old, new):
    made = list(old)
    for edit in reversed(edits(old, new)):
        made[edit.start : edit.end] = new[edit.new_start : edit.new_end]
    assert tuple(made) == new


@settings(max_examples=400)
@given(LINES, LINES, LINES)
def test_pieces_cover_all_three_sides(base, target, source):
    pieces = split_region(Region(base, target, source, 0, 0, 0))
    for side, lines in enumerate((base, target, source)):
        assert sum((list(piece)[side] for piece in pieces), ()) == lines


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(LINES, LINES, LINES)
def test_gits_markers_are_read_exactly_or_not_at_all(repo, base, target, source):
    files = Sides(base, target, source)
    merged = merge_texts(repo, *(b"".join(lines) for lines in files), LABEL)
    chunks = markers.parse(merged, LABEL, files)
    if chunks is None:
        assert set(LOOKALIKES) & {*base, *target, *source}
        return
    written = markers.render(chunks, (LABEL,) * 3)
    assert written.replace(b"\r", b"") == merged.replace(b"\r", b"")
    for region in (chunk for chunk in chunks if isinstance(chunk, Region)):
        places = region.base_at, region.target_at, region.source_at
        for file, side, at in zip(files, region, places, strict=True):
            assert file[at : at + len(side)] == side


@given(st.lists(st.sampled_from([*LOOKALIKES, f"<<<<<<< {LABEL}\n".encode(), b"b\n"])), LINES)
def test_broken_markers_never_give_a_side_that_is_not_in_its_file(lines, file):
    for chunk in markers.parse(b"".join(lines), LABEL, Sides(file, file, file)) or ():
        assert not isinstance(chunk, Region) or all(set(side) <= set(file) for side in chunk)


def test_a_heading_underlined_like_a_divider_is_read_rightly(repo):
    files = Sides(*(split_lines(t) for t in (b"Old\n---\n", b"Ours\n", b"Heading\n=======\n")))
    merged = merge_texts(repo, *(b"".join(lines) for lines in files), LABEL)
    assert list(markers.parse(merged, LABEL, files)[1]) == list(files)


NAMES = st.lists(st.sampled_from([c * n for c in "abcd" for n in (1, 25)]), min_size=1, unique=True)
GAP = st.sampled_from([", ", ",", ",\n    ", ",  # note, a\n    "])
SHAPE = st.sampled_from(
    ["from m import ({})", "from m import (\n    {},\n)", "__all__ = [\n    {}\n]"]
)


@settings(max_examples=300)
@given(NAMES, NAMES, SHAPE, st.data())
def test_a_rewritten_list_holds_exactly_the_new_names(old, others, shape, data):
    items = [repr(name) if "__all__" in shape else name for name in old]
    body = "".join(item + data.draw(GAP) for item in items[:-1]) + items[-1]
    (statement,) = name_lists.read(split_lines(f"{shape.format(body)}\n".encode()))
    names = [name for name in old if name in others] + [name for name in others if name not in old]
    wanted = tuple(name.encode() for name in names)
    if written := name_lists.write(statement, wanted, 79, statement):
        (result,) = name_lists.read(split_lines(b"".join(written)))
        assert result.names == wanted


@given(
    st.lists(st.sampled_from([b"from ", b"import ", b"a", b"(", b")", b"\n", b" ", b"\xff", b"'"]))
)
def test_any_bytes_can_be_searched_for_imports(scraps):
    lines = split_lines(b"".join(scraps))
    assert all(b"import" in b"".join(found.lines) for found in name_lists.read(lines))
