from hypothesis import example, given
from hypothesis import strategies as st

from backport.apply.ledger.delta import Delta
from backport.diff import similar
from backport.diff.lines import similarity
from backport.diff.similar import SimilarLines

LINE = st.lists(st.sampled_from([b"a", b"b", b"c", b"d", b"1", b"(", b""]), max_size=7).map(
    b" ".join
)


def test_similarity_counts_each_copy_of_a_word():
    assert similarity(b"a a a b", b"a a c") == 2 * 2 / 7
    assert similarity(b"( )", b"()") == 1
    assert similarity(b"( )", b"[]") == 0


@given(st.lists(LINE, max_size=12), LINE, st.sampled_from([0.3, 0.6, 1.0]))
@example([b"a b", b"a b c d 1 x y"], b"a b c", 0.6)
@example([b"a b x", b"a b x y", b"a c y"], b"a b c", 0.6)
def test_the_index_finds_what_comparing_every_line_finds(lines, line, least):
    best = max(lines, key=lambda other: similarity(line, other), default=None)
    expected = best if best is not None and similarity(line, best) >= least else None
    assert SimilarLines(lines, least).most_like(line) == expected


def test_a_line_with_a_rare_word_is_not_compared_with_every_line(monkeypatch):
    compared = []

    def counted(line, other):
        compared.append(other)
        return similarity(line, other)

    monkeypatch.setattr(similar, "similarity", counted)
    lines = SimilarLines((b'msgid "entry %d of new"' % number for number in range(1000)), 0.6)
    assert lines.most_like(b'msgid "entry 700 of old"') == b'msgid "entry 700 of new"'
    assert len(set(compared)) == 1


def test_an_edit_loses_its_lines_and_words_as_hunks_claim_them():
    delta = Delta("a.txt", b"keep\none\ntwo\n", b"keep\nthree\nfour\n")
    [edit] = delta.edits
    assert len(delta.unclaimed_words(edit)) == 4
    assert delta.claim_addition(b"three", range(3))
    assert not delta.claim_addition(b"three", range(3))
    assert delta.unclaimed(edit) == ((b"one", b"two"), (b"four",))
    assert delta.claim_removal(b"two", range(3))
    assert delta.unclaimed_words(edit) == {(False, b"one"), (True, b"four")}
    delta.claim(edit)
    assert delta.unclaimed(edit) == ((), ())
    assert not list(delta.extra_changes())
