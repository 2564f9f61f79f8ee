from pathlib import Path

from backport.demo.story import write_history
from benchmarks.faults.__main__ import catalogue

ROOT = Path(__file__).parent.parent


def test_the_demo_finds_the_kernels_of_a_checkout(home, tmp_path):
    """tests/install runs the whole demo, from a wheel, where the kernels lie elsewhere."""
    clone, picks = write_history(tmp_path / "demo")
    copied = {path.stem for path in clone.glob("backport_ops/kernels/cpu/*.cpp")}
    assert (copied, [each.expected for each in picks]) == (
        {"focal_loss", "nms"},
        ["ready", "failed", "failed"],
    )


def test_every_edit_of_the_fault_benchmark_still_applies():
    names = [device + kind for device in ("", "npu-", "cuda-") for kind in ("faulty", "correct")]
    for backport in (each for name in names for each in catalogue(name)):
        for path, old, _ in backport.edits:
            file = ROOT / path if path.startswith("kernels/") else ROOT / "ops" / path
            assert old in file.read_text(), file
