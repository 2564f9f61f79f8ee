"""torch calls ROCm cuda, but a result on one is no result on the other."""

from types import SimpleNamespace

import pytest

from backport.config import Config
from backport.model import Build
from backport.parity.journal import Journal
from backport.parity.observed import Observed
from backport.parity.probe.protocol import Call, EndEvent, ReplayCase, Signature
from backport.parity.recording import Recording
from backport.parity.rows import OpTable
from backport.parity.scope import Scope

KERNEL = "#ifdef USE_ROCM\nint wave = {};\n#else\nint wave = {};\n#endif\n"


def rows_on(machine, library, new):
    """The table of a machine on which one call of the kernel agreed."""
    old = library.commit("Add", {"csrc/cuda/twice.cu": KERNEL.format(64, 32)})
    new = library.commit("Change", {"csrc/cuda/twice.cu": KERNEL.format(*new)})
    call = Call(
        "1", "op", "", "twice", "cuda", "test_it", 0, 1, Signature(), Signature(), False, [], ""
    )
    expected = EndEvent("1", "accepted", has_values=True, kernels=["twice@cuda"])
    seen = Observed(
        source=Recording(Build("source", new, "built"), expected=Journal({"1": expected})),
        cases=[ReplayCase(id="1", call=call, origin="source", device="cuda", limit=1, group="1")],
        replayed=Journal({"1": EndEvent("1", "agrees", kernels=["twice@cuda"])}),
    )
    interpreter = SimpleNamespace(devices={machine: ""}, emulates=False)
    runner = SimpleNamespace(devices=[machine], interpreter=interpreter, config=Config().parity)
    with library.open() as repo:
        rows = OpTable(Scope.of(repo, [(old, new)], new, Config()), runner, seen).rows()
    return {row.device: row.result for row in rows if row.required or row.result == "passed"}


@pytest.mark.parametrize(
    ("machine", "new", "rows"),
    [
        ("cuda", (64, 16), {"cuda": "passed"}),
        ("cuda", (128, 32), {"cuda": "passed", "rocm": "unavailable"}),
        ("rocm", (64, 16), {"cuda": "unavailable", "rocm": "passed"}),
    ],
)
def test_each_is_required_for_its_own_code_and_passes_only_on_its_own_machine(
    library, machine, new, rows
):
    assert rows_on(machine, library, new) == rows
