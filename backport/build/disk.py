"""Detects a full disk, so that it is never reported as a fault of the code."""

import shutil
import tempfile
from pathlib import Path

from backport.errors import FREE_SPACE, BackportError

_LEAST_FREE_BYTES = 16 * 2**20
_FULL_DISK_ERRORS = ("No space left on device", "Disk quota exceeded")
_LONGEST = 200


def require_space(folder: Path, output: str = "") -> None:
    """Raise if a disk is full, or if a failed step's `output` says so: it may have freed space."""
    for place in (folder, Path(tempfile.gettempdir())):
        if shutil.disk_usage(place).free < _LEAST_FREE_BYTES:
            raise BackportError(f"The disk that holds {place} is full.", FREE_SPACE)
    for line in output.splitlines():
        if any(error in line for error in _FULL_DISK_ERRORS):
            raise BackportError(f"A disk filled up: {line.strip()[-_LONGEST:]}.", FREE_SPACE)
