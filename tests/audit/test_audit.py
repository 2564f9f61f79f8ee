import pytest

from tests.apply.histories import History, audit_commits, text


def op(check="cuda", call="run(x, 1)", doc="An op."):
    return text(
        f'"""{doc}"""',
        "",
        "",
        "def forward(x, run):",
        f"    if x.device != '{check}':",
        "        return x",
        "    x = x.contiguous()",
        f"    return {call}",
    )


@pytest.fixture
def history(project):
    with project.open() as repo:
        yield History(repo, {"op.py": op(), "old/gone.py": "a = 1\n"})


def audited(history, sources, files):
    base = history.tips["release"]
    head = history.commit(base, files, "Backport")
    return audit_commits(history.repo, base, head, history.picks(*sources))


def fates(target):
    return [hunk.fate for hunk in target.hunks]


def test_a_faithful_backport_is_ready(history):
    files = {"op.py": op("npu", "run(x, 2)"), "new.py": "b = 1\n"}
    target = audited(history, [history.master(files)], files)
    assert (target.status, set(fates(target)), target.extra_changes) == ("ready", {"landed"}, [])


def test_a_lost_hunk_fails_it(history):
    source = history.master({"op.py": op("npu", "run(x, 2)"), "new.py": "b = 1\n"})
    target = audited(history, [source], {"op.py": op(call="run(x, 2)")})
    assert (target.status, fates(target)) == ("failed", ["lost", "lost", "landed"])
    assert "+    if x.device != 'npu':" in target.hunks[1].original


def test_the_right_one_of_two_identical_hunks_is_lost(history):
    def tests(first, second):
        return text("[one]", "cuda", *first, "end of one", "[two]", "cuda", *second, "end of two")

    history.master({"t.txt": tests([], [])})
    history.release({"t.txt": tests([], [])})
    source = history.master({"t.txt": tests(["npu"], ["npu"])})
    assert fates(audited(history, [source], {"t.txt": tests([], ["npu"])})) == ["lost", "landed"]


def test_half_a_hunk_is_lost(history):
    source = history.master({"op.py": op() + text("first = 1", "print(second)")})
    (hunk,) = audited(history, [source], {"op.py": op() + "first = 1\n"}).hunks
    assert (hunk.fate, hunk.reason) == ("lost", "The backport lacks 1 of its 2 changed lines.")


def test_a_hunk_that_a_later_pick_rewrote_is_not_lost(history):
    sources = [history.master({"op.py": op(device)}) for device in ("mlu", "npu")]
    target = audited(history, sources, {"op.py": op("npu")})
    assert (target.status, fates(target)) == ("ready", ["adapted", "landed"])
    assert sources[1][:9] in target.hunks[0].reason


def test_a_backport_of_only_the_earlier_version_loses_the_later(history):
    sources = [history.master({"op.py": op(device)}) for device in ("mlu", "npu")]
    assert fates(audited(history, sources, {"op.py": op("mlu")}))[1] == "lost"


def test_a_reformatted_hunk_is_not_lost(history):
    source = history.master({"op.py": op(call="run(x, mode='fast')")})
    target = audited(
        history, [source], {"op.py": op(call='run(\n        x,\n        mode="fast",\n    )')}
    )
    assert (target.status, fates(target), target.extra_changes) == ("ready", ["adapted"], [])


def test_a_lost_change_of_operator_or_indentation_is_no_reformatting(history):
    indented = op().replace("    x = x.cont", "        x = x.cont")
    for changed in (op().replace("!=", "=="), indented):
        history.master({"op.py": op()})
        assert fates(audited(history, [history.master({"op.py": changed})], {"x": ""})) == ["lost"]


def test_a_line_with_more_on_it_is_no_reformatting(history):
    source = history.master({"new.py": "def f(y):\n    return y\n"})
    (hunk,) = audited(history, [source], {"new.py": "def f(y):\n    return y.double()\n"}).hunks
    assert (hunk.fate, hunk.review, "formatted" in hunk.reason) == ("adapted", True, False)


def test_a_reworded_or_moved_hunk_needs_review(history):
    source = history.master({"op.py": op(call="run(x, 1, aligned=True)") + "\nLIMIT = 1024\n"})
    target = audited(history, [source], {"op.py": op(call="run(x, aligned=True)")})
    assert (target.status, fates(target)) == ("needs-review", ["adapted"])
    source = history.master({"limits.py": "LIMIT = 1024\n"})
    (hunk,) = audited(history, [source], {"config.py": "LIMIT = 1024\nOTHER = 1\n"}).hunks
    assert (hunk.fate, hunk.review, "config.py" in hunk.reason) == ("adapted", True, True)


