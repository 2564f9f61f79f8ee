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


@contextmanager
def gitea_server():
    """Its administrator is `maintainer`."""
    program = tools.program("gitea")
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        folder = Path(name)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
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
        with open(folder / "log", "wb") as log:
            process = subprocess.Popen([*gitea, "web"], stdout=log, stderr=log, **options)
        try:
            url = f"http://127.0.0.1:{port}"
            _wait_for(url, process, folder / "log")
            account = [
                "--username=maintainer",
                f"--password={PASSWORD}",
                "--email=m@example.invalid",
            ]
            create = ["admin", "user", "create", "--admin", "--access-token", *account]
            said = subprocess.check_output([*gitea, *create], text=True, **options)
            yield GiteaServer(url, said.split()[-1])
        finally:
            process.kill()
            process.wait()


def _wait_for(url, process, log):
    for _ in range(600):
        assert process.poll() is None, log.read_text()
        try:
            return requests.get(f"{url}/api/healthz")
        except requests.ConnectionError:
            time.sleep(0.1)
    raise AssertionError(log.read_text())
