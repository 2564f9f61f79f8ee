"""`python -m backport_ops.build [cpu] [cuda] [npu]`"""

import argparse
import sys
from functools import partial

from ..devices import BACKENDS, available_backends
from . import BuildError, build


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m backport_ops.build", description="Build the kernels of backport_ops."
    )
    parser.add_argument(
        "backends",
        nargs="*",
        metavar="BACKEND",
        help=f"{', '.join(BACKENDS)}; by default, those that can run on this machine",
    )
    backends = parser.parse_args().backends or available_backends()
    if unknown := [name for name in backends if name not in BACKENDS]:
        parser.error(f"there is no backend '{unknown[0]}'; choose from {', '.join(BACKENDS)}")
    try:
        for backend in backends:
            library = build(backend, partial(print, file=sys.stderr))
            note = (
                "" if backend in available_backends() else " (compiled only: no such device here)"
            )
            print(f"{backend}: {library}{note}")
    except BuildError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
