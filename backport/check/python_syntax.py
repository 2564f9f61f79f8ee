"""Python that does not compile."""

import re
import sys
import warnings
from collections.abc import Iterator

from backport.check.problem import File, Problem, not_checked
from backport.source import python

# Lines that only a later Python accepts, with the first version that does.
_NEWER = (
    ((3, 11), rb"^except\s*\*|\w\[(.*,\s*)?\*\w|\*\w+\s*:\s*\*\w"),
    ((3, 12), rb"^type\s+\w+\s*[=\[]|^(async\s+)?(def|class)\s+\w+\s*\["),
    ((3, 12), rb"""(?i)\b(?:r?f|fr)(["']).*\{([^{}]*(\1|\\).*\}|[^{}"']*$)"""),
    ((3, 13), rb"^(async\s+)?(type|def|class)\s+\w+\s*\[[^\]]*="),
    ((3, 14), rb"""(?i)(?<![\w"'\\])(?:r?t|tr)["']|^except\*?\s+[\w.]+(\s*,\s*[\w.]+)+\s*:"""),
    ((3, 15), rb"^lazy\s+(import|from)\s|[\[({]\s*\*.*\sfor\s"),
)
_TYPE_PARAMETERS = re.compile(
    rb"(\b(?:def|class|type) +\w+)\[(?:[^][]|\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\])*\]"
)
_TYPE_ALIAS = re.compile(rb"(?m)^( *)type +(?=\w+ *=)")
_LONGEST_LINE = 1000


def problems(file: File) -> Iterator[Problem]:
    module = python.parse(file.content)
    error = module.error or (None if file.path.endswith(".pyi") else _compile_error(module))
    if error is None:
        if module.syntax is None:
            yield not_checked(file, "it is nested too deeply to parse")
        return
    if file.path.endswith(".pyi") and python.parse(_without_type_parameters(file.content)).syntax:
        return  # A stub never runs, so it may use the syntax of any Python.
    line = file.text_at(error.lineno)
    if any(sys.version_info < v and re.search(form, line[:_LONGEST_LINE]) for v, form in _NEWER):
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        reason = f"it may need a newer Python than the {running} that runs backport ({error.msg})"
        yield not_checked(file, reason, error.lineno)
    elif module.error and python.parse(file.old_content).error:
        yield not_checked(file, f"it did not parse before either ({error.msg})", error.lineno)
    else:
        message = f"Not valid Python: {error.msg}."
        yield Problem("syntax", "error", error.lineno, message, line)


def _without_type_parameters(content: bytes) -> bytes:
    """Rewrite `def f[T]`, `class C[T]` and `type X[T] =` of Python 3.12 in older syntax."""
    return _TYPE_ALIAS.sub(rb"\1", _TYPE_PARAMETERS.sub(rb"\1", content))


def _compile_error(module: python.Module) -> SyntaxError | None:
    """Return an error that only the compiler finds, such as `return` outside a function."""
    if module.syntax is None:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(module.syntax, "<backport>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except RecursionError:
        pass
    return None