@pytest.mark.parametrize(
    ("imports", "fate"), [(["from core.utils import version"], "adapted"), ([], "lost")]
)
def test_a_hunk_among_an_earlier_picks_lines_is_not_dropped(history, imports, fate):
    def with_block(package, *more):
        lines = [f"from {package}.utils import layers", *more, "layers.add(forward)"]
        return {"op.py": op() + text(*lines)}

    sources = [
        history.master(with_block("old", *more)) for more in ([], ["from old.utils import version"])
    ]
    first, second = audited(history, sources, with_block("core", *imports)).hunks
    assert (first.fate, second.fate) == ("adapted", fate)
    assert "does not have" not in second.reason
    assert all(f"+{line}" in second.result for line in imports)


def test_a_rewritten_earlier_version_does_not_stand_for_the_later(history):
    sources = [history.master({"op.py": op() + f"size = old.pad(x, {n})\n"}) for n in (1, 2)]
    target = audited(history, sources, {"op.py": op() + "size = core.pad(x, 1)\n"})
    assert fates(target)[1] == "lost"


def test_an_entry_put_first_in_a_list_instead_of_last_is_not_lost(history):
    def listed(*names):
        return (
            "devices = [\n"
            + ",\n".join(f"    mark('{n}', skip_if=no_{n})" for n in names)
            + "\n]\n"
        )

    history.master({"t.txt": listed("cuda", "mlu")})
    history.release({"t.txt": listed("cuda", "mlu")})
    source = history.master({"t.txt": listed("cuda", "mlu", "npu")})
    assert fates(audited(history, [source], {"t.txt": listed("npu", "cuda", "mlu")})) == ["adapted"]


def test_files_of_a_removed_package_are_dropped_not_lost(history):
    history.release({"old/gone.py": None})
    source = history.master({"old/gone.py": "a = 2\n", "old/new.py": "b = 1\n", "op.py": op("npu")})
    assert fates(audited(history, [source], {"op.py": op("npu")})) == [
        "dropped",
        "dropped",
        "landed",
    ]


def test_a_file_that_the_target_renamed_is_followed(history):
    history.release({"op.py": None, "ops/op.py": op(doc="Moved.")})
    source = history.master({"op.py": op("npu", "run(x, 2)")})
    assert fates(audited(history, [source], {"ops/op.py": op("npu", doc="Moved.")})) == [
        "landed",
        "lost",
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"op.py": ("100755", op())},
        {"op.py": None, "renamed.py": op()},
        {"op.py": None},
        {"weights.bin": b"\0\1"},
        {"link": ("120000", "op.py")},
        {"op.py": ("120000", "elsewhere")},
        {"sub": ("160000", "1" * 40)},
        {"é \udce9.txt": "a\r\nb"},
    ],
    ids=["mode", "rename", "deletion", "binary", "symlink", "type", "submodule", "crlf"],
)
def test_changes_of_whole_files_count_too(history, files):
    source = history.master(files)
    carried = audited(history, [source], files)
    assert (fates(carried), carried.extra_changes) == (["landed"], [])
    assert fates(audited(history, [source], {"x": ""})) == ["lost"]


def test_changes_that_no_source_made_are_listed(history):
    source = history.master({"op.py": op("npu")})
    target = audited(history, [source], {"op.py": op("npu", doc="Mine."), "blob": b"\0"})
    assert target.status == "needs-review"
    assert [(extra.path, extra.line, extra.diff) for extra in target.extra_changes] == [
        ("blob", None, "new file"),
        ("op.py", 1, '-"""An op."""\n+"""Mine."""'),
    ]


def test_the_checks_run(history):
    files = {"op.py": op(call="run(undefined)")}
    target = audited(history, [history.master(files)], files)
    assert (target.status, [finding.kind for finding in target.findings]) == (
        "failed",
        ["undefined-name"],
    )


@pytest.mark.parametrize(
    ("old", "new"), [('" ".join(x)', '"".join(x)'), ("(x)", "(x,)"), ("run((x))", "run((x,))")]
)
def test_a_space_in_a_string_and_the_comma_of_a_tuple_are_not_layout(project, old, new):
    with project.open() as repo:
        history = History(repo, {"op.py": op(call=old)})
        source = history.master({"op.py": op(call=new), "new.py": "b = 1\n"})
        assert fates(audited(history, [source], {"new.py": "b = 1\n"})) == ["landed", "lost"]


def test_a_tuple_that_loses_its_comma_needs_review(history):
    source = history.master({"op.py": op(call="(x,)")})
    assert audited(history, [source], {"op.py": op(call="(x)")}).status != "ready"
