"""Reads the runner's event, and decides what it asks for and whether that is allowed."""

import os
import re
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from backport.ci import outcomes
from backport.config import Config
from backport.errors import UsageError
from backport.forge.api import Label, PullRequest, User
from backport.forge.hosted import HostedForge
from backport.pipeline.workspace import RELEASE_BRANCH
from backport.runs import unique

_COMMAND = re.compile(r"/backport(?P<verify>-verify)?(?:[ \t]+(?P<words>.*))?")
# The second spelling of each is Gitea's.
_LABELLED = ("labeled", "label_updated")
_CHANGED = ("opened", "reopened", "synchronize", "synchronized", "edited")


class _Head(Struct):
    sha: str


class _Subject(Struct):
    number: int
    head: _Head | None = None
    pull_request: dict[str, object] | None = None


class _Comment(Struct):
    body: str
    user: User


class Event(Struct):
    action: str = ""
    sender: User | None = None
    pull_request: _Subject | None = None
    issue: _Subject | None = None
    comment: _Comment | None = None
    label: Label | None = None
    changes: dict[str, object] | None = None


class Task(Struct, frozen=True):
    kind: Literal["backport", "check", "reply"]
    pull: PullRequest
    branches: tuple[str, ...] = ()
    may_run: bool = True
    """Someone with write access wrote or approved the code, so it may be built."""
    reply: str = ""


class Nothing(Struct, frozen=True):
    why: str


def read_event() -> Event:
    path = os.environ.get("GITHUB_EVENT_PATH")
    if not path:
        raise UsageError(
            "GITHUB_EVENT_PATH is not set, so this is not a CI job.",
            "`backport init` writes the workflows. At a terminal, use `backport pick`.",
        )
    try:
        return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"), type=Event)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not an event: {error}", "Check GITHUB_EVENT_PATH.") from None


def task_for(event: Event, forge: HostedForge, config: Config) -> Task | Nothing:
    """Return what the event asks for, judged by the pull request's current state on the forge."""
    if event.comment and event.issue and event.issue.pull_request is not None:
        if event.action != "created":
            return Nothing("Only a new comment is a command.")
        return _from_comment(event.comment, event.issue.number, forge, config)
    if not event.pull_request or event.comment:
        return Nothing("The event is not about a pull request.")
    pull = forge.pull(event.pull_request.number)
    if event.action in ("closed", *_LABELLED):
        return _from_labels(event, pull, forge, config)
    retargeted = event.action != "edited" or "base" in (event.changes or {})
    if event.action not in _CHANGED or not retargeted:
        return Nothing(f"A pull request that is {event.action} needs nothing.")
    if not _is_open_into_release(pull, config):
        return Nothing(f"#{pull.number} is not an open pull request into a release branch.")
    # Whoever caused the event approved that head, and no later one.
    if not event.pull_request.head or event.pull_request.head.sha != pull.head.sha:
        return Nothing(f"#{pull.number} has a newer head, which gets its own run.")
    if (report := forge.own_report(pull)) and report.head == pull.head.sha:
        return Nothing(f"#{pull.number} already shows the evidence for its head.")
    people = [user.login for user in (pull.user, event.sender) if user]
    may_run = not pull.is_from_fork or (bool(people) and all(map(forge.can_write, people)))
    return Task("check", pull, may_run=may_run)


def _from_labels(
    event: Event, pull: PullRequest, forge: HostedForge, config: Config
) -> Task | Nothing:
    if not pull.merged_at:
        return Nothing(f"#{pull.number} is not merged. Its labels count once it is.")
    prefix = config.pr.label_prefix
    names = [name for name in pull.label_names if name.startswith(prefix)]
    wanted = {name: name.removeprefix(prefix).strip() for name in names}
    if event.action != "closed" and wanted:
        # Queued runs can be cancelled, so take every label that has no answer yet.
        done = outcomes.sections(forge.comment(pull.number, outcomes.TOPIC) or "")
        added = event.label.name if event.label else None
        wanted = {name: to for name, to in wanted.items() if name == added or to not in done}
    if branches := tuple(unique(b for b in wanted.values() if b not in ("", pull.base.ref))):
        return Task("backport", pull, branches)
    return Nothing(f"#{pull.number} has no new label that begins with {prefix!r}.")


def _from_comment(
    comment: _Comment, number: int, forge: HostedForge, config: Config
) -> Task | Nothing:
    command = _COMMAND.fullmatch(comment.body.strip().partition("\n")[0].strip())
    if not command:
        return Nothing("The comment does not begin with a command.")
    # No reply: it would let anyone make the job write.
    if not forge.can_write(comment.user.login):
        return Nothing(f"{comment.user.login} has no write access, so the command is ignored.")
    pull = forge.pull(number)
    words = [word.strip("`") for word in (command["words"] or "").replace(",", " ").split()]
    if command["verify"]:
        if not _is_open_into_release(pull, config):
            return _reply(pull, "Only an open pull request into a release branch is verified.")
        if words != [pull.head.sha]:
            ask = f"`/backport-verify {pull.head.sha}`"
            return _reply(pull, f"Name the commit that you reviewed. The head is now: {ask}")
        return Task("check", pull)
    if not pull.merged_at:
        label = f"`{config.pr.label_prefix}BRANCH`"
        return _reply(pull, f"Only merged work is backported. The label {label} waits for a merge.")
    if not (branches := tuple(unique(filter(None, words or config.branches)))):
        return _reply(pull, "Name the branch, as in `/backport 2.x`.")
    return Task("backport", pull, branches)


def _reply(pull: PullRequest, text: str) -> Task:
    return Task("reply", pull, reply=text)


def _is_open_into_release(pull: PullRequest, config: Config) -> bool:
    name = pull.base.ref
    is_release = name in (*config.branches, *config.branch) or RELEASE_BRANCH.fullmatch(name)
    return pull.state == "open" and bool(is_release) and name != config.source
