"""Decides for each touched device whether its code is the same as the source's."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.compare.changed_devices import files_by_device
from backport.compare.device_code import DeviceCode
from backport.compare.sides import BothSides
from backport.compare.walk import Pair
from backport.config import Config
from backport.git.diff import changed_files
from backport.model import DeviceComparison
from backport.source.definitions.changed import changes_only_comments
from backport.source.definitions.graph import is_python
from backport.source.devices import torch_type


def compare_devices(sides: BothSides, reached: Sequence[Pair]) -> list[DeviceComparison]:
    comparisons = []
    for device, files in files_by_device(sides, reached).items():
        code = DeviceCode(sides, device)
        reason = code.why_not_identical(code.roots(files, reached))
        comparisons.append(DeviceComparison(device, not reason, reason))
    return comparisons


def with_acceptance(
    sides: BothSides, found: Sequence[DeviceComparison], config: Config
) -> list[DeviceComparison]:
    """Say which devices can do without a run, by comparing every file that parity would test."""
    known = {each.device: each for each in found}
    comparisons = []
    for device, files in _files_of_touched_ops(sides, list(known), config).items():
        each = known.get(device)
        if each and not each.identical:
            comparisons.append(each)
            continue
        code = DeviceCode(sides, device)
        native = code.entry_points(path for path in files if not is_python(path))
        reason = code.why_not_identical(native) if native or not each else ""
        each = DeviceComparison(device, bool(each) or not reason, reason, for_all_ops=not reason)
        if each.for_all_ops and device != "cpu" and device not in config.parity.require_devices:
            wrappers = code.entry_points(filter(is_python, files))
            reason = code.why_not_identical(wrappers) if wrappers else ""
            accepted = config.parity.accept_identical and not reason
            each = replace(each, reason=reason, acceptable=not reason, accepted=accepted)
        comparisons.append(each)
    return comparisons


def _files_of_touched_ops(
    sides: BothSides, devices: Sequence[str], config: Config
) -> dict[str, list[str]]:
    """List each device's files of the ops that parity has rows for."""
    from backport.source.ops.changes import touched
    from backport.source.ops.roles import Layout

    trees = (sides.base.id, sides.backport.tree.id)
    changed = changed_files(sides.repo, *trees)
    comments = [file.path for file in changed if changes_only_comments(sides.repo, file)]
    change = touched(sides.repo, *trees, config.layout, comments)
    layout = Layout(sides.source.tree, config.layout)
    return {
        device: [
            path
            for op, own in change.ops.items()
            if device in own or not own
            for path in layout.files(op)
            if (role := layout.role(path)).kind in ("kernel", "binding", "wrapper")
            if role.device in (None, device, torch_type(device))
        ]
        for device in sorted({*devices, *change.devices})
    }
