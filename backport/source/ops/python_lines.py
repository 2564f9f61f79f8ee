"""Finds the lines of a Python file that only some devices run."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

from backport.source.ops.lines import NONE, LineFacts
from backport.source.ops.names import ACCELERATOR, devices_in, opposite
from backport.source.ops.symbols import IDENTIFIER

Devices = frozenset[str]
DevicesOfBranches = tuple[Devices, Devices]
"""Whose own code runs when a test holds, and when it does not."""

_BACKEND_CALL = re.compile(r"\b(torch_\w+)\.[\w.]+\(")
_COMMENT = re.compile(r"(^|\s)#.*")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
# torch calls these, so their uses in the file do not show who reaches them.
_ENTRY_POINT = re.compile(r"__|(forward|backward|symbolic|apply)$")


def read_python(content: bytes) -> LineFacts:
    text = content.decode("utf-8-sig", errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(content)
        reader = _Reader(text)
        reader.note_scopes(module.body, ())
        if reader.named or "triton" in text:
            reader.block(module.body, NONE, {})
            reader.follow_helpers(module)
    except (SyntaxError, ValueError, RecursionError):
        # Without structure, any line may belong to any device that the file names.
        return LineFacts(mentions=dict.fromkeys(range(1, text.count("\n") + 2), devices_in(text)))
    return reader.lines


class _Reader:
    def __init__(self, text: str) -> None:
        self.source = text.split("\n")
        self.lines = LineFacts()
        self.named = {
            number: named
            for number, line in enumerate(self.source, 1)
            if devices_in(line) and (named := devices_in(_COMMENT.sub("", line)))
        }
        self.helpers: list[tuple[str, range]] = []
        self.prose: set[int] = set()

    def note_scopes(self, body: Sequence[ast.stmt], outer: tuple[str, ...]) -> None:
        for node in body:
            span = _span(node)
            scopes = ("\n".join(self.source[span.start - 1 : span.stop - 1]), *outer)
            if _is_listing(node):
                self.lines.listings.update(span)
                continue
            if isinstance(node, _Function | ast.ClassDef):
                scopes = (node.name, *scopes)
            self.lines.scopes.update(dict.fromkeys(span, scopes))

    def block(
        self, body: Sequence[ast.stmt], guard: Devices, flags: dict[str, DevicesOfBranches]
    ) -> None:
        """`flags` holds variables such as `fast = x.is_cuda`, which a later `if` may test."""
        for node in body:
            if guard:
                self._mark(self.lines.guards, _span(node), guard)
            if past := self._statement(node, guard, flags):
                guard = _narrow(guard, past)

    def _statement(
        self, node: ast.stmt, guard: Devices, flags: dict[str, DevicesOfBranches]
    ) -> Devices:
        """Mark one statement, and return the devices that alone get past it."""
        if isinstance(node, ast.If | ast.While):
            return self._branch(node, guard, flags)
        if isinstance(node, _Function | ast.ClassDef):
            if not _ENTRY_POINT.match(node.name):
                self.helpers.append((node.name, _span(node)))
            guard = _narrow(guard, _declared_devices(node) | self._called_backends(node))
            self._mark(self.lines.guards, _span(node), guard)
            inner = dict(flags)
            self.block(node.body, guard, inner)
            # `ctx.fast` and `self.fast` are tested in other methods.
            flags.update((name, sides) for name, sides in inner.items() if "." in name)
        elif isinstance(node, ast.Match):
            self._match(node, guard, flags)
        elif blocks := list(_blocks(node)):
            header = range(node.lineno, max(blocks[0][0].lineno, node.lineno + 1))
            self._mark(self.lines.mentions, header, named := self._named(header))
            for body in blocks:
                self.block(body, _narrow(guard, named), flags)
        else:
            return self._simple(node, flags)
        return NONE

    def _called_backends(self, node: _Function | ast.ClassDef) -> Devices:
        """A function that calls `torch_npu.f()`, and has no branch, runs only on that device."""
        if any(isinstance(inner, ast.If | ast.Try | _Function) for inner in node.body):
            return NONE
        lines = (self.source[number - 1] for number in _span(node) if number in self.named)
        return devices_in(" ".join(_BACKEND_CALL.findall("\n".join(lines))))

    def _branch(
        self, node: ast.If | ast.While, guard: Devices, flags: dict[str, DevicesOfBranches]
    ) -> Devices:
        is_relevant = self._may_test_device(_span(node.test), flags)
        holds, fails = _branches(node.test, flags) if is_relevant else (NONE, NONE)
        self._mark(self.lines.mentions, _span(node.test), holds | fails)
        self.block(node.body, _narrow(guard, holds), flags)
        self.block(node.orelse, _narrow(guard, fails), flags)
        if _leaves(node.body):
            return fails
        return holds if _leaves(node.orelse) else NONE

    def _match(self, node: ast.Match, guard: Devices, flags: dict[str, DevicesOfBranches]) -> None:
        rest = NONE
        for case in node.cases:
            named = devices_in(ast.unparse(case.pattern))
            self._mark(self.lines.mentions, range(case.pattern.lineno, case.body[0].lineno), named)
            self.block(case.body, _narrow(guard, named or rest), flags)
            rest |= opposite(named)

    def _simple(self, node: ast.stmt, flags: dict[str, DevicesOfBranches]) -> Devices:
        span = _span(node)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            self.prose.update(span)
            return NONE
        if _is_listing(node):
            self.lines.listings.update(span)
            return NONE
        if not self._may_test_device(span, flags):
            return NONE
        tests = (inner.test for inner in ast.walk(node) if isinstance(inner, ast.IfExp))
        sides = (side for test in tests for side in _branches(test, flags))
        self._mark(self.lines.mentions, span, self._named(span).union(*sides))
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            branches = _branches(node.value, flags)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if any(branches):
                    flags[ast.unparse(target)] = branches
        return _branches(node.test, flags)[0] if isinstance(node, ast.Assert) else NONE

    def _may_test_device(self, span: range, flags: dict[str, DevicesOfBranches]) -> bool:
        text = "".join(self.source[span.start - 1 : span.stop - 1]) if flags else ""
        return bool(self._named(span)) or any(flag in text for flag in flags)

    def _named(self, span: range) -> Devices:
        return NONE.union(*(self.named[number] for number in span if number in self.named))

    def follow_helpers(self, module: ast.Module) -> None:
        """A function or constant that only a device's lines use is that device's code too."""
        helpers = self.helpers
        for node in module.body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                helpers += [(t.id, _span(node)) for t in targets if isinstance(t, ast.Name)]
        names = {name for name, _ in helpers}
        uses: dict[str, list[int]] = defaultdict(list)
        for number, text in enumerate(self.source, 1):
            if number not in self.prose and number not in self.lines.listings:
                for name in names.intersection(IDENTIFIER.findall(text.partition("# ")[0])):
                    uses[name].append(number)
        while True:
            unsettled = []
            for name, span in helpers:
                users = [self.lines.devices(line) for line in uses[name] if line not in span]
                if not users or not all(users):
                    unsettled.append((name, span))
                    continue
                for line in span:
                    self.lines.guards[line] = self.lines.guards.get(line, NONE).union(*users)
            if len(unsettled) == len(helpers):
                return
            helpers = unsettled

    @staticmethod
    def _mark(table: dict[int, Devices], span: range, devices: Devices) -> None:
        if devices:
            table.update(dict.fromkeys(span, devices))


def _branches(test: ast.expr, flags: dict[str, DevicesOfBranches]) -> DevicesOfBranches:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _branches(test.operand, flags)[::-1]
    if isinstance(test, ast.BoolOp):
        holds, fails = zip(*(_branches(value, flags) for value in test.values), strict=True)
        return NONE.union(*holds), NONE.union(*fails)
    text = ast.unparse(test)
    if text in flags:
        return flags[text]
    named = devices_in(text)
    if isinstance(test, ast.Compare):
        for operand in test.comparators:
            named |= flags.get(ast.unparse(operand), (NONE, NONE))[0]
        is_none = text.endswith((" is None", " is not None"))
        if isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.IsNot) != is_none:
            return opposite(named), named
    return named, opposite(named)


def _narrow(outer: Devices, inner: Devices) -> Devices:
    """The guard inside two tests. Naming too many devices is safe; too few is not."""
    both = outer | inner
    return both - {ACCELERATOR} if both - {ACCELERATOR, "cpu"} else both


def _declared_devices(node: _Function | ast.ClassDef) -> Devices:
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    named = devices_in(f"{node.name} {decorators}")
    return named or (frozenset({ACCELERATOR}) if "triton." in decorators else NONE)


def _blocks(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    for name in ("body", "orelse", "finalbody"):
        if body := getattr(node, name, None):
            yield body
    for handler in getattr(node, "handlers", ()):
        yield handler.body


def _leaves(body: Sequence[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)


def _is_listing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign | ast.AugAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        return isinstance(target, ast.Name) and target.id == "__all__"
    return isinstance(node, ast.Import | ast.ImportFrom)


def _span(node: ast.stmt | ast.expr) -> range:
    decorators = getattr(node, "decorator_list", None)
    return range(
        decorators[0].lineno if decorators else node.lineno, (node.end_lineno or node.lineno) + 1
    )
