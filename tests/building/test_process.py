import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from backport import cache, process, secrets
from backport.progress import SILENT


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_signal_is_named(tmp_path):
    ended = process.run(["sh", "-c", "kill -SEGV $$"], cwd=tmp_path, env={}, log=tmp_path / "log")
    assert str(ended) == "crashed with SIGSEGV"


def test_children_end_even_when_we_are_killed(tmp_path):
    daemon = (
        "import os, time; os.fork() or os.setsid(); print(os.getpid(), flush=True); time.sleep(99)"
    )
    script = (
        "import sys; from pathlib import Path; from backport import process\n"
        f"process.run([sys.executable, '-c', {daemon!r}], cwd=Path(), env={{}}, log=Path('log'))"
    )
    log = tmp_path / "log"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as tool:
        wait_until(lambda: log.exists() and log.read_text().count("\n") == 3)
        pids = [int(line) for line in log.read_text().splitlines()[1:]]
        assert not any(map(is_gone, pids))
        tool.kill()
    assert tool.returncode == -signal.SIGKILL
    wait_until(lambda: all(map(is_gone, pids)))


OTHER_TOKENS = """GITLAB_TOKEN CI_JOB_TOKEN GH_PAT GH_AUTH RELEASE_GITHUB_TOKEN GITEE_ACCESS_TOKEN
CI_REGISTRY_PASSWORD SYSTEM_ACCESSTOKEN BUILDKITE_AGENT_ACCESS_TOKEN CIRCLE_OIDC_TOKEN_V2
BITBUCKET_APP_PASSWORD ACTIONS_ID_TOKEN_REQUEST_TOKEN"""


def test_no_form_of_a_token_is_passed_on(monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "t0ps3cret-value")
    monkeypatch.setenv("INDEX", "https://me:t0ps3cret-value@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "AUTHORIZATION: basic dDBwczNjcmV0")
    monkeypatch.setenv("WITH_OPS", "1")
    names = {*secrets.environment_without_tokens()}
    assert names & {"GH_ENTERPRISE_TOKEN", "INDEX", "GIT_CONFIG_VALUE_0", "WITH_OPS"} == {
        "WITH_OPS"
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "a-made-up-value") for name in OTHER_TOKENS.split()),
        ("DEPLOY", "ghp_" + "a" * 36),
        ("ANYTHING", "glpat-" + "a" * 20),
    ],
)
def test_the_tokens_of_other_forges_and_ci_systems_are_hidden_too(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name not in secrets.environment_without_tokens()
    assert secrets.redact(f"It is {value}.") == "It is ***."


@pytest.mark.parametrize("name", ["HF_TOKEN", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "CI"])
def test_what_a_build_may_need_is_kept(monkeypatch, name):
    monkeypatch.setenv(name, "a-made-up-value")
    assert name in secrets.environment_without_tokens()


def test_the_cache_drops_what_was_used_longest_ago(home):
    for age, name in enumerate(["new", "middle", "old"]):
        with cache.entry("evidence", name, name, SILENT) as folder:
            (folder / "data").write_bytes(bytes(100))
            os.utime(folder, (1000 - age, 1000 - age))
    assert cache.trim(250) == 100
    assert sorted(path.name for path in cache.root().glob("evidence/*")) == ["middle", "new"]
