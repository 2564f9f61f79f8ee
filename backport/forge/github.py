"""GitHub and GitHub Enterprise. The only importer of PyGithub."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from github import Auth, Github, GithubException
from github.Requester import Requester

from backport.errors import ForgeError
from backport.forge.api import DRAFT_PREFIX, TIMEOUT, Api, PullRequest, Reply, error_message
from backport.forge.retry import LONGEST_WAIT, NotYet, Refused, Transient

# Later versions drop `merge_commit_sha`.
API_VERSION = "2022-11-28"
_NO_DRAFTS = "draft pull requests are not supported"


class GitHub(Api):
    name = "GitHub"
    token_variables = ("GITHUB_TOKEN", "GH_TOKEN")
    token_help = "Set GITHUB_TOKEN or GH_TOKEN to a valid token, or run `gh auth login`."
    page_size = {"per_page": 100}  # noqa: RUF012

    def find_token(self) -> str:
        host = self.address.host
        enterprise = "" if host == "github.com" else os.environ.get("GH_ENTERPRISE_TOKEN", "")
        return enterprise.strip() or super().find_token() or _token_of_gh(host)

    @cached_property
    def _requester(self) -> Requester:
        return Github(
            auth=Auth.Token(self.token) if self.token else None,
            base_url=self.address.api_url,
            api_version=API_VERSION,
            timeout=TIMEOUT,
            # PyGithub's own retry repeats a write without checking, and waits without limit.
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def send(self, method: str, path: str, query: Mapping[str, Any], body: Any) -> Reply:
        url = self._requester.graphql_url if path == "/graphql" else path
        try:
            headers, data = self._requester.requestJsonAndCheck(
                method, url, parameters=dict(query), input=body
            )
        except GithubException as error:
            return Reply(error.status, error.headers or {}, error.data)
        except json.JSONDecodeError as error:
            raise OSError("the reply is incomplete") from error
        except RuntimeError as error:  # A redirect to another host, which must not see the token.
            raise ForgeError(str(error), "Check `api-url` under [pr].") from None
        return Reply(200, headers, data)

    def create_pull(self, base: str, head: str, title: str, body: str, draft: bool) -> PullRequest:
        fields = {"base": base, "head": head, "title": title, "body": body, "draft": draft}
        try:
            reply = self.call("POST", f"{self.root}/pulls", fields)
        except Refused as refusal:
            if draft and _NO_DRAFTS in refusal.cause.lower():
                return self.create_pull(base, head, DRAFT_PREFIX + title, body, draft=False)
            if "already exists" in refusal.cause:
                raise Transient(refusal.cause) from None  # The next attempt finds it.
            if "head is invalid" in refusal.cause:
                raise NotYet(refusal.cause, f"Check that the token can see {head}.") from None
            raise
        return self.parse(reply.data, PullRequest)

    def set_draft(self, pull: PullRequest, draft: bool) -> None:
        if not draft:
            if pull.draft:
                self._mutate("markPullRequestReadyForReview", pull)
            if pull.title.startswith(DRAFT_PREFIX):
                self.edit_pull(pull, title=pull.title.removeprefix(DRAFT_PREFIX))
            return
        try:
            self._mutate("convertPullRequestToDraft", pull)
        except Refused:
            self.edit_pull(pull, title=DRAFT_PREFIX + pull.title)

    def assign(self, pull: PullRequest, login: str) -> None:
        path = f"{self.root}/issues/{pull.number}/assignees"
        issue = self.call("POST", path, {"assignees": [login]}).data
        # GitHub silently ignores a name that it will not assign.
        if login.lower() not in [user["login"].lower() for user in issue.get("assignees") or ()]:
            raise ForgeError("That user has no access to the repository.")

    def enable_auto_merge(self, pull: PullRequest, method: str, head: str) -> None:
        if not pull.auto_merge:
            self._mutate(
                "enablePullRequestAutoMerge", pull, mergeMethod=method.upper(), expectedHeadOid=head
            )

    def disable_auto_merge(self, pull: PullRequest) -> None:
        if pull.auto_merge:
            self._mutate("disablePullRequestAutoMerge", pull)

    def _mutate(self, name: str, pull: PullRequest, **fields: str) -> None:
        """Run a GraphQL mutation. Drafts and auto-merge have no REST call."""
        kind = f"{name[0].upper()}{name[1:]}Input"
        query = f"mutation($input: {kind}!) {{ {name}(input: $input) {{ clientMutationId }} }}"
        variables = {"input": {"pullRequestId": pull.node_id, **fields}}
        data = self.call("POST", "/graphql", {"query": query, "variables": variables}).data
        if errors := data.get("errors"):
            cause = f"GitHub refused {name}: {error_message(data)}."
            if any(error.get("type") == "RATE_LIMITED" for error in errors):
                raise Transient(cause, LONGEST_WAIT)
            raise Refused(422, cause)


def _token_of_gh(host: str) -> str:
    if not (gh := shutil.which("gh")):
        return ""
    command = [gh, "auth", "token", "--hostname", host]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()
