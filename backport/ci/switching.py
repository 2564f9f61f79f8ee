"""Converts the config of npm's `backport` or of cherry_picker, for `backport init`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from backport.config import Config
from backport.errors import UsageError
from backport.report.wording import one_line

Settings = dict[str, Any]
"""Our keys by their dotted names, or the keys of another tool."""

_LARGEST = 1 << 20
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FIELDS = {
    "targetBranch": "{target}",
    "commitMessages": "{subject}",
    "sourcePullRequest.title": "{subject}",
    "refValues": "{id}",
}


class Conversion(Struct, frozen=True):
    settings: Settings
    remarks: list[str]
    """For the user: which file was read, and each key that was not converted."""

    def added_to(self, config: str) -> str:
        """Write the settings into the text of a config, each in place of its example."""
        for dotted, value in self.settings.items():
            table, _, key = dotted.rpartition(".")
            start = f"[{table}]\n" if table else "version = 1\n"
            before, _, rest = config.partition(start)
            line = f"{key} = {_toml(value)}\n"
            example = re.search(rf"^(?:# )?{key} = .*\n|^\[", rest, re.MULTILINE)
            if example and example[0] != "[":
                rest = rest[: example.start()] + line + rest[example.end() :]
            else:
                rest = line + rest
            config = before + start + rest
        return config


class _Theirs(Struct, frozen=True):
    keys: Settings
    repository: str | None
    """The `owner/name` of our remote, if it shows one."""


class _NoEquivalentError(Exception):
    """A value cannot be converted. The argument says why, or what to do instead."""


_Rule = Callable[[Any, _Theirs], Settings]


def convert(root: Path, repository: str | None) -> Conversion:
    """Convert the other tools' configs in this folder. Where two set a key, the first counts."""
    settings: Settings = {}
    remarks = []
    for name, (parse, rules) in _TOOLS.items():
        if (root / name).is_file():
            theirs = _Theirs(_read(root / name, parse), repository)
            outcomes = list(_converted(theirs, rules))
            for _, ours in outcomes:
                settings = (ours | settings) if isinstance(ours, dict) else settings
            left = [f"  {one_line(key)}: {why}" for key, why in outcomes if isinstance(why, str)]
            remarks += [f"Converted {name}" + (", except for:" if left else "."), *left]
    return Conversion(settings, remarks)


def _converted(theirs: _Theirs, rules: Mapping[str, _Rule]) -> Iterator[tuple[str, Settings | str]]:
    """Yield each key with our settings for it, or with the reason why there are none."""
    for key, value in theirs.keys.items():
        if key.startswith(("//", "$")) or value is None:  # A comment, or the name of a schema.
            continue
        try:
            ours = rules.get(key, _unknown)(value, theirs)
            tables: Settings = {"pr": {k[3:]: v for k, v in ours.items() if k.startswith("pr.")}}
            msgspec.convert(tables | {k: v for k, v in ours.items() if "." not in k}, Config)
            yield key, ours
        except (_NoEquivalentError, msgspec.ValidationError) as error:
            yield key, one_line(str(error).partition(" - at `$")[0])


def _read(path: Path, parse: Callable[[str], object]) -> Settings:
    next_step = "Correct it, or move it away to start with a new config."
    if path.stat().st_size > _LARGEST:
        raise UsageError(f"{path} is larger than the limit of 1 MiB.", next_step)
    try:
        return msgspec.convert(parse(path.read_text(encoding="utf-8-sig")), Settings)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise UsageError(f"{path} cannot be converted: {error}.", next_step) from None


def _json_with_comments(text: str) -> object:
    # The line ends stay, so that an error names the right line.
    bare = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return json.loads(bare)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _same_as(key: str) -> _Rule:
    return lambda value, _: {key: value}


def _not_needed(value: object, theirs: _Theirs) -> Settings:
    return {}


def _instead(advice: str) -> _Rule:
    """Make the rule for a key that we lack. A key that is turned off needs no converting."""

    def rule(value: object, _: _Theirs) -> Settings:
        if value in (False, []):
            return {}
        raise _NoEquivalentError(advice)

    return rule


def _unknown(value: object, theirs: _Theirs) -> Settings:
    raise _NoEquivalentError("there is no such setting")


