"""The role that each file of a tree plays for its ops, and the op that a name belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from typing import Literal

from msgspec import Struct

from backport.config.layout import LayoutConfig
from backport.git import Tree
from backport.source.files import stem
from backport.source.index import index_of
from backport.source.kinds import PathFacts, facts_of
from backport.source.names import (
    ACCELERATOR,
    contained_op,
    hinted_devices,
    key,
    named_op,
)
from backport.source.ops import python_kernels
from backport.source.ops.project import (
    IDENTIFIER,
    accelerator_of,
    device_by_content,
    sole_accelerator,
)
from backport.source.ops.tables import TreeOps, as_set, matching

RoleKind = Literal["wrapper", "binding", "kernel", "test", "docs", "build", "other"]

_BINDING_NAME = re.compile(r"bind|regist|^ops$|^vision$")


class Role(Struct, frozen=True):
    kind: RoleKind
    ops: frozenset[str]
    device: str | None


class Layout:
    """Finds the ops of a tree and their files. It reads a file only if its name is not enough."""

    def __init__(self, tree: Tree, config: LayoutConfig) -> None:
        self.tree = tree
        self.config = config
        self.role = cache(self._find_role)
        self.op_of = cache(self._find_op)
        self.ops_named_in = lru_cache(maxsize=4096)(self._find_named_ops)
        self._tables = TreeOps(tree, config)
        self.text = self._tables.text
        self.holds_ops = self._tables.holds_ops
        self.compiled_op = self._tables.compiled_op

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(self._tables.ops.values())

    def files(self, op: str) -> list[str]:
        return list(self._files_by_op.get(op, ()))

    def devices(self, op: str, older: Tree | None = None) -> set[str]:
        """The devices that have a kernel file for the op, and had it in the `older` tree too."""
        roles = (self.role(path) for path in self.files(op) if not older or path in older)
        compiled = {role.device for role in roles if role.kind == "kernel" and role.device}
        modules = (
            path for path, ops in self._tables.kernel_modules.items() if key(op) in map(key, ops)
        )
        return compiled.union(*(self.kernel_devices(path, self.text(path)) for path in modules))

    def kernel_devices(self, path: str, text: str) -> set[str]:
        """The devices of the kernels in a Python module, such as Triton's."""
        own = self.role(path).device
        return {
            own or (accelerator_of(self.tree) if device == ACCELERATOR else device)
            for device in python_kernels.kernels_in(text).values()
        }

    def configured_ops(self, path: str) -> frozenset[str]:
        return matching(self.config.ops, path)

    def spelled(self, name: str) -> str:
        """Spell an op's name as this tree does, if it has the op."""
        return self._tables.ops.get(key(name), name)

    def ops_of_binding(self, scopes: Iterable[str]) -> frozenset[str]:
        """The ops that the innermost code around a line names, of those that name any."""
        return next(filter(None, map(self.ops_named_in, scopes)), frozenset())

    def op_named(self, name: str) -> str | None:
        """Like `op_of`, but without guessing from part of the name."""
        return named_op(name, self._tables.ops) or self._tables.owner_of(name)

    def op_of_wrapper(self, name: str) -> str | None:
        """The op of a Python module, function or class that wraps just one."""
        return self._python_owners.get(name)

    def _find_op(self, function_name: str) -> str | None:
        """The op of a compiled or Python function, such as `nms_forward` or `lib::nms.default`."""
        parts = re.split(r"::|\.", function_name.removesuffix(".default"))
        for name in reversed(parts[1:] or parts):
            op = (
                self.op_named(name)
                or self.op_of_wrapper(name)
                or contained_op(name, self._tables.ops)
            )
            if op:
                return op
        return None

    def _find_named_ops(self, code: str) -> frozenset[str]:
        return frozenset(filter(None, map(self.op_named, set(IDENTIFIER.findall(code)))))

    def _find_role(self, path: str) -> Role:
        """Return the role of a file. If this tree has no such file, its path decides."""
        facts = facts_of(path)
        chosen_ops = matching(self.config.ops, path)
        chosen_device = min(matching(self.config.devices, path), default=None)
        device = chosen_device or facts.device
        if facts.kind in ("docs", "build"):
            return Role(facts.kind, chosen_ops, device)
        if facts.kind == "test":
            return Role("test", chosen_ops or self._ops_of_test(facts), device)
        if facts.kind == "python":
            ops = chosen_ops or self._ops_of_python(path, facts)
            is_wrapper = ops or (facts.folder.has_ops and self.ops)
            device = device or min(hinted_devices(path), default=None)
            return Role("wrapper" if is_wrapper else "other", ops, device)
        if facts.is_native and (chosen_ops or chosen_device or self._tables.is_kernel_code(facts)):
            return self._native_role(path, chosen_ops, device)
        # A device's tuning tables, or its kernels in a language that we do not know.
        device = chosen_device or (facts.device if facts.folder.has_kernels else None)
        ops = chosen_ops or (self._tables.ops_of_native(facts) if device else frozenset())
        return Role("kernel" if device else "other", ops, device)

    def _native_role(self, path: str, ops: frozenset[str], device: str | None) -> Role:
        facts = facts_of(path)
        ops = ops or self._tables.ops_of_native(facts)
        device = device or sole_accelerator(self.tree)
        if not ops and _BINDING_NAME.search(stem(path)):
            return Role("binding", ops, device)
        if facts.kind == "header":
            is_declaration = not device and path.rpartition(".")[0] + ".cpp" in self.tree
            return Role("binding" if is_declaration else "kernel", ops, device)
        device = device or device_by_content(self.tree, path)
        if not device and ops and all(len(self._tables.sources.get(key(op), ())) < 2 for op in ops):
            device = "cpu"  # It is the op's only source, so it does the work itself.
        return Role("kernel" if device else "binding", ops, device)

    def _ops_of_python(self, path: str, facts: PathFacts) -> frozenset[str]:
        if facts.folder.is_foreign or not self._tables.ops:
            return frozenset()
        name = facts.name or path.removesuffix("/__init__.py").rpartition("/")[2]
        own = self._tables.ops.get(key(name))
        # A model called `nms.py` in a far corner of a large project is not the op's wrapper.
        if own and not facts.folder.has_kernels and key(own) in self._tables.module_names:
            own = None
        kernels = map(self.spelled, self._tables.kernel_modules.get(path, ()))
        return as_set(own).union(kernels, self._tables.called_ops(path))

    def _ops_of_test(self, facts: PathFacts) -> frozenset[str]:
        if not facts.name or not self._tables.ops:
            return frozenset()
        if own := self._tables.ops.get(key(facts.name)):
            return frozenset({own})
        for path, other in self._tables.modules.items():
            if other.name and key(other.name) == key(facts.name):
                return self.role(path).ops
        return as_set(contained_op(facts.name, self._tables.ops))

    @cached_property
    def _python_owners(self) -> dict[str, str]:
        """The op of each wrapper module, and of what it defines, where it has only one."""
        owners: dict[str, str] = {}
        for path, facts in self._tables.modules.items():
            if len(ops := self.role(path).ops) == 1:
                found = index_of(self.tree).python.file(path).definitions
                names = {each.name for each in found if each.kind in ("function", "type")}
                names |= as_set(facts.name)
                owners |= dict.fromkeys(names, min(ops))
        return owners

    @cached_property
    def _files_by_op(self) -> dict[str, list[str]]:
        if not self.ops:
            return {}
        files = defaultdict(list)
        for path in self.tree.files:
            for op in self.role(path).ops:
                files[op].append(path)
        return dict(files)
