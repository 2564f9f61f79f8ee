"""The checks and the comparison of a tree are kept in the cache."""

import shutil

from backport import cache

HELPER = "def half(x):\n    return x / {}\n"
USER = "from lib.helper import half\n\n\ndef op(x):\n    return half(x) + {}\n"


def test_a_rerun_gives_the_same_findings_and_differences_and_searches_nothing(me):
    me.git("switch", "-q", "master")
    files = {"lib/__init__.py": "", "lib/helper.py": HELPER.format(2), "lib/op.py": USER.format(1)}
    me.commit("Add an op", files)
    me.git("branch", "-f", "2.x")
    me.commit("Change the helper", {"lib/helper.py": HELPER.format(3)})
    sha = me.commit(
        "Change the op", {"lib/op.py": USER.format(2) + HELPER.format(4).replace("half", "op")}
    )
    me.git("push", "-qf", "origin", "master", "2.x")

    def dry_run():
        run = me.run("--verbose", "pick", sha, "-b", "2.x", "--dry-run", "--json")
        kept = {key: run.target[key] for key in ("findings", "differences", "status", "reasons")}
        return kept, "lib/helper.py" in run.err

    first, read_history = dry_run()
    assert first["findings"] and first["differences"] and read_history
    assert dry_run() == (first, False)
    shutil.rmtree(cache.root())
    assert dry_run() == (first, True)
