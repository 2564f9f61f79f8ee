"""Which ops and devices a change touches, by its content."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from backport.config.layout import LayoutConfig
from backport.git import Entry, Repo
from backport.git.diff import FileDiff, diff
from backport.git.objects import SUBMODULE_MODE
from backport.source.file_types import HEADER_SUFFIXES
from backport.source.ops.lines import NONE, Devices, LineFacts
from backport.source.ops.names import ACCELERATOR, devices_in
from backport.source.ops.native_lines import read_native
from backport.source.ops.paths import facts_of
from backport.source.ops.python_lines import read_python
from backport.source.ops.roles import Layout, Role
from backport.source.ops.symbols import IDENTIFIER
from backport.source.ops.users import Users

_MAY_NAME_ROCM = re.compile(rb"ROCM|HIP")


class Touched(Struct):
    ops: dict[str, set[str]] = {}
    """For each op, the devices whose own code changed. Empty for a device-neutral change."""
    devices: set[str] = set()
    """Those, and the devices of changed code that belongs to no op, such as compiler flags."""


def touched(
    repo: Repo, old: str, new: str, config: LayoutConfig, without: Collection[str] = ()
) -> Touched:
    """What the change from `old` to `new` can affect. Tests and docs count only if included."""
    files = [file for file in diff(repo, old, new) if file.path not in without]
    result = Touched()
    before, after = (ChangeReader(Layout(repo.tree(side), config)) for side in (old, new))
    for file in files:
        reader = after if file.new else before
        if facts_of(file.path).kind not in ("test", "docs"):
            reader.add(result, file)
            reader.add_users(result, file)
        if not facts_of(file.path).is_native and reader.users.includers(file.path):
            reader.add_includers(result, file)
    return result


class _ChangedLine(Struct, frozen=True):
    guard: Devices
    devices: Devices
    scopes: tuple[str, ...]


class ChangeReader:
    """Finds the ops and devices of changed files in one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.parsed_bytes = 0
        self.users = Users(layout)
        self._structure = lru_cache(maxsize=64)(self._read_structure)
        self._named_ops = lru_cache(maxsize=4096)(self._find_named_ops)

    def add(self, result: Touched, file: FileDiff) -> None:
        """Add the ops and devices whose own file this is."""
        role = self.layout.role(file.path)
        facts = facts_of(file.path)
        if role.kind == "other" and facts.kind != "python":
            self._put(result, role.ops, ())
            return
        own = self._builds_of(role.device, file) if role.device else set()
        # A CUDA kernel that mentions the CPU is still only a CUDA kernel.
        has_one_device = role.kind == "kernel" and facts.device not in (None, "cpu")
        lines = set() if has_one_device else set(self._changed_lines(file))
        if not lines:
            self._put(result, role.ops, own)
        for line in lines:
            self._put(result, self._ops_of_line(role, line), own | line.devices)

    def add_mentions(self, result: Touched, file: FileDiff) -> None:
        """Add the file's device, or those that its changed lines name. It parses nothing."""
        role = self.layout.role(file.path)
        named = {role.device} if role.device else set()
        if not named and (file.path.endswith(".py") or role.kind in ("binding", "kernel")):
            old, new = (
                NONE.union(*(devices_in(text.decode(errors="replace")) for text in lines.values()))
                for _, lines in _sides(file)
            )
            named |= old ^ new or new
        self._put(result, role.ops, named)

    def add_users(self, result: Touched, file: FileDiff) -> None:
        """Add the ops and devices that reach this file by includes and imports."""
        facts = facts_of(file.path)
        role = self.layout.role(file.path)
        if any(entry and entry.mode == SUBMODULE_MODE for entry in (file.old, file.new)):
            # We cannot read a submodule, and any kernel may include it.
            for op in self.layout.ops:
                if devices := self.layout.devices(op):
                    self._put(result, [op], devices)
        elif facts.is_native:
            self.add_includers(result, file)
        elif role.kind == "wrapper" and not file.path.endswith("__init__.py"):
            self._add_importers(result, file, role)

    def add_includers(self, result: Touched, file: FileDiff) -> None:
        role = self.layout.role(file.path)
        if role.kind == "other" and not self.layout.ops:
            return
        includers = self.users.includers(file.path)
        if (not role.ops and role.kind == "kernel") or not role.device:
            # Others call a helper source through its header.
            for suffix in HEADER_SUFFIXES:
                if (header := file.path.rpartition(".")[0] + suffix) in self.layout.tree:
                    includers |= self.users.includers(header)
        if not includers and role.kind == "kernel" and not role.device:
            # Something that we cannot see includes it, such as a macro or a generator.
            for op in role.ops:
                self._put(result, [op], self.layout.devices(op))
        lines = self._changed_lines(file) if includers and not role.device else ()
        guards = [line.guard for line in lines]
        only = NONE.union(*guards) if guards and all(guards) else NONE
        for user in map(self.layout.role, includers):
            if user.kind not in ("kernel", "binding"):
                continue
            if user.device:
                self._put(result, user.ops, self._builds_of(user.device, file))
            else:
                self._put(result, user.ops, only or filter(None, [role.device]))

    def _add_importers(self, result: Touched, file: FileDiff, role: Role) -> None:
        lines = list(self._changed_lines(file))
        names = {line.scopes[0].partition("=")[0].strip() for line in lines if line.scopes}
        devices = NONE.union(*(line.devices for line in lines), filter(None, [role.device]))
        for path in self.users.importers(file.path):
            uses = [
                number
                for number, text in enumerate(self.layout.text(path).split("\n"), 1)
                if not names.isdisjoint(IDENTIFIER.findall(text))
            ]
            # Every importer may depend on a helper. An op matters only to those who call it.
            if role.ops and not uses:
                continue
            structure = self._structure(self.layout.tree.files[path], True)
            reach = [structure.devices(n) for n in uses if n not in structure.listings]
            callers = NONE.union(*reach) if all(reach) else NONE
            self._put(result, self.layout.role(path).ops, devices | callers)

    def _builds_of(self, device: str, file: FileDiff) -> set[str]:
        """Return the device, with ROCm if the change is to its own branches of CUDA code."""
        blobs = (self.layout.tree.repo.blob(e.id) for e in (file.old, file.new) if e and e.is_file)
        if device != "cuda" or not any(map(_MAY_NAME_ROCM.search, blobs)):
            return {device}
        return {device, *("rocm" for line in self._changed_lines(file) if "rocm" in line.devices)}

    def _put(self, result: Touched, ops: Iterable[str], devices: Iterable[str]) -> None:
        devices = set(devices)
        named = devices - {ACCELERATOR}
        for op in ops:
            found = result.ops.setdefault(op, set())
            found |= named
            if ACCELERATOR in devices:
                found |= self.layout.devices(op) - {"cpu"} or {"cuda"}
            result.devices |= found
        result.devices |= named | ({"cuda"} if ACCELERATOR in devices and not ops else set())

    def _ops_of_line(self, role: Role, line: _ChangedLine) -> frozenset[str]:
        if role.kind == "wrapper" and len(role.ops) > 1:
            # One module wraps several ops. A helper that names none of them may serve all.
            return NONE.union(*map(self._named_ops, line.scopes)) & role.ops or role.ops
        if role.kind == "binding":
            return role.ops | next(filter(None, map(self._named_ops, line.scopes)), NONE)
        return role.ops

    def _find_named_ops(self, code: str) -> frozenset[str]:
        return frozenset(filter(None, map(self.layout.op_named, set(IDENTIFIER.findall(code)))))

    def _changed_lines(self, file: FileDiff) -> Iterator[_ChangedLine]:
        is_python = file.path.endswith(".py")
        if not (is_python or facts_of(file.path).is_native or self.users.includers(file.path)):
            yield from self._changed_build_lines(file)
            return
        listed = []
        for entry, lines in _sides(file):
            structure = self._structure(entry, is_python) if entry and lines else LineFacts()
            words: set[str] = set()
            for number, text in lines.items():
                if number in structure.listings:
                    words.update(IDENTIFIER.findall(text.decode(errors="replace")))
                if text.strip():
                    guard = structure.guards.get(number, NONE)
                    scopes = structure.scopes.get(number, ())
                    yield _ChangedLine(guard, structure.devices(number), scopes)
            listed.append(words)
        # An import list that gains IS_NPU_AVAILABLE beside IS_CUDA_AVAILABLE concerns only the NPU.
        if devices := devices_in(" ".join(listed[0] ^ listed[1])):
            yield _ChangedLine(NONE, devices, ())

    def _changed_build_lines(self, file: FileDiff) -> Iterator[_ChangedLine]:
        """Read a file such as CMake's. A line has the devices of its command and `if`s too."""
        for entry, changed in _sides(file):
            content = self.layout.tree.repo.blob(entry.id) if entry and changed else b""
            conditions: list[Devices] = []
            command = NONE
            for number, text in enumerate(content.decode(errors="replace").split("\n"), 1):
                named = devices_in(text.partition("#")[0])
                if re.match(r"\s*\w+\s*\(|\S", text):
                    command = named
                if re.match(r"(?i)\s*(endif|fi|else|elseif|elif)\b", text) and conditions:
                    conditions.pop()
                if re.match(r"(?i)\s*(if|ifeq|ifdef|else|elseif|elif)\b", text):
                    conditions.append(named)
                if number in changed and text.strip():
                    yield _ChangedLine(NONE, named.union(command, *conditions), ())

    def _read_structure(self, entry: Entry, is_python: bool) -> LineFacts:
        if not entry.is_file:
            return LineFacts()
        content = self.layout.tree.repo.blob(entry.id)
        self.parsed_bytes += len(content)
        return read_python(content) if is_python else read_native(content)


def _sides(file: FileDiff) -> Iterator[tuple[Entry | None, dict[int, bytes]]]:
    """Yield the old file with its removed lines, then the new one with its added lines."""
    yield file.old, {n: text for h in file.hunks for n, text in enumerate(h.removed, h.old_start)}
    yield file.new, {n: text for h in file.hunks for n, text in enumerate(h.added, h.new_start)}
