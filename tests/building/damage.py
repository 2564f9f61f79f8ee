"""Ways in which a file of the cache goes bad."""

import os


def _rewrite(change):
    def harm(path):
        """Times are kept, as when the disk and not a program is at fault."""
        before = path.stat()
        path.write_bytes(change(path.read_bytes()))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    return harm


HARMS = {
    "missing": os.unlink,
    "emptied": _rewrite(lambda content: b""),
    "truncated": _rewrite(lambda content: content[: len(content) // 2]),
    "garbage": _rewrite(lambda content: b"\xfe" * len(content)),
    "zeroed": _rewrite(lambda content: bytes(len(content))),
}
