"""Tells a full disk from a fault of the code, so that it never becomes a verdict."""

import shutil
import tempfile
from pathlib import Path

from backport.errors import BackportError

_LEAST_FREE_BYTES = 16 * 2**20
_SYMPTOMS = ("No space left on device", "Disk quota exceeded")


def require_space(folder: Path, doing: str, complaint: str = "") -> None:
    """`complaint` is what a failed step said: a compiler frees its files before we can look."""
    places = (folder, Path(tempfile.gettempdir()))
    full = [place for place in places if shutil.disk_usage(place).free < _LEAST_FREE_BYTES]
    if full or any(symptom in complaint for symptom in _SYMPTOMS):
        raise no_space(f"The disk {f'of {full[0]} ' if full else ''}filled up while {doing}")


def no_space(cause: str) -> BackportError:
    return BackportError(
        f"{cause}, so there is no result.",
        "Free some space, as with `backport clean`, or move BACKPORT_CACHE_DIR or TMPDIR. "
        "Then run the same command again.",
    )
