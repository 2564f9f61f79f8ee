"""Runs gcc so that no work is done twice. It is a script: `STORE TREE COMPILER WORD...`.

The unit is preprocessed, and that text alone decides its object file. So all the commits of a pick
share objects. The text starts with headers from outside the project, such as torch's, which take
most of the time. Once a second unit starts with the same text, that start is precompiled. A unit
whose files are all as they were is not even preprocessed again.

If anything goes wrong, the build's own command runs, so its errors are the usual ones.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SMALLEST_PRECOMPILED = 500_000
"""In bytes of text. Loading a precompiled header takes as long as parsing less than this."""
MOST_PRECOMPILED = 8
"""One of torch's takes about 400 MB."""
ANY_WORKTREE = "/backport-worktree"
"""What the notes of a counted unit call their worktree, so that they serve every other one."""
_LEAST_SHARE = 0.8
_MOST_FAILURES = 2

_LANGUAGES = {
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".ii"), "c++"),
    ".c": "c",
}
_WITH_VALUE = {
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-MF",
    "-MT",
    "-MQ",
}
_FOR_PREPROCESSOR = ("-I", "-D", "-U", "-isystem", "-iquote", "-M", "-Wp,-D", "-Wp,-U", "-fmacro-")
_FOR_COUNTING = ("--coverage", "-fno-early-inlining", "-fno-ipa-modref")
_FOR_COMPILER = re.compile(
    r"-[BOfgmw]|-W(?![ap],)|-std=|-pthread$|-pipe$|-pedantic|--param=|--sysroot="
)
_USES_MORE_FILES = re.compile(
    r"-f(?:profile|auto-profile|branch-prob|test-cov|plugin|dump|syntax|stack-usage|module"
    r"|callgraph|opt-info|save|sanitize-\w+list|lto|preprocessed|directives)|-gsplit"
)
_MARKER = re.compile(rb'\n# (\d+) "(.*)"( [12])?')
"""It names the file of the lines that follow. 1 enters a header, and 2 returns from one."""
_FEWER_WARNINGS = re.compile(rb"#pragma (?:clang diagnostic|GCC diagnostic (?:push|pop|ignored)).*")
"""Projects put these around torch's headers. Without them, a unit can only fail more often."""
_LOOKS_AROUND = re.compile(rb"__has_include|__has_embed|#\s*embed|__(?:DATE|TIME|TIMESTAMP)__")
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_TREE = b"\0tree"
_NOTES = b"\0notes of the counters\0"


