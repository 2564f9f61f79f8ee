"""Labels a commit with the ops and devices whose own code it changes.

Only sure signs of a device count. Its name in a message or a variable is none. In a module with
Triton kernels, only the kernels and their launch belong to the device. A header that many ops share
counts for no op.

In a project for a single accelerator, Python code belongs to that device if it is an op's own code,
calls the device's API, or tests which chip it runs on.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from backport.git import Entry, Tree
from backport.git.diff import FileDiff, diff
from backport.source import cpp
from backport.source.changed import (
    changed_code,
    changed_lines,
    changed_names,
    changes_only_comments,
)
from backport.source.cpp.registrations import registrations
from backport.source.impact.changed_lines import LineReader
from backport.source.impact.helpers import native_users, ops_using, possible_users
from backport.source.impact.op_module import OpModule
from backport.source.impact.reach import OpReach, Touched
from backport.source.impact.wording import build_wording, sure_wording
from backport.source.index import index_of
from backport.source.kinds import facts_of
from backport.source.line_facts import NONE
from backport.source.names import ACCELERATOR
from backport.source.ops.project import sole_accelerator
from backport.source.ops.roles import Layout, Role

MANY_OPS = 8
"""A helper that more ops than this run is the project's, and counts for none of them."""

_SEARCH_BYTES = 100_000
"""What a search of an older tree counts for, in parsed bytes."""
_LONGEST_CALL = 30
"""In lines."""
_LAUNCH = re.compile(rb"\bnum_(?:warps|stages)\b|\bBLOCK_|\bgrid\b|\btriton\.")
_DEFINES = re.compile(rb"\s*(?:@|(?:def|class|from|import) )")


