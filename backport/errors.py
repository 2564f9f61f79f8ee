"""Every expected failure: a kind (its exit code), a cause and a next step."""

import errno

FREE_SPACE = (
    "Free some space, for example with `backport clean`, or move BACKPORT_CACHE_DIR or TMPDIR. "
    "Then run the command again."
)


class BackportError(Exception):
    """git, the forge or the environment failed."""

    exit_code = 4

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.next_step = next_step


class UsageError(BackportError):
    """The command line or the config is wrong."""

    exit_code = 2


class GitError(BackportError):
    """A git command failed."""


class ForgeError(BackportError):
    """The forge refused a request, or could not be reached."""


class UnresolvedError(BackportError):
    """A person has not finished resolving a conflict."""

    exit_code = 3


def as_backport_error(error: BackportError | OSError) -> BackportError:
    """Give an `OSError` a cause and a next step."""
    if isinstance(error, BackportError):
        return error
    cause = ": ".join(map(str, filter(None, (error.filename, error.strerror)))) or str(error)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    next_step = FREE_SPACE if is_full else "Fix this error and run the command again."
    return BackportError(f"{cause}.", next_step)