class Command:
    """A command that makes one object file from one unit. Any other raises `ValueError`."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.compiler, *rest = words
        self.output = ""
        self.flags: list[str] = []
        self.for_preprocessor: list[str] = []
        self.for_counting: list[str] = []
        units = []
        following = iter(rest)
        for word in following:
            if word == "-o":
                self.output = next(following, "")
            elif word in ("-B", "--param", "--sysroot"):
                self.flags += [word, next(following, "")]
            elif word in _WITH_VALUE:
                self.for_preprocessor += [word, next(following, "")]
            elif word.startswith(_FOR_PREPROCESSOR):
                self.for_preprocessor.append(word)
            elif word in _FOR_COUNTING:
                self.for_counting.append(word)
            elif _FOR_COMPILER.match(word) and not _USES_MORE_FILES.match(word):
                self.flags.append(word)
            elif word != "-c":
                units.append(word)
        [self.unit] = units
        self.language = _LANGUAGES.get(Path(self.unit).suffix, "")
        if not (self.language and self.output and "-c" in rest):
            raise ValueError(words)
        if self.compiler.endswith("++") or "++-" in Path(self.compiler).name:
            self.language = "c++"

    @property
    def depfile(self) -> Path | None:
        words = self.for_preprocessor
        if "-MD" not in words and "-MMD" not in words:
            return None
        for word, following in zip(words, [*words[1:], ""]):
            if word.startswith("-MF"):
                return Path(word[3:] or following)
        return Path(self.output).with_suffix(".d")

    def preprocessed(self) -> bytes:
        if self.unit.endswith(".ii"):
            return Path(self.unit).read_bytes()
        words = list(self.for_preprocessor)
        if self.depfile:  # Otherwise these follow from `-o`.
            words += ["-MF", str(self.depfile)]
            if not any(word.startswith(("-MT", "-MQ")) for word in words):
                words += ["-MQ", self.output]
        return _run([self.compiler, "-E", *self.flags, *words, self.unit])

    def compile(self, text: bytes, tree: bytes) -> None:
        paths = [word for word in self.for_preprocessor if word.startswith("-fmacro-")]
        flags = [*self.flags, *self.for_counting, *paths]
        if self.for_counting:
            flags += [
                f"-fmacro-prefix-map={ANY_WORKTREE}=.",
                *_counting_only_the_project(text, tree),
            ]
            text = _with_folder(text, tree, ANY_WORKTREE.encode())
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "unit.ii" if self.language == "c++" else "unit.i")
            file.write_bytes(text)
            _run([self.compiler, "-c", *flags, str(file), "-o", self.output])

    def read_output(self) -> bytes:
        """An object fits only the notes that were made with it, so the two are kept as one."""
        made = Path(self.output).read_bytes()
        return made + _NOTES + self._notes.read_bytes() if self.for_counting else made

    def write_output(self, content: bytes) -> None:
        if self.for_counting:
            content, _, notes = content.rpartition(_NOTES)
            self._notes.write_bytes(notes)
        Path(self.output).write_bytes(content)

    @property
    def _notes(self) -> Path:
        return Path(self.output).with_suffix(".gcno")

    def key_of(self, text: bytes) -> str:
        program = os.stat(self.compiler)
        # Machines with different processors may share a home folder.
        host = os.uname().nodename if any(f.endswith("=native") for f in self.flags) else ""
        how = (self.compiler, program.st_size, program.st_mtime_ns, self.language, self.flags, host)
        return hashlib.sha256(ascii(how).encode() + text).hexdigest()


class Inputs:
    """Remembers which files gave a unit its text, and which object that text became."""

    def __init__(self, store: Path, tree: bytes, command: Command) -> None:
        self._store, self._tree, self._command = store, tree, command
        variables = [os.environ.get(name, "") for name in _INCLUDE_VARIABLES]
        self._words = [os.fsencode(each) for each in (*command.words, *variables, os.getcwd())]
        how = b"\n".join(self._words).replace(tree, _TREE)
        self._list = store / f"{command.key_of(how)}.inputs"

    def known_object(self) -> bytes | None:
        """Return the object, and write its depfile, if the unit would read the same again."""
        with suppress(OSError, ValueError):
            listed = _read(self._list)
            answer = listed and _read(self._answer(listed))
            name, _, depfile = (answer or b"").partition(b"\n")
            if name and (content := _read(self._store / os.fsdecode(name))):
                if self._command.depfile:
                    self._command.depfile.write_bytes(depfile.replace(_TREE, self._tree))
                return content
        return None

    def remember(self, text: bytes, kept: Path) -> None:
        entered = [name for _, name, step in _MARKER.findall(text) if step == b" 1"]
        names = dict.fromkeys([os.fsencode(self._command.unit), *entered])
        listed = b"\n".join(names).replace(self._tree, _TREE)
        with suppress(OSError, ValueError):
            depfile = self._command.depfile.read_bytes() if self._command.depfile else b""
            answer = os.fsencode(kept.name) + b"\n" + depfile.replace(self._tree, _TREE)
            _write(self._answer(listed), answer)
            _write(self._list, listed)

    def _answer(self, listed: bytes) -> Path:
        """Return the place of the answer for these files as they are now."""
        paths = [os.path.abspath(each) for each in listed.replace(_TREE, self._tree).split(b"\n")]
        state = hashlib.sha256(os.fsencode(self._list.name) + listed)
        own = [path for path in paths if path.startswith(self._tree + b"/")]
        for path in paths:
            if path == paths[0] or path in own:
                with open(path, "rb") as file:
                    content = file.read()
                if _LOOKS_AROUND.search(content):
                    raise ValueError(path)
                state.update(hashlib.sha256(content).digest())
            else:
                status = os.stat(path)
                state.update(b"%d %d " % (status.st_size, status.st_mtime_ns))
        endings = {os.path.splitext(path)[1] for path in paths[1:]}
        state.update(b"\n".join(self._other_headers(own, endings)))
        return self._store / f"{state.hexdigest()}.answer"

    def _other_headers(self, own: list[bytes], endings: set[bytes]) -> list[bytes]:
        """A new header in a folder that is searched may be found in place of one that was read."""
        named = (re.sub(rb"^-(I|isystem|iquote|idirafter)", b"", word) for word in self._words[:-1])
        folders = {os.path.abspath(each) for word in named for each in word.split(b":") if each}
        return sorted(
            {
                os.path.join(parent, name)[len(self._tree) :]
                for folder in folders | set(map(os.path.dirname, own))
                if (folder + b"/").startswith(self._tree + b"/")
                for parent, _, names in os.walk(folder)
                for name in names
                if os.path.splitext(name)[1] in endings
            }
        )


def compile_once(store: Path, tree: bytes, command: Command) -> int:
    inputs = Inputs(store, tree, command)
    if content := inputs.known_object():
        command.write_output(content)
        return 0
    text = command.preprocessed()
    is_shared = b".incbin" not in text  # It reads a file that we do not see.
    anywhere = _with_folder(text, tree, b"")
    kept = store / f"{command.key_of(anywhere + ''.join(command.for_counting).encode())}.o"
    if is_shared and tree not in anywhere and not command.unit.endswith(".ii"):
        inputs.remember(text, kept)
    if is_shared and (content := _read(kept)):
        command.write_output(content)
        return 0
    header = None
    if found := _precompiled(store, command, *_split(text, tree)):
        (header, cut), first_line = found, text.partition(b"\n")[0]
        pragma = b'\n#pragma GCC pch_preprocess "%s"' % bytes(header)
        text = first_line + pragma + cut.reopen + text[cut.rest :]
    try:
        command.compile(text, tree)
    except subprocess.CalledProcessError:
        if code := subprocess.call(command.words):
            return code
        if header:
            _distrust(header)
        is_shared &= not command.for_counting  # These notes name this worktree.
    if is_shared:
        _write(kept, command.read_output())
    return 0


def _counting_only_the_project(text: bytes, tree: bytes) -> list[str]:
    """Counters in torch's headers would be most of the work. A copied unit may be anywhere."""
    unit = _MARKER.match(b"\n" + text.partition(b"\n")[0])
    if not (unit and os.path.abspath(unit[2]).startswith(tree + b"/")):
        return []
    real = re.sub(rb"[^\w/-]", b".", os.path.realpath(tree)).decode()
    return [f"-fprofile-filter-files=^[^/];^{ANY_WORKTREE}/;^{real}/"]


