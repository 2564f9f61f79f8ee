import shutil

from backport import cache
from backport.git.worktree import Worktree
from backport.progress import SILENT
from tests.pick.maintainer import resolve


def cached_build(project, name):
    with project.open() as repo, cache.entry("builds", name, name, SILENT) as folder:
        Worktree(repo, folder / "tree").check_out(repo.resolve("master"))
        (folder / "tree" / "built.so").write_bytes(bytes(2**20))
    return folder


def test_clean_empties_the_cache_and_spares_a_paused_pick(me):
    paused = me.pause(me.conflicting_change())
    resolve(paused / "notes.txt")
    listed = me.git("worktree", "list")
    gone = me.clone("second")
    folders = cached_build(me, "ours"), cached_build(gone, "of a clone that is gone")
    shutil.rmtree(gone.root)
    assert me.git("worktree", "list") != listed

    run = me.run("clean")
    assert (run.code, run.out.startswith("Freed 2 MiB")) == (0, True)
    assert not any(folder.exists() for folder in folders)
    assert me.git("worktree", "list") == listed
    assert me.resume().code == 0 and "resolved" in me.read(*me.pushed().values(), "notes.txt")