def _template(key: str) -> _Rule:
    def field(found: re.Match[str]) -> str:
        if found[1].strip() not in _FIELDS:
            raise _NoEquivalentError(f"`{key}` has no field like {found[0]}")
        return _FIELDS[found[1].strip()]

    return lambda value, _: {key: re.sub(r"\{+([^{}]*)\}+", field, msgspec.convert(value, str))}


def _repository(*keys: str) -> _Rule:
    def rule(_: object, theirs: _Theirs) -> Settings:
        name = "/".join(str(theirs.keys.get(key, "")) for key in keys)
        if not theirs.repository:
            return {"pr.repository": name}
        if name.lower() != theirs.repository.lower():
            raise _NoEquivalentError(
                f"the remote is {theirs.repository}. If that is a fork of {name}, "
                "set `remote` and `pr.push-remote`"
            )
        return {}

    return rule


class _Choice(Struct):
    name: str
    checked: bool = False


def _choices(value: object, theirs: _Theirs) -> Settings:
    """Convert a menu of branches. Our `branches` is no menu: each one in it is a target."""
    if "targetBranches" in theirs.keys:
        return {}
    listed = msgspec.convert(value, list[str | _Choice])
    sources = (theirs.keys.get("sourceBranch"), "main", "master")
    choices = [_Choice(each) if isinstance(each, str) else each for each in listed]
    choices = [each for each in choices if each.name not in sources]
    if chosen := [each.name for each in choices if each.checked or len(choices) == 1]:
        return {"branches": chosen}
    raise _NoEquivalentError("there is no menu. Give -b, or list the usual targets in `branches`")


def _labels(value: object, _: _Theirs) -> Settings:
    if any(re.search(r"\{\{|\$\d", label) for label in msgspec.convert(value, list[str])):
        raise _NoEquivalentError("`pr.labels` takes no templates")
    return {"pr.labels": value}


def _copy_labels(value: object, _: _Theirs) -> Settings:
    if not isinstance(value, bool):
        raise _NoEquivalentError("write these as glob patterns in `pr.copy-labels`")
    return {"pr.copy-labels": ["*"]} if value else {}


def _auto_merge(value: object, theirs: _Theirs) -> Settings:
    is_on = msgspec.convert(value, bool)
    return {"pr.auto-merge": theirs.keys.get("autoMergeMethod", "merge")} if is_on else {}


_NPM: dict[str, _Rule] = {
    "repoOwner": _not_needed,
    "repoName": _repository("repoOwner", "repoName"),
    "upstream": _repository("upstream"),
    "gitHostname": lambda *_: {"pr.forge": "github"},
    "githubApiBaseUrlV3": lambda value, _: {"pr.forge": "github", "pr.api-url": value},
    "githubApiBaseUrlV4": _not_needed,
    "sourceBranch": _same_as("source"),
    "targetBranches": _same_as("branches"),
    "targetBranchChoices": _choices,
    "branches": _choices,
    "branchLabelMapping": _same_as("pr.label-branches"),
    "targetPRLabels": _labels,
    "labels": _labels,
    "copySourcePRLabels": _copy_labels,
    "reviewers": _same_as("pr.reviewers"),
    "assignees": _same_as("pr.assignees"),
    "draft": _same_as("pr.draft"),
    "signoff": _same_as("signoff"),
    "autoMerge": _auto_merge,
    "autoMergeMethod": _not_needed,
    "prTitle": _template("pr.title"),
    "backportBranchName": _template("pr.branch"),
    "prDescription": _instead("the body is the report; text that you add around it stays"),
    "autoAssign": _instead("`pr.assign-author` assigns the source pull request's author"),
    "fork": _instead("set `pr.push-remote` to the remote of your fork"),
    "mainline": _instead("give -m to `backport pick`"),
    "accessToken": _instead("a token belongs in GITHUB_TOKEN, not in a config"),
}
_CHERRY_PICKER: dict[str, _Rule] = {
    "team": _not_needed,
    "repo": _repository("team", "repo"),
    "default_branch": _same_as("source"),
    "draft_pr": _same_as("pr.draft"),
    "check_sha": _not_needed,
    "require_version_in_branch_name": _not_needed,
    "fix_commit_msg": _instead("commit messages are kept as they are"),
}
_TOOLS: dict[str, tuple[Callable[[str], object], dict[str, _Rule]]] = {
    ".backportrc.json": (_json_with_comments, _NPM),
    ".cherry_picker.toml": (msgspec.toml.decode, _CHERRY_PICKER),
}