def _with_folder(text: bytes, tree: bytes, folder: bytes) -> bytes:
    """Replace the worktree's path in line markers. A string that has it is part of the code."""
    return re.sub(rb'(# \d+ ")' + re.escape(tree) + b"(?=/)", rb"\1" + folder, text)


class Cut(NamedTuple):
    """A place between two whole headers, before any code of the project."""

    size: int
    """Of the outside headers before it."""
    rest: int
    reopen: bytes
    """The markers that lead back into the project's files which are open there."""


def _split(text: bytes, tree: bytes) -> tuple[bytes, list[Cut]]:
    """Return the outside headers that the text starts with, and where it can be divided."""
    start = bytearray()
    cuts: dict[int, Cut] = {}
    files = [b""]  # Those that are being read, with the unit first.
    outside = 0  # How many of them are an outside header, or included by one.
    markers = list(_MARKER.finditer(text))
    for marker, following in zip(markers, [*markers[1:], None]):
        line, name, step = marker.groups()
        if step == b" 1":
            files.append(name)
            outside += bool(outside or not os.path.abspath(name).startswith(tree + b"/"))
        elif step == b" 2" and len(files) > 1:
            files.pop()
            outside = max(0, outside - 1)
        files[-1] = name
        place = b'\n# %s "%s"' % (line, name)
        lines = text[marker.end() : following.start() if following else len(text)]
        if outside:
            start += place + lines
            continue
        entered = b"".join(b'\n# 1 "%s" 1' % each for each in files[1:])
        cuts[len(start)] = Cut(len(start), marker.end(), b'\n# 1 "%s"' % files[0] + entered + place)
        if _FEWER_WARNINGS.sub(b"", lines.partition(b"\n")[2]).strip():
            break
    return bytes(start), list(cuts.values())


def _precompiled(
    store: Path, command: Command, start: bytes, cuts: list[Cut]
) -> tuple[Path, Cut] | None:
    """Find a header for most of the start. Units often differ only in a few small includes."""
    least = max(SMALLEST_PRECOMPILED, _LEAST_SHARE * len(start))
    marks = {
        store / f"{command.key_of(start[: cut.size])}.seen": cut
        for cut in reversed(cuts)
        if cut.size >= least
    }
    seen = [mark for mark in marks if mark.exists()]
    for mark in marks:
        mark.touch()
    # A counted unit is a changed one, so it will be compiled for other commits too.
    wanted = list(marks) if command.for_counting and not seen else seen
    usable = [mark for mark in wanted if mark.stat().st_size < _MOST_FAILURES]
    if not usable:
        return None
    mark = max(usable, key=lambda each: each.with_suffix(".gch").exists())
    header = mark.with_suffix(".gch")
    with mark.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not header.exists():
            _precompile(command, start[: marks[mark].size], header)
        os.utime(header)
    return header, marks[mark]


def _precompile(command: Command, start: bytes, header: Path) -> None:
    by_last_use = sorted(header.parent.glob("*.gch"), key=os.path.getmtime, reverse=True)
    for old in by_last_use[MOST_PRECOMPILED - 1 :]:
        old.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "start.h")).write_bytes(start.lstrip() + b"\n")
        words = ["-x", f"{command.language}-header", "-fpreprocessed", str(file)]
        _run([command.compiler, *command.flags, *words, "-o", str(header.with_suffix(".new"))])
    header.with_suffix(".new").replace(header)


def _distrust(header: Path) -> None:
    """A unit compiled only without it. It is damaged, or it adds a warning under `-Werror`."""
    header.unlink(missing_ok=True)
    with header.with_suffix(".seen").open("a") as failures:
        failures.write("x")


def _read(file: Path) -> bytes | None:
    with suppress(OSError):
        checksum, _, content = file.read_bytes().partition(b"\n")
        if checksum == hashlib.sha256(content).hexdigest().encode():
            return content
    return None


def _write(file: Path, content: bytes) -> None:
    with suppress(OSError):
        file.write_bytes(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)


def _run(words: list[str]) -> bytes:
    """Warnings are dropped. A precompiled header forgets which ones it had turned off."""
    return subprocess.run(words, capture_output=True, check=True).stdout


def main(store: str, tree: str, *words: str) -> int:
    with suppress(ValueError, OSError, subprocess.CalledProcessError):
        return compile_once(Path(store), os.fsencode(tree), Command(list(words)))
    return subprocess.call(words)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
