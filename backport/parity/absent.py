"""Compiles the sources that the pick affects, for each device that this machine lacks."""

from dataclasses import dataclass

from backport.build import Builder
from backport.build.compile_only import TOOLCHAINS, DeviceCompiler
from backport.model import Result
from backport.parity.commits import Commits
from backport.parity.scope import Scope
from backport.source.file_types import file_type, is_unit
from backport.source.graph import included_files


@dataclass(frozen=True)
class Compiled:
    device: str
    result: Result
    detail: str


def compile_for_absent_devices(
    builder: Builder, scope: Scope, commits: Commits
) -> dict[str, Compiled]:
    """Return the result for each file, by path."""
    results: dict[str, Compiled] = {}
    for device in sorted(TOOLCHAINS.keys() - builder.interpreter.devices.keys()):
        units = _affected_units(scope, device)
        paths = [path for path in units if file_type(path).language == "cpp"]
        for path in sorted({*units} - {*paths}):
            detail = f"not compiled either: {path} needs the device's own compiler"
            results[path] = Compiled(device, "unavailable", detail)
        if not paths:
            continue
        compiler = DeviceCompiler(builder, device)
        if compiler.missing_tool:
            detail = f"not compiled either: {compiler.missing_tool} is not installed"
            results |= dict.fromkeys(paths, Compiled(device, "unavailable", detail))
            continue
        errors = compiler.errors(commits.head, paths)
        results |= dict.fromkeys(paths, Compiled(device, "compiled", ""))
        for side, commit in (("the source commit", commits.source), ("the target", commits.base)):
            failing = [p for p in paths if errors[p] and commit and p in builder.repo.tree(commit)]
            if not (commit and failing):
                continue
            for path, old in compiler.errors(commit, failing).items():
                detail = f"does not compile here, on {side} either: {errors[path][0].text}"
                errors[path] = [error for error in errors[path] if error not in old]
                if not errors[path]:
                    results[path] = Compiled(device, "unavailable", detail)
        results |= {p: Compiled(device, "failed", new[0].text) for p, new in errors.items() if new}
    return results


def _affected_units(scope: Scope, device: str) -> list[str]:
    changed = scope.native - scope.only_comments
    has_headers = not all(map(is_unit, changed))
    return [
        path
        for path in (scope.tree.files if has_headers else sorted(changed))
        if is_unit(path)
        and path in scope.tree
        and (role := scope.layout.role(path)).device == device
        and role.kind != "test"
        and (path in changed or changed & included_files(scope.tree, path))
    ]
