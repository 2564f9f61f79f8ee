import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backport.check import check_file
from backport.check.run import check
from backport.diff.markers import marker_lines

CONFLICT = "<<<<<<< ours\na\n||||||| base\n=======\nb\n>>>>>>> theirs\n"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CONFLICT, [1, 3, 4, 6]),
        ("\ufeff" + CONFLICT.replace("\n", "\r\n").rstrip(), [1, 3, 4, 6]),
        ("a\n>>>>>>> theirs\n", [2]),
        ("<<<<<<<<< a\n=========\n>>>>>>>>> b\n", [1, 2, 3]),
        ("Heading\n=======\n", []),
        (">>>>>>>>>>>>>>>>\n  <<<<<<< quoted\n", []),
    ],
)
def test_marker_lines(text, lines):
    assert marker_lines(text.encode()) == lines


def test_a_conflict_is_one_error_and_hides_the_syntax_error(trees):
    assert trees.summary({}, {"a b é.py": CONFLICT}) == ["error conflict-marker a b é.py:1"]


def test_a_new_conflict_beside_an_old_example_is_found(trees):
    found = trees.summary({"git.md": CONFLICT}, {"git.md": CONFLICT * 2})
    assert found == ["error conflict-marker git.md:7"]


def test_an_example_that_the_source_has_too_is_a_warning(trees):
    found = trees.summary({}, {"git.md": f"```\n{CONFLICT}```\n"}, source={})
    assert found == ["warning conflict-marker git.md:2"]


def test_a_middle_marker_left_in_code_is_found(trees):
    assert trees.summary({}, {"op.cpp": "int a;\n=======\nint b;\n"}) == [
        "error conflict-marker op.cpp:2"
    ]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.toml", "a = 1\na = 2\n", "error syntax a.toml:2"),
        ("a.toml", "[a\n", "error syntax a.toml:1"),
        ("a.toml", "a = {\n b = 1 }\nc\n", " syntax a.toml:"),
        ("a.yml", "a: 1\n b: 2\n", "error syntax a.yml:2"),
        ("a.yml", "a: *nowhere\n", "error syntax a.yml:1"),
        ("a.yml", "a: ${{ b }}\n c: 2\n", "error syntax a.yml:2"),
        ("a.yml", "jobs:\n  a: 1\n  'a': 2\n", "error duplicate a.yml:3"),
        ("a.yml", "{% if x %}\na: 1\n{% endif %}\n", "warning syntax a.yml:1"),
        ("tests/data/a.yml", "a: 1\n b: 2\n", "warning syntax tests/data/a.yml:2"),
        ("a.yml", "[" * 5000, "warning unchecked a.yml:None"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_data_files(trees, path, text, expected):
    [found] = trees.summary({}, {path: text})
    assert expected in found


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.toml", "\ufeffa = 1\r\nb = 2"),
        ("a.yml", "\ufeffa: &x {k: 1}\r\nb: !!python/name:no.such ''\r\nc:\r\n  <<: *x\r\n  k: 2"),
        ("a.yml", "a: 1\n---\na: [{k: 1}, {k: 2}]\n"),
        ("a.bin", "\0\n" + CONFLICT),
    ],
)
def test_sound_data_files(trees, path, text):
    assert trees.summary({}, {path: text}) == []


PIECES = [
    *(
        b"\n",
        b" ",
        b"(",
        b")",
        b"{",
        b"}",
        b"[",
        b"'",
        b'"',
        b"\\",
        b"\xff",
        b"\0",
        b"\r",
        b":",
        b"=",
    ),
    *(b"#if a\n", b"#else\n", b"#endif\n", b"#define ", b"#include ", b"/*", b";", b"m.def(", b"*"),
    *(b"TORCH_LIBRARY(", b"REGISTER(", b"import ", b"from ", b"a", b".", b"def ", b"int ", b"- "),
]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join))
def test_any_bytes_give_findings_within_the_file(trees, content):
    before = trees.repo.tree(trees.repo.empty_tree())
    for path in ("a.py", "a.cu", "a.toml", "a.yml"):
        for found in check_file(path, content, before):
            assert found.path == path
            assert (found.line or 0) <= len(content.splitlines()) + 2


def test_a_repeated_key_that_the_source_has_too_may_be_meant(trees):
    change = {"ci.yml": "task: 1\ntask: 2\n"}
    assert trees.summary({}, change, source={}) == ["warning duplicate ci.yml:2"]
    assert trees.summary({}, change, source={"ci.yml": "task: 2\n"}) == ["error duplicate ci.yml:2"]


def test_a_file_that_cannot_be_read_is_unchecked_and_the_others_are_still_checked(project):
    base = project.git("rev-parse", "master")
    head = project.commit("Add", {"a.py": "lost = 1\n", "b.py": "print(\n"})
    blob = project.git("rev-parse", f"{head}:a.py")
    (project.root / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    with project.open() as repo:
        found = {(each.path, each.kind) for each in check(repo.tree(base), repo.tree(head))}
    assert found >= {("a.py", "unchecked"), ("b.py", "syntax")}
