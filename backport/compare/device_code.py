"""Finds the devices that a pick touches, and the code that the touched ops run on each."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from backport.compare.sides import BothSides
from backport.compare.walk import Pair
from backport.git.diff import FileDiff
from backport.source import cpp
from backport.source.definitions.callers import with_callers
from backport.source.definitions.definition import Located
from backport.source.definitions.graph import is_c_like, is_python
from backport.source.definitions.native import NativeDefinition
from backport.source.definitions.native_graph import is_for_device
from backport.source.file_types import is_unit
from backport.source.ops.names import ACCELERATOR, key
from backport.source.ops.native_lines import read_native
from backport.source.ops.paths import facts_of
from backport.source.ops.python_lines import read_python
from backport.source.ops.symbols import device_by_content


class DeviceCode:
    def __init__(self, sides: BothSides) -> None:
        self._sides = sides

    def devices(self, reached: Sequence[Pair]) -> set[str]:
        """Name the devices whose own code changes. `reached` is all that the change uses."""
        devices = set().union(*self._devices_by_file.values())
        if ACCELERATOR in devices:
            used = {facts_of(each.path).device for pair in reached for each in pair.source}
            devices |= {device for device in used - {"cpu"} if device}
        return devices - {ACCELERATOR} or ({"cuda"} if devices else set())

    def roots(self, device: str) -> list[Pair]:
        """List where the touched ops' code for a device begins, from bindings to kernels."""
        sides = self._sides
        files = [
            path
            for path, devices in self._devices_by_file.items()
            if device in devices
            or (ACCELERATOR in devices and device != "cpu")
            or (not devices and not is_python(path))
        ]
        roots = [
            pair
            for path in files
            for pair in sides.pairs_of(path, device)
            if pair.first.definition.name in sides.changed[path] or _has_kernels(pair.first)
        ]
        changed = [each for pair in roots for each in pair.source]
        callers = with_callers(sides.source.native, changed, device)
        paths = {*files, *(each.path for each in callers if is_unit(each.path))}
        ops = {key(name) for path in paths if (name := facts_of(path).name)}
        entries = self.entry_points(self._files_of(ops, device), device)
        starts = [each for pair in entries for each in pair.source]
        callers += with_callers(sides.source.native, starts, device)
        return [*roots, *entries, *self._paired(callers, device)]

    def entry_points(self, paths: Iterable[str], device: str) -> list[Pair]:
        """Pair what other files can call in these. The rest counts only if something uses it."""
        sides = self._sides
        pairs = (pair for path in paths for pair in sides.pairs_of(path, device, both=True))
        return [pair for pair in pairs if any(map(_is_entry_point, (*pair.source, *pair.backport)))]

    def unread_files(self, pairs: Sequence[Pair], device: str) -> list[str]:
        """List the differing files of these ops that are in no language that we read."""
        names = {facts_of(pair.first.path).name for pair in pairs if is_unit(pair.first.path)}
        ops = {key(name) for name in names if name}
        return [
            path
            for path in self._sides.differing
            if not (is_c_like(path) or is_python(path)) and is_for_device(path, device)
            if facts_of(path).among_kernels and facts_of(path).kind in ("other", "source")
            if not ops.isdisjoint(key(part.partition(".")[0]) for part in path.split("/"))
        ]

    def _paired(self, found: Sequence[Located], device: str) -> Iterator[Pair]:
        for path in dict.fromkeys(each.path for each in found):
            names = {each.definition.name for each in found if each.path == path}
            yield from (
                pair
                for pair in self._sides.pairs_of(path, device)
                if pair.first.definition.name in names
            )

    def _files_of(self, ops: set[str], device: str) -> list[str]:
        """List the units that are named after these ops, on either side."""
        sides = self._sides
        return [
            path
            for path in dict.fromkeys([*sides.source.tree.files, *sides.differing] if ops else ())
            if is_unit(path) and any(op in _letters(path) for op in ops)
            if (facts := facts_of(path)).kind == "source" and key(facts.name or "") in ops
            if is_for_device(path, device) and self.is_in_both_builds(path)
        ]

    def is_in_both_builds(self, path: str) -> bool:
        """A folder that one side lacks altogether is another product, such as a plugin."""
        sides, folder = self._sides, posixpath.dirname(path)
        if folder in sides.source.tree and folder in sides.backport.tree:
            return path in sides.source.tree or path not in sides.renames.values()
        return path in sides.source.tree and sides.backport_path(path) in sides.backport.tree

    @cached_property
    def _devices_by_file(self) -> dict[str, set[str]]:
        devices: dict[str, set[str]] = {}
        for file in self._sides.files:
            if self._sides.changed.get(file.path):
                devices.setdefault(file.path, set()).update(self._devices_of(file))
        return devices

    def _devices_of(self, file: FileDiff) -> set[str]:
        sides, path = self._sides, file.path
        if own := facts_of(path).device:
            return {own}
        devices = self._devices_of_lines(file)
        if is_python(path):
            return devices
        if is_unit(path):
            return devices | set(filter(None, [self._device_of_unit(path)]))
        changed = [
            each
            for each in sides.source.definitions(path)
            if each.definition.name in sides.changed[path]
        ]
        units = {each.path for each in with_callers(sides.source.native, changed, None)}
        return devices or {device for unit in units if (device := self._device_of_unit(unit))}

    def _device_of_unit(self, path: str) -> str | None:
        source = cpp.load(self._sides.source.tree, path) if is_unit(path) else None
        return facts_of(path).device or (device_by_content(source) if source else None)

    def _devices_of_lines(self, file: FileDiff) -> set[str]:
        read = read_python if is_python(file.path) else read_native
        old = [range(h.old_start, h.old_start + len(h.removed)) for h in file.hunks]
        new = [range(h.new_start, h.new_start + len(h.added)) for h in file.hunks]
        devices: set[str] = set()
        for entry, spans in ((file.old, old), (file.new, new)):
            if entry and entry.is_file and any(spans):
                lines = read(self._sides.repo.blob(entry.id))
                devices.update(*(lines.devices(number) for span in spans for number in span))
        return devices


def _letters(path: str) -> str:
    return path.lower().replace("_", "").replace("-", "")


def _has_kernels(found: Located) -> bool:
    """Whether it is in a Python file of kernels, all of which is one op."""
    file = getattr(found.definition, "file", None)
    return is_python(found.path) and file is not None and b".jit" in file.module.content


def _is_entry_point(found: Located) -> bool:
    definition = found.definition
    if not isinstance(definition, NativeDefinition):
        return True
    if definition.kind == "variable":
        return "(" in definition.code  # It may register something as the library loads.
    is_exported = definition.kind == "function" and not definition.is_local
    is_inline = "inline" in definition.head or definition.head.startswith("template")
    return definition.kind == "registration" or (
        is_exported and (not is_inline or "__global__" in definition.head)
    )
