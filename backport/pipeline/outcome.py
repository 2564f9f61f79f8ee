"""How a command's errors and its report folder end up in its report."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from backport.errors import BackportError, explained
from backport.git import Repo
from backport.model import Report, Target
from backport.report.verdict import decide
from backport.secrets import redact


@contextmanager
def recording_errors(target: Target) -> Iterator[None]:
    """Put an error in the target's report. One while publishing leaves the verdict as it is."""
    try:
        yield
    except (BackportError, OSError) as raised:
        _record(target, explained(raised))


def _record(target: Target, error: BackportError) -> None:
    target.error = redact(f"{error.cause} {error.next_step}".strip())
    target.error_code = error.exit_code
    if target.status == "failed":
        decide(target)


def prepare(report_dir: str | Path | None, inputs: Iterable[str | Path] = ()) -> None:
    """Find a bad folder before the work, and let no earlier report speak for a run that dies.

    A report that is one of the command's `inputs` has to stay.
    """
    if report_dir and Path(report_dir).resolve() not in [Path(each).resolve() for each in inputs]:
        from backport.report import folder

        Path(report_dir).mkdir(parents=True, exist_ok=True)
        Path(report_dir, folder.REPORT).unlink(missing_ok=True)


def conclude(repo: Repo, targets: list[Target], report_dir: str | Path | None) -> Report:
    """If the folder cannot be written, the report still tells of a pull request that was opened."""
    report = Report(targets=targets)
    if report_dir:
        from backport.report import folder

        try:
            folder.write(repo, report, Path(report_dir))
        except (BackportError, OSError) as raised:
            error = explained(raised)
            cause = f"The report was not written to {report_dir}: {error.cause}"
            for target in targets:
                if not target.error:
                    _record(target, BackportError(cause, error.next_step))
    return report
