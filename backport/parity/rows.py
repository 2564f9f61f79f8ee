"""The op-by-device table. A row is `passed` only if values were compared, and agreed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from backport.model import SHARED, OpResult
from backport.parity.absent import Compiled
from backport.parity.blame import LEFT_OUT
from backport.parity.examples import Example
from backport.parity.interpreted import with_interpreter
from backport.parity.journal import was_interpreted
from backport.parity.observed import Observed
from backport.parity.probe.protocol import Call, ReplayCase
from backport.parity.runner import Runner
from backport.parity.scope import Scope
from backport.source.devices import torch_type
from backport.source.index import index_of
from backport.source.kinds import is_python
from backport.source.names import key

_EXCUSED = (*LEFT_OUT, "slower")

Cell = tuple[str, str]


class OpTable:
    def __init__(
        self, scope: Scope, runner: Runner, seen: Observed, source_scope: Scope | None = None
    ) -> None:
        self._scope, self._runner, self._seen = scope, runner, seen
        self._layout = scope.layout
        self._cases: dict[Cell, list[ReplayCase]] = defaultdict(list)
        self._source_ops = (source_scope or scope).layout.ops
        for case in self._counted_cases():
            self._cases[self._op_of_call(case.call), self._device(case.device)].append(case)
        self._compiled: dict[Cell, dict[str, Compiled]] = defaultdict(dict)
        for path, compiled in seen.compiled.items():
            for op in self._layout.role(path).ops or {SHARED}:
                self._compiled[op, compiled.device][path] = compiled
        oversized = seen.source.tests.oversized if seen.source else []
        self._oversized = {(self._op_of_call(c), self._device(c.device)): c.over for c in oversized}
        self._crashes = dict(self._crashed_cells())

    def _counted_cases(self) -> Iterator[ReplayCase]:
        """Yield the cases that decide a row. The release branch's speak for its own ops only."""
        seen = self._seen
        excused = {c.group for c in seen.cases if c.steps and seen.blame.get(c.id) in _EXCUSED}
        for case in seen.cases:
            blame, op = seen.blame.get(case.id), self._op_of_call(case.call)
            if blame in LEFT_OUT or (case.group in excused and case.id not in seen.replayed.ends):
                continue
            is_releases_own = op in self._layout.ops and op not in self._source_ops
            if case.origin == "source" or blame == "fault" or is_releases_own:
                yield case

    def _wrong(self, cases: list[ReplayCase]) -> ReplayCase | None:
        """Return the case that best explains a failed row: a fault, of a public function."""
        blame = self._seen.blame
        wrong = [case for case in cases if blame.get(case.id) in ("fault", "drift")]
        return min(
            wrong,
            key=lambda case: (
                blame[case.id] != "fault",
                case.origin != "source",
                self._seen.is_internal(case),
            ),
            default=None,
        )

    def failing_cases(self) -> list[ReplayCase]:
        wrong = filter(None, map(self._wrong, self._cases.values()))
        return [case for case in wrong if self._seen.blame[case.id] == "fault"]

    def rows(self, examples: Mapping[str, Example] = {}) -> list[OpResult]:
        """`examples` are for the failing cases, by their ids."""
        scope, touched = self._scope, self._scope.required
        required = {(op, device) for op, devices in touched.ops.items() for device in devices}
        placed = {device for _, device in required}
        required |= {(SHARED, device) for device in touched.devices - placed}
        if not touched.ops and not required and scope.native - scope.only_comments:
            required.add((SHARED, "cpu"))
        for device in self._runner.config.require_devices:
            if touched.ops or scope.changes_code:
                required |= {(op, device) for op in touched.ops or [SHARED]}
        required |= {*self._compiled}
        passed_anew = ops_passed_other_arguments(
            scope, self._seen, self._op_of_call, self._op_of_kernel
        )
        required |= {(op, device) for op in passed_anew for device in self._layout.devices(op)}
        cells = required | {*self._cases, *self._crashes}
        cells |= {(op, device) for op in touched.ops for device in self._layout.devices(op)}
        rows = {cell: self._row(*cell) for cell in cells}
        for op in touched.ops.keys() - {op for op, _ in required} - self._aliases():
            # A change that belongs to no one device has to be seen working on some device.
            if not any(cell[0] == op and row.result == "passed" for cell, row in rows.items()):
                devices = self._layout.devices(op) or {"cpu"}
                cell = (op, "cpu" if "cpu" in devices else min(devices))
                rows[cell] = replace(self._row(*cell), required=True, any_device=True)
        rows |= {cell: replace(rows[cell], required=True) for cell in required}
        for cell, cases in self._cases.items():
            if (case := self._wrong(cases)) and case.id in examples:
                rows[cell] = self._with_example(rows[cell], examples[case.id])
        interpreted, emulates = self._interpreted_cells(), self._runner.interpreter.emulates
        return with_interpreter(list(rows.values()), interpreted, scope, emulates=emulates)

    def _aliases(self) -> set[str]:
        """Return the release branch's own ops that only follow an intended change."""
        intended = (
            case for case in self._seen.cases if self._seen.blame.get(case.id) == "intended"
        )
        return {self._op_of_call(case.call) for case in intended} - set(self._source_ops)

    def _interpreted_cells(self) -> set[Cell]:
        seen = self._seen
        journals = [seen.replayed, *([seen.source.expected] if seen.source else [])]
        ids = {id for j in journals for id, end in j.ends.items() if was_interpreted(end.kernels)}
        cells = {cell for cell, cases in self._cases.items() if any(c.id in ids for c in cases)}
        return cells | {(SHARED, device) for _, device in cells}

    def _device(self, type_: str) -> str:
        """Return the device here that torch calls by this name."""
        present = self._runner.interpreter.devices
        return next((device for device in present if torch_type(device) == type_), type_)

    def _op_of_call(self, call: Call) -> str:
        name = call.name.split(".")[0]
        if op := self._layout.op_of(name):
            return op
        ending = call.module.replace(".", "/") + ".py"
        files = (path for path in self._scope.watched if path.endswith(ending))
        ops = {op for path in files for op in self._layout.role(path).ops}
        return min(ops) if len(ops) == 1 else name

    def _op_of_kernel(self, name: str) -> str:
        return self._layout.op_of(name) or name.rpartition("::")[2]

    def _crashed_cells(self) -> Iterator[tuple[Cell, str]]:
        seen = self._seen
        ops = [*self._scope.touched.ops] or [SHARED]
        for test in seen.test_results:
            end = seen.tests.ends[test.id]
            if end.outcome == "stopped" and test.outcome == "failed":
                name, _, device = "".join(end.kernels).rpartition("@")
                for op in [self._op_of_kernel(name)] if name else ops:
                    yield (op, self._device(device or "cpu")), f"{end.id} {end.detail}"
        source_died = seen.source and (seen.source.tests.died or seen.source.expected.died)
        for journal in (seen.tests, seen.replayed):
            if journal.died and not source_died:
                yield from (((op, "cpu"), str(journal.error)) for op in ops)

    def _row(self, op: str, device: str) -> OpResult:
        seen = self._seen
        cases = self._cases.get((op, device), [])
        if op == SHARED:
            cases = [c for (_, own), each in self._cases.items() if own == device for c in each]
        elif case := self._wrong(cases):
            return self._failed_row(op, device, case, len(cases))
        if crash := self._crashes.get((op, device)):
            return OpResult(op, device, "failed", crash)
        if device not in self._runner.interpreter.devices:
            return self._absent_row(op, device)
        if device not in self._runner.devices:
            return OpResult(op, device, "not-exercised", "this run was for other devices")
        if cause := seen.why_nothing_ran():
            return OpResult(op, device, "unavailable", cause)
        if gap := self._gap(op, device, cases):
            return OpResult(op, device, "not-exercised", gap, calls=len(cases))
        summary = self._summary(cases)
        if limit := self._oversized.get((op, device)):
            summary += f"; others were over {limit}"
        row = OpResult(op, device, "passed", summary, calls=len(cases), dtypes=self._dtypes(cases))
        return replace(row, against_release=all(case.origin == "target" for case in cases))

    def _dtypes(self, cases: list[ReplayCase]) -> tuple[str, ...]:
        # A single argument in another dtype does not show that the op computes in it.
        ends = (self._seen.expected(c) for c in self._with_values(cases) if not c.is_searched)
        return tuple(sorted({dtype for end in ends for dtype in end.dtypes}))

    def _failed_row(self, op: str, device: str, case: ReplayCase, calls: int) -> OpResult:
        seen = self._seen
        detail = f"{case}: {seen.replayed.ends[case.id].detail}"
        drift = seen.blame[case.id] == "drift" and (op, device) not in self._crashes
        return OpResult(op, device, "failed", detail, drift=drift, calls=calls)

    def _with_example(self, row: OpResult, example: Example) -> OpResult:
        row = replace(row, example=f"{example.code}\n# {example.detail}")
        if example.test:
            name = re.sub(r"[^A-Za-z0-9]+", "_", row.op)
            file = self._runner.logs / f"test_{name}_{row.device}_backport.py"
            file.write_text(example.test, encoding="utf-8")
            row = replace(row, test=file.name)
        return row

    def _absent_row(self, op: str, device: str) -> OpResult:
        files = self._compiled.get((op, device), {})
        absent = f"no {device} device here"
        for result in ("failed", "unavailable"):
            for found in files.values():
                if found.result == result:
                    detail = found.detail if result == "failed" else f"{absent}; {found.detail}"
                    return OpResult(op, device, found.result, detail)
        if files:
            names = ", ".join(path.rpartition("/")[2] + each.detail for path, each in files.items())
            return OpResult(op, device, "compiled", f"{absent}; compiled {names}, never run")
        return OpResult(op, device, "unavailable", absent)

    def _with_values(self, cases: Sequence[ReplayCase]) -> list[ReplayCase]:
        """Return the cases that agreed and had values to compare."""
        seen = self._seen
        return [case for case in cases if seen.agrees(case) and seen.expected(case).has_values]

    def _kernels_reached(self, cases: Sequence[ReplayCase], device: str) -> set[str]:
        ends = (self._seen.replayed.ends[case.id] for case in self._with_values(cases))
        kernels = (kernel.rpartition("@") for end in ends for kernel in end.kernels)
        return {name for name, _, where in kernels if where == torch_type(device)}

    def _gap(self, op: str, device: str, cases: list[ReplayCase]) -> str | None:
        """Say why a row without a mismatch has not passed, or return None if it has."""
        if not cases and (limit := self._oversized.get((op, device))):
            return f"its calls are over {limit}; add a test with smaller inputs"
        if not cases:
            return "no test made a call of it that could be replayed"
        if not all(map(self._seen.agrees, cases)):
            return "not every call was replayed and agreed"
        if not self._with_values(cases):
            expected = self._seen.expected(cases[0])
            if expected.unstable:
                return "the source's own results change from run to run"
            return f"its calls gave no values to compare {expected.detail}".strip()
        if doubts := [doubt for case in cases for doubt in self._seen.expected(case).doubts]:
            return f"its calls agree, but {doubts[0]}"
        files = [
            path
            for path in sorted(self._scope.native)
            if (role := self._layout.role(path)).device in (None, device, torch_type(device))
            and (op in role.ops or not role.ops)
        ]
        if files and not self._kernels_reached(cases, device):
            return "its compiled code changed, but its calls reach no kernel"
        if unreached := [text for part, text in self._seen.native.problems() if part.path in files]:
            return unreached[0][0].lower() + unreached[0][1:]
        reached = set(map(_key_of, self._kernels_reached(self._seen.cases, device)))
        for kernel in sorted({name for path in files for name in self._changed_kernels(path)}):
            if _key_of(kernel) not in reached and op in (SHARED, self._op_of_kernel(kernel)):
                return f"{kernel} changed, but no call reaches it"
        return None

    @cached_property
    def _kernels(self) -> dict[str, str]:
        return {_key_of(name): name for name in self._seen.tests.done.kernels}

    def _changed_kernels(self, path: str) -> Iterator[str]:
        """Yield the kernels that the changed functions of a file are named after."""
        lines = self._scope.changed_lines.get(path, [])
        for found in index_of(self._scope.tree).native.definitions(path):
            if found.kind == "function" and any(map(found.has_line, lines)):
                named = [word for word in self._kernels if word in key(found.own_name)]
                if named:
                    yield self._kernels[max(named, key=len)]

    def _summary(self, cases: list[ReplayCase]) -> str:
        recorded = sum(not (case.steps or case.call.is_cut_down) for case in cases)
        parts = [f"{recorded} recorded calls and {len(cases) - recorded} variations agree"]
        if dtypes := self._dtypes(cases):
            parts[0] += f", in {', '.join(dtypes)}"
        if peers := sorted({self._seen.replayed.ends[case.id].peer for case in cases} - {""}):
            parts.append(f"also compared with {' and '.join(peers)}")
        if unstable := sum(bool(self._seen.expected(case).unstable) for case in cases):
            parts.append(f"{unstable} have values that vary on the source, which were left out")
        return "; ".join(parts)


