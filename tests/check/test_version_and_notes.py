"""Backports that change the project's version, or the notes of a version that cannot have them."""

import pytest

from backport.check import check


def found(trees, kind, base, change, source=None):
    return [f for f in trees.check(base, change, source or {}) if f.kind == kind]


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("pyproject.toml", '[project]\r\nname = "a"\r\nversion = "2.%d.0"'),
        ("setup.cfg", "[metadata]\nversion = 2.%d"),
        ("setup.py", "dict(name=str('a'), version='2.%d.dev0')"),
        ("setup.py", "MAJOR = 2\nMINOR = %d"),
        ("lib/__init__.py", "__version__: str = '2.%d'"),
        ("lib/version.py", "version_info = (2, %d, 0)"),
        ("version.txt", "2.%d.0a0\n"),
        ("CMakeLists.txt", "project(lib\n  VERSION 2.%d LANGUAGES CXX)"),
        ("CMakeLists.txt", "project(lib)\nset(LIB_VERSION_MINOR %d)"),
        ("meson.build", "project('lib', 'c', version: '2.%d')"),
        ("include/version.h", "#define LIB_VERSION_MINOR %d\n"),
    ],
)
def test_version_changes(trees, path, form):
    [finding] = found(trees, "version-changed", {path: form % 1}, {path: form % 2})
    assert (finding.path, finding.severity) == (path, "warning")
    assert not found(trees, "version-changed", {path: form % 1}, {path: "\n" + form % 1})


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("pyproject.toml", '[project]\nname = "a"\n[tool.other]\nversion = "2.%d"'),
        ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.%d)\nproject(lib)"),
        ("CMakeLists.txt", "project(lib)\nset(CUTLASS_VERSION 3.%d)"),
        ("meson.build", "project('lib', meson_version: '1.%d')"),
        ("lib/format.py", "VERSION = '2.%d'"),
        ("lib/_vendor/six.py", "__version__ = '1.%d'"),
        ("tests/app/__init__.py", "__version__ = '1.%d'"),
    ],
)
def test_version_of_something_else(trees, path, form):
    assert not found(trees, "version-changed", {path: form % 1}, {path: form % 2})


def test_version_moves_to_another_file(trees):
    base = {"setup.py": "dict(version='2.0')"}
    assert found(trees, "version-changed", base, {"setup.py": "", "version.txt": "3.0"})
    assert not found(trees, "version-changed", base, {"setup.py": "", "version.txt": "2.0"})


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("CHANGELOG.md", "## [%s]\n\n### Fixed for CUDA 12.1\n"),
        ("docs/changes.rst", "Version %s\n------------------\n"),
        ("NEWS", "%s:\r\n"),
    ],
)
def test_entry_under_a_shipped_version(trees, path, title):
    def notes(coming="", shipped=""):
        text = f"{title % '1.1.10'}- Soon.\n{coming}\n{title % '1.1.9'}- Old.\n{shipped}"
        return {path: text, "version.txt": "1.1.10.dev0"}

    [finding] = found(trees, "shipped-notes", notes(), notes(shipped="- New.\n"))
    assert "1.1.9" in finding.message
    assert finding.line == notes(shipped="- New.\n")[path].split("\n").index("- New.") + 1
    assert not found(trees, "shipped-notes", notes(), notes(coming="- New.\n"))


def changelog(unreleased="", entry="- Empty boxs no longer crash.\n"):
    return {"CHANGELOG.md": f"## Unreleased\n{unreleased}\n## 1.1.9 - 2023-08-10\n{entry}"}


def test_entry_under_unreleased(trees):
    assert not found(trees, "shipped-notes", changelog(), changelog("- New.\n"))


def test_correction_must_be_the_sources_own_in_that_section(trees):
    entry = "- Empty boxes no longer crash.\n"
    assert not found(trees, "shipped-notes", changelog(), changelog(entry=entry))
    source = changelog(entry, "- Other.\n")
    assert found(trees, "shipped-notes", changelog(), changelog(entry=entry), source)
    assert found(trees, "shipped-notes", changelog(), changelog(entry=f"{entry}- New.\n"))


@pytest.mark.parametrize(
    ("version", "on_source", "is_flagged"),
    [
        ("1.1.8", "1.2.0.dev0", True),
        ("1.1.10", "1.2.0.dev0", False),
        ("1.2.0", "1.2.0.dev0", True),
        ("1.2.0", "2.0.0.dev0", False),
        ("2.0.0", "2.0.0.dev0", True),
    ],
)
def test_one_file_for_each_version(trees, version, on_source, is_flagged):
    base = {"version.txt": "1.1.9", "doc/release/1.1.8-notes.rst": "Old.\n"}
    change = {f"doc/release/{version}-notes.rst": "Old.\n\nNew.\n"}
    findings = found(trees, "shipped-notes", base, change, {"version.txt": on_source})
    assert bool(findings) == is_flagged


def test_fragment_has_no_version(trees):
    change = {"doc/release/upcoming_changes/123.1.bugfix.rst": "New.\n"}
    assert not found(trees, "shipped-notes", {"version.txt": "1.1.9"}, change)


def test_only_a_tag_of_the_branch_ships_an_undated_version(trees):
    before = trees.make({"CHANGES.md": "# 1.1.9\n- Old.\n"})
    base = trees.repo.resolve("scratch")
    after = trees.make({"CHANGES.md": "# 1.1.9\n- Old.\n- New.\n"})
    trees.repo.run("update-ref", "refs/tags/v1.1.9", "scratch")
    assert not check(before, after, [after], base)
    trees.repo.run("update-ref", "refs/tags/v1.1.9", base)
    trees.repo._outputs.clear()
    assert [finding.kind for finding in check(before, after, [after], base)] == ["shipped-notes"]
