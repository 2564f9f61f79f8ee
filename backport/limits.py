"""The sizes above which a pick does less or is refused. docs/commands.md states them."""

from backport.errors import UsageError

MIB = 2**20
LARGEST_PARSED = 1 * MIB
"""Conflict rules and parsers read no larger file."""
LARGEST_DIFFED = 16 * MIB
"""A larger file counts as one hunk, as a binary file does."""
LARGEST_FILE = 256 * MIB
LONGEST_SERIES = 1000
BINARY_SUFFIXES = (
    *(".so", ".pyd", ".dylib", ".a", ".whl", ".zip", ".gz", ".tgz", ".xz", ".tar"),
    *(".png", ".jpg", ".jpeg", ".gif", ".mp4", ".pdf"),
    *(".pt", ".pth", ".npy", ".npz", ".onnx", ".safetensors", ".pkl", ".bin"),
)
"""A search of all files skips these. They are often large, and a partial clone may lack them."""


def refuse_large_file(path: str, size: int) -> None:
    if size > LARGEST_FILE:
        raise UsageError(
            f"{path} is over the limit of {LARGEST_FILE // MIB} MiB for one file.",
            "Backport that commit with `git cherry-pick -x`.",
        )


def refuse_long_series(commits: int) -> None:
    if commits > LONGEST_SERIES:
        raise UsageError(
            f"That is {commits:,} commits, and the limit for one backport is {LONGEST_SERIES:,}.",
            "Check the range, or split it into several.",
        )
