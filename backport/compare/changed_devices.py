"""Finds the devices whose own code a pick changes. It reads far less than the op layout does."""

from collections.abc import Sequence

from backport.compare.sides import BothSides
from backport.compare.walk import Pair
from backport.git.diff import FileDiff
from backport.source import cpp
from backport.source.definitions.callers import with_callers
from backport.source.definitions.graph import is_python
from backport.source.file_types import is_unit
from backport.source.ops.accelerator import accelerator_of
from backport.source.ops.comments import changed_lines
from backport.source.ops.names import ACCELERATOR
from backport.source.ops.native_lines import read_native
from backport.source.ops.paths import facts_of
from backport.source.ops.python_lines import read_python
from backport.source.ops.symbols import device_by_content


def files_by_device(sides: BothSides, reached: Sequence[Pair]) -> dict[str, list[str]]:
    """List the changed files that each touched device runs. `reached` is what the change uses."""
    by_file: dict[str, set[str]] = {}
    for file in sides.files:
        if sides.changed.get(file.path):
            by_file.setdefault(file.path, set()).update(_devices_of(sides, file))
    named = set().union(*by_file.values())
    used = {facts_of(each.path).device for pair in reached for each in pair.source}
    accelerators = {device for device in named | used if device not in (None, "cpu", ACCELERATOR)}
    for devices in by_file.values():
        if ACCELERATOR in devices:
            devices.remove(ACCELERATOR)
            devices.update(filter(None, accelerators or {accelerator_of(sides.source.tree)}))
    shared = [path for path, devices in by_file.items() if not devices and not is_python(path)]
    return {
        device: [path for path, devices in by_file.items() if device in devices] + shared
        for device in sorted(set().union(*by_file.values()))
    }


def _devices_of(sides: BothSides, file: FileDiff) -> set[str]:
    path = file.path
    if own := facts_of(path).device:
        return {own}
    devices = _devices_of_lines(sides, file)
    if is_python(path) or (devices and not is_unit(path)):
        return devices
    units = {path}
    if not is_unit(path):
        every = sides.source.definitions(path)
        changed = [each for each in every if each.definition.name in sides.changed[path]]
        units = {each.path for each in with_callers(sides.source.native, changed, None)}
    found = (_device_of_unit(sides, unit) for unit in units)
    return devices | {device for device in found if device}


def _device_of_unit(sides: BothSides, path: str) -> str | None:
    source = cpp.load(sides.source.tree, path) if is_unit(path) else None
    return facts_of(path).device or (device_by_content(source) if source else None)


def _devices_of_lines(sides: BothSides, file: FileDiff) -> set[str]:
    read = read_python if is_python(file.path) else read_native
    devices: set[str] = set()
    for entry, numbers in zip((file.old, file.new), changed_lines(file), strict=True):
        if numbers:
            devices.update(*map(read(sides.repo.content(entry)).devices, numbers))
    return devices
