"""Which of the user's environment variables the project's code gets.

A secret can have any name, so a variable stays out unless there is a reason to think it harmless.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping

from backport import secrets
from backport.git.commands import CHECKOUT_VARIABLES

_OF_TOOLS = re.compile(
    r"(\w+_)?PATH|PYTHON\w*|PYTEST_\w+|PYENV_\w+|VIRTUAL_ENV|_?CONDA_\w+|SETUPTOOLS_\w+|RUST\w+"
    r"|(PIP|UV)_\w*(INDEX|INDEX_URL|FIND_LINKS|TRUSTED_HOST|CONSTRAINT)|PIP_CERT|HF_ENDPOINT"
    r"|CC|CXX|CPP|FC|AR|AS|LD|NM|RANLIB|STRIP|LD\w*SHARED|\w*FLAGS|CPATH|(LD|GLIBC|GCC|NIX)_\w+"
    r"|(CMAKE|CCACHE|SKBUILD|OMP|KMP|GOMP|MKL|OPENBLAS|MALLOC|[A-Z]SAN|UBSAN)_?\w*"
    r"|(CUDA|CUDNN|CUBLAS|NVCC|NVIDIA|NCCL|TORCH|PYTORCH|ATEN|TRITON|ROCM|ROCR|HIP|HSA)\w*"
    r"|(ASCEND|ACL|HCCL|ATB|NPU|NEUWARE|MLU|MUSA|ONEAPI|SYCL|ZE)_\w+|TOOLCHAIN_HOME"
    r"|BACKPORT_TORCH_NPU|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|LOGNAME|SOURCE_DATE_EPOCH"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_\w+|\w+_CA_BUNDLE|GIT_SSL_CAINFO"
)
"""The settings of compilers, Python, torch, devices and the network."""

PLACES_OF_LOGINS = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"),
    *("GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "GNUPGHOME", "NETRC", "KUBECONFIG", "DOCKER_CONFIG"),
    *("AWS_CONFIG_FILE", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "PIP_CONFIG_FILE", "CONDARC"),
    *("CARGO_HOME", "HF_HOME", "RUNNER_TEMP"),
)
"""These move logins out of the home folder. They stay out, and what they name is hidden."""

_OF_THE_SESSION = (*CHECKOUT_VARIABLES, "GIT_OBJECT_DIRECTORY", "GIT_ASKPASS", "SSH_ASKPASS")
_SET_BY_US = ("HOME", "PWD", "OLDPWD", "TMPDIR", "TMP", "TEMP", "_")
_SWITCH = re.compile(r"(?i)\d?|true|false|yes|no|on|off")

NamedByProject = Callable[[Collection[str]], Collection[str]]
"""Given names, returns those that the release branch's code or build files mention."""


def is_of_tools(name: str) -> bool:
    return bool(_OF_TOOLS.fullmatch(name))


class Variables:
    """The user's variables, sorted into those that are passed on and those that are not."""

    def __init__(self, let_in: Collection[str], named_by_project: NamedByProject) -> None:
        left_out = {*PLACES_OF_LOGINS, *_OF_THE_SESSION, *_SET_BY_US}.difference(let_in)
        left_out.update(secrets.resolver_keys())
        offered = secrets.environment_without_tokens()
        offered = {name: value for name, value in offered.items() if name not in left_out}
        redactor = secrets.Redactor()
        harmless = {
            name: value
            for name, value in offered.items()
            if not redactor.finds_login(value)
            and (not secrets.is_secret_name(name) or _SWITCH.fullmatch(value))
        }
        unknown = [n for n, value in harmless.items() if not (is_of_tools(n) or _is_short(value))]
        self.read_by_project = set(named_by_project(unknown))
        self.passed: Mapping[str, str] = {
            name: value
            for name, value in offered.items()
            if name in let_in
            or name in self.read_by_project
            or (name in harmless and (name not in unknown or _is_path(value)))
        }
        self.withheld = sorted(offered.keys() - self.passed.keys())
        """Those that the config could let in."""


def _is_short(value: str) -> bool:
    return len(value) < secrets.SHORTEST_SECRET


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(os.path.dirname(value))
