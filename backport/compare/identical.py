"""Decides for each touched device whether its code is the same as the source's."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from backport.compare.device_code import DeviceCode
from backport.compare.native_inputs import NativeInputs
from backport.compare.sides import BothSides
from backport.compare.walk import Pair, walk
from backport.config import Config
from backport.git.diff import changed_files
from backport.model import DeviceComparison
from backport.phrases import some
from backport.source.definitions.changed import changes_only_comments
from backport.source.definitions.graph import is_python


def compare_devices(sides: BothSides, reached: Sequence[Pair]) -> list[DeviceComparison]:
    code = DeviceCode(sides)
    reasons = {
        name: _why_not(sides, code, code.roots(name), name) for name in code.devices(reached)
    }
    return [DeviceComparison(name, not why, why) for name, why in sorted(reasons.items())]


def with_acceptance(
    sides: BothSides, found: Sequence[DeviceComparison], config: Config
) -> list[DeviceComparison]:
    """Say which devices can do without a run. It compares every file that parity would test."""
    from backport.source.ops.changes import touched
    from backport.source.ops.roles import Layout

    trees = (sides.base.id, sides.backport.tree.id)
    changed = changed_files(sides.repo, *trees)
    comments = [file.path for file in changed if changes_only_comments(sides.repo, file)]
    change = touched(sides.repo, *trees, config.layout, comments)
    layout, code = Layout(sides.source.tree, config.layout), DeviceCode(sides)
    known = {each.device: each for each in found}
    comparisons = []
    for device in sorted({*known, *change.devices}):
        ops = [op for op, devices in change.ops.items() if device in devices or not devices]
        roles = {path: layout.role(path) for op in ops for path in layout.files(op)}
        files = [
            path
            for path, role in roles.items()
            if role.kind in ("kernel", "binding", "wrapper") and role.device in (None, device)
            if code.is_in_both_builds(path)
        ]
        native = code.entry_points([path for path in files if not is_python(path)], device)
        each = known.get(device)
        if each is None:
            why = _why_not(sides, code, native, device)
            each = DeviceComparison(device, not why, why)
        if each.identical:
            why = _why_not(sides, code, native, device) if native else ""
            each = replace(each, reason=why, for_all_ops=not why)
        if each.for_all_ops and device != "cpu" and device not in config.parity.require_devices:
            wrappers = code.entry_points(filter(is_python, files), device)
            why = _why_not(sides, code, wrappers, device) if wrappers else ""
            accepted = config.parity.accept_identical and not why
            each = replace(each, reason=why, acceptable=not why, accepted=accepted)
        comparisons.append(each)
    return comparisons


def _why_not(sides: BothSides, code: DeviceCode, roots: Sequence[Pair], device: str) -> str:
    """Return why the code from these roots on may differ, or nothing if it is the same."""
    return next(_doubts(sides, code, roots, device), "")


def _doubts(
    sides: BothSides, code: DeviceCode, roots: Sequence[Pair], device: str
) -> Iterator[str]:
    if not roots:
        yield f"the change could not be traced to any code for {device}"
    result = walk(sides.source, sides.backport, roots, strict=True)
    if result.different:
        names = (f"{pair.name} in {pair.first.path}" for pair in result.different)
        yield f"the code differs: {some(names)}"
    if not result.is_complete:
        yield "there is too much code to compare"
    inputs = NativeInputs(sides, result.reached, [device])
    yield from (f"the compiler flags in {each.path} differ" for each in inputs.flags())
    for path in (*inputs.unread(strict=True), *code.unread_files(roots, device)):
        yield f"{path} differs, and its code cannot be read"
    yield from (f"{path} includes a file that a macro names" for path in inputs.computed_includes())
    for path in sides.unparsed:
        yield f"{path} could not be parsed"
