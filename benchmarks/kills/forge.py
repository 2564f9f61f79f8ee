"""The tests' GitHub on loopback: what it shows, and its faults at one write."""

import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, get_args

from backport.forge.body import stored_results
from backport.verdict import decide
from tests.forge import github_state
from tests.forge.github_server import GitHubServer

REPOSITORY: str = github_state.REPOSITORY

ForgeFault = Literal[
    "kill before write",
    "kill after write",
    "502 after write",
    "drop after write",
    "outage after write",
]
FORGE_FAULTS: tuple[ForgeFault, ...] = get_args(ForgeFault)
_ANSWERS: dict[str, str] = {
    "kill before write": "dropped",
    "kill after write": "dropped after the write",
    "502 after write": "502 after the write",
    "drop after write": "dropped after the write",
    "outage after write": "502 after the write",
}
_STATE = ("pulls", "comments", "statuses", "_comment_ids")
_HIDDEN_DATA = re.compile(r"(?<=<!-- backport:data:1 )\S+")
# All that a rerun may add to a body.
_NOTE_OF_REUSE = re.compile(
    r"<details><summary>1 note</summary>"
    r"\s*- The resolver's (work on \S+ is used again|stored answers were used)\..*\s*</details>\n*"
)
_CONFIG = """[pr]
api-url = "{api_url}"
repository = "{repository}"
labels = ["ops"]
reviewers = ["colleague"]
assignees = ["maintainer"]
milestone = "2.x"
auto-merge = "merge"
"""


class Forge:
    def __init__(self, folder: Path, saved: bytes | None) -> None:
        self.server = server = GitHubServer(folder)
        server.validates = False  # The tests do that, and it costs more than the command does.
        vars(server).update(pickle.loads(saved) if saved else {})
        self.config = _CONFIG.format(api_url=server.api_url, repository=REPOSITORY)
        # A request for any other host comes to the server too, which counts it as a violation.
        proxies = {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": "127.0.0.1"}
        self.env = proxies | {name.upper(): value for name, value in proxies.items()}
        self.env["GITHUB_TOKEN"] = server.token("maintainer")
        self.has_failed = False

    def close(self) -> None:
        self.server.close()

    def saved(self) -> bytes:
        return pickle.dumps({name: getattr(self.server, name) for name in _STATE})

    @property
    def writes(self) -> int:
        return sum(call.method != "GET" for call in self.server.calls)

    def fail_at(self, write: int, fault: ForgeFault, kill: Callable[[], None]) -> None:
        """Prepare a fault at one write, counted from 1. An outage lasts until `recover`."""
        answer = self.server.answer

        def answer_and_kill(*request: object) -> object:
            self.server.answer = answer
            try:
                return answer(*request)
            finally:
                kill()

        def choose(_: int, call: Any) -> str | None:
            if self.has_failed:
                return "502" if fault == "outage after write" else None
            if call.method == "GET" or self.writes + 1 != write:
                return None
            self.has_failed = True
            if fault == "kill before write":
                kill()
            elif fault == "kill after write":
                self.server.answer = answer_and_kill
            return _ANSWERS[fault]

        self.server.fault = choose

    def recover(self) -> None:
        self.server.fault = lambda number, call: None

    @property
    def violations(self) -> list[str]:
        """What GitHub would not have understood. It is no fault to die before the reply."""
        hung_up = re.compile("BrokenPipeError|ConnectionResetError")
        return [text for text in self.server.violations if not hung_up.search(text)]

    def shown(self, names: Mapping[str, str]) -> list[str]:
        """Each pull request, comment and last status, with these names for commit ids."""
        text = "\n".join(self._lines()).replace(self.server.url, "FORGE")
        for sha, name in names.items():
            text = re.sub(rf"\b{sha[:7]}[0-9a-f]*", name, text)
        return text.splitlines()

    def _lines(self) -> Iterator[str]:
        for each in (*self.server.pulls.values(), *self.server.comments):
            fields = {key: value for key, value in asdict(each).items() if not key.endswith("_at")}
            body = fields.pop("body")
            yield repr(fields)
            yield _HIDDEN_DATA.sub(_summary(body), _NOTE_OF_REUSE.sub("", body))
        for pull in self.server.pulls.values():
            state = dict(self.server.statuses).get(self.server.tip(pull.head))
            yield f"The status of #{pull.number} is {state}."


def _summary(body: str) -> str:
    if not (results := stored_results(body)):
        return "unreadable"
    return f"{results.head} {decide(results).status} with {len(results.runs)} runs"
