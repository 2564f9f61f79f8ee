"""Tells a full disk from a fault of the code, so that it never becomes a verdict."""

import shutil
import tempfile
from pathlib import Path

from backport.errors import FREE_SPACE, BackportError

_LEAST_FREE_BYTES = 16 * 2**20
_SYMPTOMS = ("No space left on device", "Disk quota exceeded")
_LONGEST = 200


def require_space(folder: Path, complaint: str = "") -> None:
    """`complaint` is what a failed step said: a compiler frees its files before we can look."""
    for place in (folder, Path(tempfile.gettempdir())):
        if shutil.disk_usage(place).free < _LEAST_FREE_BYTES:
            raise BackportError(f"The disk that holds {place} is full.", FREE_SPACE)
    for line in complaint.splitlines():
        if any(symptom in line for symptom in _SYMPTOMS):
            raise BackportError(f"A disk filled up: {line.strip()[-_LONGEST:]}.", FREE_SPACE)
