"""For a device that is not here: compile the sources that the pick affects."""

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
    """The result for each file, by path."""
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
        if compiler.lacks:
            results |= dict.fromkeys(paths, Compiled(device, "unavailable", compiler.lacks))
            continue
        errors = compiler.errors(commits.head, paths)
        unexplained = {path: found for path, found in errors.items() if found}
        results |= {path: Compiled(device, "compiled", "") for path in paths}
        for side, commit in (("the source commit", commits.source), ("the target", commits.base)):
            there = [path for path in unexplained if commit and path in builder.repo.tree(commit)]
            for path, old in compiler.errors(commit, there).items() if commit and there else ():
                first = unexplained[path][0]
                new = [error for error in unexplained[path] if error not in old]
                unexplained[path] = new
                if not new:
                    del unexplained[path]
                    detail = f"does not compile here, on {side} either: {first.text}"
                    results[path] = Compiled(device, "unavailable", detail)
        results |= {
            p: Compiled(device, "failed", found[0].text) for p, found in unexplained.items()
        }
    return results


def _affected_units(scope: Scope, device: str) -> list[str]:
    changed = scope.native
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
