"""GitHub's Actions policies, which list the events that may start a workflow."""

import json
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct, field

BLOCKED_BY_DEFAULT = "pull_request_target"
"""On a public repository, this event starts nothing unless a policy lists it."""


class _Paths(Struct):
    include: list[str] = []
    exclude: list[str] = []


class _Conditions(Struct):
    workflow_path: _Paths | None = None


class _Parameters(Struct):
    allowed_events: list[str] | None = None


class _Rule(Struct):
    type: str
    parameters: _Parameters = field(default_factory=_Parameters)


class Policy(Struct):
    id: int
    name: str
    enforcement: str
    conditions: _Conditions | None = None
    rules: list[_Rule] = []

    def applies_to(self, path: str) -> bool:
        paths = (self.conditions and self.conditions.workflow_path) or _Paths()
        is_included = paths.include in ([], ["~ALL"]) or _matches(path, paths.include)
        return self.enforcement == "active" and is_included and not _matches(path, paths.exclude)

    @property
    def allowed_events(self) -> list[str] | None:
        """None if the policy does not restrict events."""
        rules = (rule for rule in self.rules if rule.type == "restrict_action_events")
        return next((rule.parameters.allowed_events or [] for rule in rules), None)

    @property
    def restricts_actors(self) -> bool:
        return any(rule.type == "restrict_actions_actors" for rule in self.rules)


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def command_to_allow(repository: str, path: str, events: Sequence[str]) -> str:
    """Return the command that adds a policy. It lists all the events, since it blocks the rest."""
    policy = {
        "name": path.rpartition("/")[2],
        "enforcement": "active",
        "conditions": {"workflow_path": {"include": [path], "exclude": []}},
        "rules": [{"type": "restrict_action_events", "parameters": {"allowed_events": events}}],
    }
    call = shlex.join(["gh", "api", f"repos/{repository}/actions/policies", "--input", "-"])
    return f"echo {shlex.quote(json.dumps(policy, separators=(',', ':')))} | {call}"