def _key_of(kernel: str) -> str:
    """A function may be both an op and a member of the extension."""
    return key(kernel.rpartition("::")[2])


def ops_passed_other_arguments(
    scope: Scope,
    seen: Observed,
    op_of_call: Callable[[Call], str],
    op_of_kernel: Callable[[str], str],
) -> set[str]:
    """Compare the release branch's calls before and after the pick.

    The CPU's kernel may have changed with the wrapper, and hide that another device's has not.
    """
    changed = [path for path in scope.changed_lines if is_python(path)]
    wrappers = [path for path in changed if scope.layout.role(path).kind == "wrapper"]
    if not changed:
        return set()
    same: set[str] = set()
    other: set[str] = set()
    for case in seen.cases:
        if case.origin != "target" or case.steps or case.call.is_kernel:
            continue
        before, after = seen.expected(case).passed, seen.replayed.ends.get(case.id)
        for kernel in {*before, *(after.passed if after else ())}:
            is_same = after and before.get(kernel) and before[kernel] == after.passed.get(kernel)
            (same if is_same else other).update([op_of_call(case.call), op_of_kernel(kernel)])
    # Where no call shows it, a change for all devices may pass anything.
    own = {op for path in wrappers for op in scope.layout.role(path).ops}
    unseen = {op for op in own - same if op in scope.required.ops and not scope.required.ops[op]}
    return (other | unseen) & scope.touched.ops.keys()
