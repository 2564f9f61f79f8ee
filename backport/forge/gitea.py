"""Gitea, and Forgejo, which has the same API."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import requests

from backport.forge.api import DRAFT_PREFIX, TIMEOUT, Api, PullRequest, Reply
from backport.forge.retry import NotYet, Refused, Transient

_LABEL_COLOUR = "#ededed"


class Gitea(Api):
    name = "Gitea"
    token_variables = ("GITEA_TOKEN", "FORGEJO_TOKEN")
    token_help = "Set GITEA_TOKEN or FORGEJO_TOKEN to a token that may write to the repository."
    page_size = {"limit": 50}  # noqa: RUF012

    def find_token(self) -> str:
        # Gitea's runners give the job's token under GitHub's name.
        job_token = os.environ.get("GITHUB_TOKEN", "") if self.address.is_runners_own else ""
        return super().find_token() or job_token.strip()

    @cached_property
    def _session(self) -> requests.Session:
        session = requests.Session()
        # As `auth`, because an entry in ~/.netrc would replace a plain header.
        session.auth = self._authorize
        return session

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.token:
            request.headers["Authorization"] = f"token {self.token}"
        return request

    def send(self, method: str, path: str, query: Mapping[str, Any], body: Any) -> Reply:
        response = self._session.request(
            method,
            self.address.api_url + path,
            params=query,
            json=body,
            timeout=TIMEOUT,
            # A redirect would turn a write into a read that seems to succeed.
            allow_redirects=method == "GET",
        )
        headers = {name.lower(): value for name, value in response.headers.items()}
        is_json = response.content and "json" in headers.get("content-type", "")
        return Reply(response.status_code, headers, response.json() if is_json else None)

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Reply:
        try:
            return super().call(method, path, body, **query)
        except Refused as refusal:
            # Until Gitea has processed a push, it does not know a new branch, and treats a new
            # repository as empty, with no pull requests. It tests merges in the background too.
            unknown = refusal.status == 404 and path == f"{self.root}/pulls"
            if unknown or "try again later" in refusal.cause.lower():
                raise NotYet(refusal.cause, refusal.next_step) from None
            raise

    def create_pull(self, base: str, head: str, title: str, body: str, draft: bool) -> PullRequest:
        title = DRAFT_PREFIX + title if draft else title
        fields = {"base": base, "head": head, "title": title, "body": body}
        try:
            return self.parse(self.call("POST", f"{self.root}/pulls", fields).data, PullRequest)
        except Refused as refusal:
            if refusal.status == 409:
                raise Transient(refusal.cause) from None  # The next attempt finds it.
            raise

    def set_draft(self, pull: PullRequest, draft: bool) -> None:
        title = pull.title.removeprefix(DRAFT_PREFIX)
        self.edit_pull(pull, title=DRAFT_PREFIX + title if draft else title)

    def add_label(self, pull: PullRequest, name: str) -> list[str]:
        """Add a label, and create it if needed. Unlike GitHub, Gitea ignores an unknown label."""
        if name in (labels := super().add_label(pull, name)):
            return labels
        self.call("POST", f"{self.root}/labels", {"name": name, "color": _LABEL_COLOUR})
        return super().add_label(pull, name)

    def assign(self, pull: PullRequest, login: str) -> None:
        assigned = [user.login for user in self.pull(pull.number).assignees or ()]
        self.call("PATCH", f"{self.root}/issues/{pull.number}", {"assignees": [*assigned, login]})

    def enable_auto_merge(self, pull: PullRequest, method: str, head: str) -> None:
        fields = {"Do": method, "merge_when_checks_succeed": True, "head_commit_id": head}
        try:
            self.call("POST", f"{self.root}/pulls/{pull.number}/merge", fields)
        except Refused as refusal:
            if "already scheduled" not in refusal.cause:
                raise

    def disable_auto_merge(self, pull: PullRequest) -> None:
        # Gitea does not say whether a merge is scheduled, and refuses if none is.
        with suppress(Refused):
            self.call("DELETE", f"{self.root}/pulls/{pull.number}/merge")

    def commit_messages(self, number: int, **query: Any) -> list[str]:
        return super().commit_messages(number, files="false", verification="false", **query)[::-1]