class Labeller:
    """Ops are named as in `layout`, the source's. The code is read as each commit had it."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._repo = layout, layout.tree.repo
        self._sole = sole_accelerator(layout.tree)
        self._wording = sure_wording(self._sole)
        self._reach = OpReach(layout, self._wording)
        self._lines = self._reach.lines
        self._build_lines = LineReader(self._repo, build_wording())
        self._module = lru_cache(maxsize=256)(self._read_module)
        self._layout_at = lru_cache(maxsize=2)(self._read_layout)
        self._searched_bytes = 0

    @property
    def parsed_bytes(self) -> int:
        return self._lines.parsed_bytes + self._build_lines.parsed_bytes + self._searched_bytes

    def label(self, sha: str, files: Sequence[FileDiff]) -> Touched:
        result = Touched()
        files = self._with_moves(sha, [each for each in files if not _is_for_tests(each)])
        # Once a port's kernels have given its device, other modules need not be parsed for it.
        for file in sorted(files, key=lambda each: not facts_of(each.path).folder.has_kernels):
            facts = facts_of(file.path)
            if facts.kind == "python":
                self._add_python(result, sha, file)
            elif facts.kind == "build":
                self._add_build_rules(result, file)
            elif facts.kind not in ("test", "docs"):
                self._add_native(result, sha, file)
        return result

    def guess(self, files: Sequence[FileDiff]) -> Touched:
        """Label a commit by its paths and changed lines alone. It parses nothing."""
        result = Touched()
        for file in files:
            role, facts = self._layout.role(file.path), facts_of(file.path)
            if role.kind in ("test", "docs") or _is_for_tests(file):
                continue
            ops, devices = role.ops, self._own_device(file.path, role)
            if facts.kind == "python" and (entry := self._layout.tree.entry(file.path)):
                ops = self._module(file.path, entry).whole_ops
            if not devices and (file.path.endswith(".py") or role.kind in ("binding", "kernel")):
                lines = b"".join([*file.removed_lines, *file.added_lines])
                devices = set(self._wording.in_test(lines.decode(errors="replace")))
            result.add(ops, devices)
        return result

    def parts_of(self, op: str) -> set[str]:
        """Return the ops that an op's modules hold, if they collect several under its name."""
        paths = (path for path in self._layout.files(op) if facts_of(path).kind == "python")
        modules = (self._module(path, self._layout.tree.entry(path)) for path in paths)
        return {
            part for each in modules if each.is_named(op) for part in each.separate_ops.values()
        }

    def _with_moves(self, sha: str, files: Sequence[FileDiff]) -> list[FileDiff]:
        """Show a moved module of no op or device as one file, with only the lines that differ."""
        plain = [file for file in files if not (file.old and file.new) and self._is_plain(file)]
        if all(file.old for file in plain) or all(file.new for file in plain):
            return list(files)
        paths = {file.path for file in plain}
        trees = (self._repo.tree(each).id for each in (self._repo.commit(sha).parents[0], sha))
        paired = diff(self._repo, next(trees), next(trees), sorted(paths), renames=True)
        return [file for file in files if file.path not in paths] + paired

    def _is_plain(self, file: FileDiff) -> bool:
        facts = facts_of(file.path)
        # A file without hunks is empty, or too large to compare.
        if facts.kind != "python" or facts.device or not file.hunks:
            return False
        return not self._module(file.path, file.old or file.new).may_have_ops

    def _add_python(self, result: Touched, sha: str, file: FileDiff) -> None:
        old, new = (self._module(file.path, entry) for entry in (file.old, file.new))
        devices = self._own_device(file.path, self._layout.role(file.path))
        if file.path.endswith("/__init__.py") and facts_of(file.path).folder.has_kernels:
            result.add(rebound := new.ops_rebound_from(old), devices if rebound else ())
        has_ops = old.may_have_ops or new.may_have_ops
        users = []
        if file.old and file.new and (facts_of(file.path).folder.has_kernels or new.kernels):
            users = possible_users(self._repo.tree(sha), file.path, self._module)
        may_name_device = self._sole not in result.devices and self._may_name_device(file)
        if not (devices or has_ops or users or may_name_device):
            return
        if changes_only_comments(self._repo, file):
            return
        names = set()
        if has_ops or users:
            self._searched_bytes += len(old.content) + len(new.content)
            names = new.names_changed_from(old)
        ops = {op for module in (old, new) for name in names for op in module.ops_of(name)}
        ops |= {op for each in (old, new) if len(each.whole_ops) == 1 for op in each.whole_ops}
        if users:
            ops |= ops_using(self._repo.tree(sha), users, new, names, MANY_OPS)
        if self._sole and (ops or (may_name_device and self._calls_device(file))):
            devices.add(self._sole)
        # A backend's module is that device's alone, whatever it was copied from.
        if devices <= {"cuda"}:
            lines = self._lines.of_code(file) if may_name_device else ()
            named = NONE.union(*(line.devices for line in lines))
            with_kernels = [module for module in (old, new) if module.kernels]
            devices |= self._resolved(named, () if with_kernels else ops, self._repo.tree(sha))
            for module in with_kernels:
                if self._changes_kernel(module, file, names):
                    devices |= self._layout.kernel_devices(file.path, module.text)
        result.add(ops, devices)

    def _may_name_device(self, file: FileDiff) -> bool:
        """A test that parses nothing. With a sole accelerator, only calls near a change count."""
        for entry, changed in zip((file.old, file.new), changed_lines(file), strict=True):
            lines = self._module(file.path, entry).text.split("\n") if changed else []
            if self._sole:
                near = {n for each in changed for n in range(each - _LONGEST_CALL, each)}
                lines = [line for number, line in enumerate(lines) if number in near]
            if any(map(self._wording.in_test, lines)):
                return True
        return False

    def _calls_device(self, file: FileDiff) -> bool:
        """Whether a changed line itself calls the device's API, which spares parsing the file."""
        lines = (line for side in changed_code(self._repo, file) for line in side.values())
        calls = (line for line in lines if b"(" in line and not _DEFINES.match(line))
        return any(self._wording.in_statement(line.decode(errors="replace")) for line in calls)

    def _changes_kernel(self, module: OpModule, file: FileDiff, names: set[str]) -> bool:
        """Whether a change is to a module's kernels, or to how they are launched."""
        if not module.kernels:
            return False
        if not names.isdisjoint(module.kernel_code):
            return True
        lines = (*file.removed_lines, *file.added_lines)
        return not names.isdisjoint(module.launchers) and any(map(_LAUNCH.search, lines))

    def _add_native(self, result: Touched, sha: str, file: FileDiff) -> None:
        role, facts = self._role_at(sha, file), facts_of(file.path)
        if (role.kind == "other" and not role.ops) or changes_only_comments(self._repo, file):
            return
        is_read = facts.is_native and not (role.kind == "kernel" and role.device)
        own = self._reach.of_lines(file, None if is_read else (), role)
        if facts.is_native and role.ops and (bound := self._ops_bound_in(file, role)):
            result.add(bound, own.devices)
        else:
            result.merge(own)
        is_shared = facts.kind == "header" and not role.device
        if facts.is_native and file.old and file.new and (not role.ops or is_shared):
            self._add_native_users(result, sha, file, role)

    def _ops_bound_in(self, file: FileDiff, role: Role) -> frozenset[str]:
        """Return the ops of the changed lines, if one op's file also registers other ops."""
        entry, layout = file.new or file.old, self._layout
        if not (role.device and entry and entry.is_file) or layout.configured_ops(file.path):
            return NONE
        entries = registrations(cpp.parse(self._repo.blob(entry.id)))
        names = (each.name.partition(".")[0] for each in entries if each.kind != "macro")
        bound = frozenset(filter(None, map(layout.op_named, names)))
        if bound <= role.ops:
            return NONE
        scopes = {line.scopes for line in self._lines.of_code(file)}
        return NONE.union(*(layout.ops_of_binding(each) & bound or role.ops for each in scopes))

    def _add_native_users(self, result: Touched, sha: str, file: FileDiff, role: Role) -> None:
        includers = index_of(self._layout.tree).includes.includers(file.path)
        if facts_of(file.path).kind == "source":
            includers = index_of(self._layout.tree).includes.includers(
                file.path.rpartition(".")[0] + ".h"
            )
        reachable = NONE.union(*(self._layout.role(path).ops for path in includers))
        if not reachable or len(reachable) > 2 * MANY_OPS:
            return
        self._searched_bytes += _SEARCH_BYTES
        paths = native_users(self._tree_of(sha, file), file.path, changed_names(self._repo, file))
        users = [u for u in map(self._layout.role, paths & includers) if u.kind != "test"]
        if len(NONE.union(*(user.ops for user in users))) > MANY_OPS:
            return
        guards = [line.guard - {ACCELERATOR} for line in self._lines.of_code(file)]
        only = NONE.union(*guards) if all(guards) else NONE
        for user in users:
            if user.ops and (not only or user.device in (None, *only)):
                result.add(user.ops, set(filter(None, [role.device or user.device])))

    def _add_build_rules(self, result: Touched, file: FileDiff) -> None:
        role, facts = self._layout.role(file.path), facts_of(file.path)
        reader = self._build_lines
        if file.path.endswith(".py"):
            lines = list((self._lines if self._sole else reader).of_code(file))
        else:
            is_script = not file.path.endswith((".toml", ".cfg", ".in"))
            lines = list(reader.of_build_rules(file)) if is_script else []
        devices = set(NONE.union(*(line.devices for line in lines)) - {ACCELERATOR})
        if self._sole and not file.path.endswith(".py"):
            devices = {self._sole}
        if lines:
            result.add(
                role.ops, {role.device} if role.device and facts.folder.has_kernels else devices
            )

    def _own_device(self, path: str, role: Role) -> set[str]:
        """Return the device of a whole file. `cpu_offload.py` in a port to the NPU has none."""
        is_named = self._sole and path.endswith(".py") and not self._layout.config.devices
        return {role.device} if role.device and not is_named else set()

    def _resolved(self, named: frozenset[str], ops: Iterable[str], tree: Tree) -> set[str]:
        """Replace `ACCELERATOR` by the devices that had a kernel for these ops in `tree`."""
        devices = set(named) - {ACCELERATOR}
        if ACCELERATOR in named:
            devices |= {each for op in ops for each in self._layout.devices(op, tree)} - {"cpu"}
        return devices

    def _role_at(self, sha: str, file: FileDiff) -> Role:
        """Return a file's role. If the source has neither it nor its op, ask the commit's tree."""
        layout, facts = self._layout, facts_of(file.path)
        if file.path in layout.tree.files or not facts.is_native or not facts.name:
            return layout.role(file.path)
        known = layout.role(file.path)
        # An op's own folder says more than a part of its name that another op has.
        ops = known.ops if not facts.has_op_folder else NONE
        if ops and facts.device:
            return known
        role = self._layout_at(self._tree_of(sha, file).id).role(file.path)
        return Role(role.kind, ops or frozenset(map(layout.spelled, role.ops)), role.device)

    def _tree_of(self, sha: str, file: FileDiff) -> Tree:
        return self._repo.tree(sha if file.new else self._repo.commit(sha).parents[0])

    def _read_module(self, path: str, entry: Entry | None) -> OpModule:
        content = self._repo.content(entry)
        return OpModule(self._layout, path, content)

    def _read_layout(self, tree_id: str) -> Layout:
        self._searched_bytes += _SEARCH_BYTES
        return Layout(self._repo.tree(tree_id), self._layout.config)


def _is_for_tests(file: FileDiff) -> bool:
    """Whether it is a helper for tests that the package ships, as `torch.testing` is."""
    return "/testing/" in file.path
