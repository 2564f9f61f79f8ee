"""The fake GitHub's settings for Actions, and which events they let start a workflow."""

from tests.forge.github_state import REPOSITORY, GitHubState, Refusal, route

_ACTIONS = "/repos/{owner}/{repo}/actions"


def _listed(key, items):
    return 200, {"total_count": len(items), key: items}


class GitHubSettings(GitHubState):
    def __init__(self, folder):
        super().__init__(folder)
        self.actions = {"enabled": True, "allowed_actions": "all"}
        self.selected_actions = {}
        self.policies, self.runners, self.variables, self.secrets = [], [], [], []
        self.workflow_states = {}

    def starts(self, event, path):
        """Whether the policies let the event start this workflow."""
        lists = [
            rule["parameters"]["allowed_events"]
            for policy in self.policies
            if policy["enforcement"] == "active"
            and {path, "~ALL"} & set(policy["conditions"]["workflow_path"]["include"])
            for rule in policy["rules"]
        ]
        if not lists:
            return self.is_private or event != "pull_request_target"
        return all(event in allowed for allowed in lists)

    @route("POST", _ACTIONS + "/policies", needs="administration")
    def add_policy(self, call):
        self.policies.append(call.body | {"id": len(self.policies)})
        return 201, self.policies[-1]

    @route("GET", _ACTIONS + "/policies", needs="administration")
    def list_policies(self, call):
        keys = ("id", "name", "enforcement")
        return _listed("policies", [{key: each[key] for key in keys} for each in self.policies])

    @route("GET", _ACTIONS + "/policies/{policy_id}", needs="administration")
    def policy(self, call, number):
        return 200, self.policies[int(number)]

    @route("GET", _ACTIONS + "/permissions", needs="administration")
    def actions_permissions(self, call):
        return 200, self.actions

    @route("GET", _ACTIONS + "/permissions/selected-actions", needs="administration")
    def selected(self, call):
        return 200, self.selected_actions

    @route("GET", _ACTIONS + "/permissions/workflow", needs="administration")
    def job_token(self, call):
        return 200, {"can_approve_pull_request_reviews": self.may_open_pulls}

    @route("GET", _ACTIONS + "/workflows/{workflow_id}", needs=None)
    def workflow(self, call, name):
        if not self.git(REPOSITORY, "ls-tree", "master", f".github/workflows/{name}"):
            raise Refusal(404, "Not Found")
        return 200, {"state": self.workflow_states.get(name, "active")}

    @route("GET", _ACTIONS + "/runners", needs="administration")
    def list_runners(self, call):
        shown = [
            {"status": status, "labels": [{"name": name} for name in labels]}
            for status, labels in self.runners
        ]
        return _listed("runners", shown)

    @route("GET", _ACTIONS + "/variables", needs="administration")
    def list_variables(self, call):
        return _listed("variables", [{"name": name} for name in self.variables])

    @route("GET", _ACTIONS + "/secrets", needs="administration")
    def list_secrets(self, call):
        return _listed("secrets", [{"name": name} for name in self.secrets])

    @route("GET", _ACTIONS + "/organization-variables", needs="administration")
    def list_organization_variables(self, call):
        return _listed("variables", [])

    @route("GET", _ACTIONS + "/organization-secrets", needs="administration")
    def list_organization_secrets(self, call):
        return _listed("secrets", [])
