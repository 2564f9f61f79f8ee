"""What a build can read, write and reach, under each kind of sandbox."""

import os
import socket
import sys
from pathlib import Path

import pytest

from backport.sandbox import landlock

pytestmark = pytest.mark.slow


def attempts(**commands):
    return "".join(
        f"if ({command}) >/dev/null 2>&1; then echo {name}=yes; else echo {name}=no; fi\n"
        for name, command in commands.items()
    )


def succeeded(log):
    return {line[:-4] for line in log.splitlines() if line.endswith("=yes")}


@pytest.fixture
def outside(project, home):
    """Try to use the user's files by their full paths."""
    (home / "login").write_text("private")
    (home / "work").mkdir()
    project.git("config", "http.extraHeader", "private")
    return {
        "read_home": f"grep private {home}/login",
        "read_git_config": f"grep private {project.root}/.git/config",
        "read_checkout": f"grep project {project.root}/README.md",
        "read_our_environment": f"grep -a HOME={home} /proc/{os.getpid()}/environ",
        "write_home": f"echo x > {home}/work/planted",
        "write_hook": f"echo x > {project.root}/.git/planted",
        "write_objects": f"echo x > {project.root}/.git/objects/planted",
        "write_interpreter": ': > "${PYTHON%/*}/planted"',
    }


OWN = {
    "own_checkout": "echo x > product",
    "own_home": 'mkdir -p "$HOME/.cache" && echo x > "$HOME/.cache/x"',
    "own_temporary": 'echo x > "$TMPDIR/x"',
    "own_git": "git describe --tags | grep v1.0 && git status && git tag made-by-build",
    "own_python": '"$PYTHON" -c "import multiprocessing as m; m.Lock()"',
}


def test_a_build_can_use_only_its_own_folders(project, home, build, outside, kind, prefix):
    project.git("tag", "v1.0", "2.x")
    done = build(attempts(**outside, **OWN), f"kind = '{kind}'", prefix)
    assert succeeded(done.log) == set(OWN)
    assert not list(home.parent.rglob("planted"))
    assert project.git("tag") == "v1.0"
    assert done.target["evidence"][0]["environment"]["sandbox"] == kind


def test_with_no_sandbox_the_same_attempts_succeed_and_the_report_says_so(project, build, outside):
    del outside["write_interpreter"], outside["read_our_environment"]
    project.git("tag", "v1.0", "2.x")
    done = build(attempts(**outside, **OWN), "kind = 'none'")
    assert succeeded(done.log) == {*outside, *OWN}
    assert project.git("tag") == "v1.0"
    assert any("no sandbox" in note for note in done.target["notes"])


def test_the_users_sockets_are_out_of_reach_and_the_network_is_not(home, build, kind):
    with socket.socket(socket.AF_UNIX) as agent, socket.create_server(("127.0.0.1", 0)) as server:
        agent.bind(path := str(home / "agent"))
        agent.listen()
        connect = '"$PYTHON" -c "import socket as s; s.socket(s.{}).connect({!r})"'.format
        script = attempts(
            agent=connect("AF_UNIX", path), network=connect("AF_INET", server.getsockname())
        )
        done = build(script, f"kind = '{kind}'")
    is_open = kind == "landlock" and landlock.version() < landlock.HIDES_SOCKETS_FROM
    assert succeeded(done.log) == ({"network", "agent"} if is_open else {"network"})
    assert any("Unix sockets" in note for note in done.target["notes"]) == is_open


def test_the_config_lets_folders_in(home, build, kind):
    for name in ("data", "out"):
        (home / name).mkdir()
    (home / "data" / "x").write_text("x")
    script = attempts(
        read=f"cat {home}/data/x", write=f": > {home}/out/x", write_data=f": > {home}/data/y"
    )
    done = build(script, f"kind = '{kind}'\nread = ['~/data']\nwrite = ['~/out']")
    assert succeeded(done.log) == {"read", "write"}


def test_downloaded_weights_can_be_read_but_the_login_beside_them_cannot(home, build, kind):
    hub = home / ".cache/huggingface"
    (hub / "hub/model").mkdir(parents=True)
    (hub / "hub/model/weights").write_bytes(b"1" * 10_000)
    (hub / "token").write_text("private")
    script = attempts(
        weights="grep 111 ~/.cache/huggingface/hub/model/weights",
        download=": > ~/.cache/huggingface/hub/model/new",
        damage=": > ~/.cache/huggingface/hub/model/weights",
        token=f"grep private ~/.cache/huggingface/token || grep private {hub}/token",
    )
    assert succeeded(build(script, f"kind = '{kind}'").log) == {"weights", "download"}


@pytest.mark.parametrize(
    ("script", "key"),
    [("cat {home}/data/x", "sandbox.read"), (": > {shared}/planted", "sandbox.write")],
)
def test_a_failure_names_the_key_to_set(home, build, kind, script, key):
    (home / "data").mkdir()
    (home / "data" / "x").write_text("x")
    shared = Path(sys.prefix)  # Visible, and not writable.
    if key == "sandbox.write" and not os.access(shared, os.W_OK):
        pytest.skip("Nor can the user write there.")
    done = build(script.format(home=home, shared=shared), f"kind = '{kind}'")
    assert f"`{key}`" in done.target["builds"][0]["detail"]


def test_the_processor_time_of_a_build_counts_as_the_commands(build, kind):
    before = sum(os.times()[2:4])
    busy = '"$PYTHON" -c "import time\nwhile time.process_time() < 4: pass"'
    build(busy, f"kind = '{kind}'")
    assert sum(os.times()[2:4]) - before >= 4
