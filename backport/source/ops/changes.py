"""Which ops and devices a change touches, by its content."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from backport.config.layout import LayoutConfig
from backport.git import Repo
from backport.git.diff import FileDiff, diff
from backport.git.objects import SUBMODULE_MODE
from backport.source.file_types import HEADER_SUFFIXES
from backport.source.ops.accelerator import accelerator_of, sole_accelerator
from backport.source.ops.changed_lines import ChangedLine, LineReader
from backport.source.ops.comments import has_only_comments
from backport.source.ops.lines import NONE
from backport.source.ops.names import ACCELERATOR
from backport.source.ops.paths import facts_of
from backport.source.ops.roles import Layout, Role
from backport.source.ops.symbols import IDENTIFIER
from backport.source.ops.users import Users


class Touched(Struct):
    ops: dict[str, set[str]] = {}
    """For each op, the devices whose own code changed. Empty for a device-neutral change."""
    devices: set[str] = set()
    """Those, and the devices of changed code that belongs to no op, such as compiler flags."""

    def add(self, ops: Iterable[str], devices: Collection[str] = ()) -> None:
        for op in ops:
            self.ops.setdefault(op, set()).update(devices)
        self.devices.update(devices)


def touched(
    repo: Repo, old: str, new: str, config: LayoutConfig, without: Collection[str] = ()
) -> Touched:
    """What the change from `old` to `new` can affect. Tests and docs count only if included."""
    files = [file for file in diff(repo, old, new) if file.path not in without]
    result = Touched()
    before, after = (_ChangeReader(Layout(repo.tree(side), config)) for side in (old, new))
    for file in files:
        reader = after if file.new else before
        is_code = not has_only_comments(repo, file)
        part = result if is_code else Touched()
        if facts_of(file.path).kind not in ("test", "docs"):
            reader.add(part, file)
            reader.add_users(part, file)
        if not facts_of(file.path).is_native and reader.users.includers(file.path):
            reader.add_includers(part, file)
        if not is_code:  # Its ops are still tested.
            result.add(part.ops)
    return result


class _ChangeReader:
    """Finds the ops and devices that changed files may affect in one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.users = Users(layout)
        self._lines = LineReader(layout.tree.repo)

    def add(self, result: Touched, file: FileDiff) -> None:
        """Add the ops and devices whose own file this is."""
        role = self.layout.role(file.path)
        facts = facts_of(file.path)
        if role.kind == "other" and facts.kind != "python":
            self._put(result, role.ops, ())
            return
        own = self._lines.builds_of(role.device, file) if role.device else set()
        # All that is beside a Python kernel may decide how it is launched.
        kernels = self._kernel_devices(file)
        own |= kernels
        # A CUDA kernel that mentions the CPU is still only a CUDA kernel.
        has_one_device = role.kind == "kernel" and facts.device not in (None, "cpu")
        lines = set() if has_one_device else set(self._changed_lines(file))
        if not lines:
            self._put(result, role.ops, own)
        for line in lines:
            named = line.devices - {ACCELERATOR} if kernels else line.devices
            self._put(result, self._ops_of_line(role, line), own | named)

    def _kernel_devices(self, file: FileDiff) -> set[str]:
        """Return the devices that may run a module's kernels, before or after the change."""
        if not file.path.endswith(".py"):
            return set()
        layout = self.layout
        blobs = (layout.tree.repo.blob(e.id) for e in (file.old, file.new) if e and e.is_file)
        texts = (blob.decode(errors="replace") for blob in blobs)
        devices = set().union(*(layout.kernel_devices(file.path, text) for text in texts))
        if devices and not layout.role(file.path).device:
            # The module may launch them on any accelerator that its op is compiled for.
            paths = (path for op in layout.role(file.path).ops for path in layout.files(op))
            compiled = (role for role in map(layout.role, paths) if role.kind == "kernel")
            devices |= {role.device for role in compiled if role.device and role.device != "cpu"}
        return devices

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
                self._put(result, user.ops, self._lines.builds_of(user.device, file))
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
            structure = self._lines.structure(self.layout.tree.files[path], True)
            reach = [structure.devices(n) for n in uses if n not in structure.listings]
            callers = NONE.union(*reach) if all(reach) else NONE
            # A module with kernels runs the helper wherever it launches them.
            kernels = self.layout.kernel_devices(path, self.layout.text(path)) if uses else set()
            callers = callers - {ACCELERATOR} | kernels if kernels else callers
            self._put(result, self.layout.role(path).ops, devices | callers)

    def _put(self, result: Touched, ops: Collection[str], devices: Iterable[str]) -> None:
        tree, devices = self.layout.tree, set(devices)
        if "cuda" in devices and (sole := sole_accelerator(tree)):
            devices = devices - {"cuda"} | {sole}
        result.add(ops, devices - {ACCELERATOR})
        if ACCELERATOR in devices:
            for op in ops:
                result.add([op], self.layout.devices(op) - {"cpu"} or {accelerator_of(tree)})
            if not ops:
                result.add((), {accelerator_of(tree)})

    def _ops_of_line(self, role: Role, line: ChangedLine) -> frozenset[str]:
        if role.kind == "wrapper" and len(role.ops) > 1:
            # One module wraps several ops. A helper that names none of them may serve all.
            return NONE.union(*map(self.layout.ops_named_in, line.scopes)) & role.ops or role.ops
        if role.kind == "binding":
            return role.ops | self.layout.ops_of_binding(line.scopes)
        return role.ops

    def _changed_lines(self, file: FileDiff) -> Iterator[ChangedLine]:
        is_code = file.path.endswith(".py") or facts_of(file.path).is_native
        if is_code or self.users.includers(file.path):
            return self._lines.of_code(file)
        return self._lines.of_build_rules(file)
