"""A real Gitea on loopback, with nothing that would call another host."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import requests

from tests.forge import tools

PASSWORD = "only-for-this-test"
_CONFIG = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
; By default, a request that waits half a second for a background job's lock fails.
SQLITE_TIMEOUT = 120000
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


class GiteaServer:
    def __init__(self, url, token):
        self.url, self.token = url, token

    def call(self, method, path, body=None, sudo=None):
        headers = {"Authorization": f"token {self.token}"} | ({"Sudo": sudo} if sudo else {})
        reply = requests.request(method, f"{self.url}/api/v1{path}", json=body, headers=headers)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
        self.call("POST", "/admin/users", account | {"must_change_password": False})

    def token_of(self, name):
        wanted = {"name": f"test-{time.time_ns()}", "scopes": ["all"]}
        url = f"{self.url}/api/v1/users/{name}/tokens"
        return requests.post(url, json=wanted, auth=(name, PASSWORD)).json()["sha1"]


@contextmanager
def gitea_server():
    """Its administrator is `maintainer`."""
    program = tools.program("gitea")
    # A git process of the killed server may still be writing when the folder is removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, _free_port() as port:
        folder = Path(name)
        (folder / "app.ini").write_text(_CONFIG.format(port=port))
        options = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": name, "GITEA_WORK_DIR": name}}
        if os.geteuid() == 0:
            # Gitea does not run as root, and `nobody` may be unable to reach the checkout.
            nobody = pwd.getpwnam("nobody")
            program = shutil.copy(program, folder)
            for path in (folder, *folder.iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        gitea = [program, "--config", folder / "app.ini"]
        # Before the server starts, so that the two never share the database.
        subprocess.check_output([*gitea, "migrate"], **options)
        account = ["--username=maintainer", f"--password={PASSWORD}", "--email=m@example.invalid"]
        create = ["admin", "user", "create", "--admin", "--access-token", *account]
        token = subprocess.check_output([*gitea, *create], text=True, **options).split()[-1]
        with open(folder / "log", "wb") as log:
            process = subprocess.Popen([*gitea, "web"], stdout=log, stderr=log, **options)
        try:
            url = f"http://127.0.0.1:{port}"
            _wait_for(url, process, folder / "log")
            yield GiteaServer(url, token)
        finally:
            process.kill()
            process.wait()


@contextmanager
def _free_port():
    """Bound but not listening: the server can take it, and the system gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _wait_for(url, process, log):
    for _ in range(3000):
        assert process.poll() is None, log.read_text()
        try:
            return requests.get(f"{url}/api/healthz")
        except requests.ConnectionError:
            time.sleep(0.1)
    raise AssertionError(log.read_text())
