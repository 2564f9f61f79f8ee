"""`init` converts the config of another tool."""

import pytest

from backport.ci.switching import convert
from backport.config import load_config
from backport.errors import UsageError

NPM = r"""// Our settings.
{
  "repoOwner": "us", "repoName": "kernels", /* one remark
  on two lines */
  "targetBranchChoices": ["main", {"name": "2.x", "checked": true}, "1.x"],
  "branchLabelMapping": {"^to//(\\d+)$": "$1.x"},
  "targetPRLabels": ["backport"],
  "autoMerge": true, "autoMergeMethod": "squash",
  "prTitle": "{{sourcePullRequest.title}} [{{ targetBranch }}]",
  "backportBranchName": "bp/{{targetBranch}}-{{sourcePullRequest.number}}",
  "reviewers": "not-a-list",
  "accessToken": "a-made-up-secret",
  "fork": false,
  "editor": "vi"
}"""


def test_init_converts_and_lists_what_it_could_not(project):
    project.write({".backportrc.json": NPM.replace("\n", "\r\n").encode("utf-8-sig")})
    run = project.backport("init")
    config = load_config(project.root)
    assert (run.code, config.branches, config.pr.labels) == (0, ["2.x"], ["backport"])
    assert (config.pr.auto_merge, config.pr.title) == ("squash", "{subject} [{target}]")
    assert config.pr.label_branches == {r"^to//(\d+)$": "$1.x"}
    listed = run.out.partition("except for:\n")[2].partition("\n\n")[0].split("\n")
    left = [line.split(":")[0].strip() for line in listed]
    assert left == ["backportBranchName", "reviewers", "accessToken", "editor"]
    assert "a-made-up-secret" not in run.out + (project.root / ".backport.toml").read_text()


def test_a_menu_of_branches_does_not_become_a_list_of_targets(tmp_path):
    (tmp_path / ".backportrc.json").write_text('{"targetBranchChoices": ["2.x", "1.x"]}')
    converted = convert(tmp_path, None)
    assert converted.settings == {} and "targetBranchChoices" in converted.remarks[1]


def test_cherry_pickers_config(tmp_path):
    text = 'team = "us"\nrepo = "k"\ncheck_sha = "1"\ndefault_branch = "devel"\ndraft_pr = true'
    (tmp_path / ".cherry_picker.toml").write_text(text)
    converted = convert(tmp_path, "Us/k")
    assert converted.settings == {"source": "devel", "pr.draft": True}
    assert converted.remarks == ["Converted .cherry_picker.toml."]
    assert "a fork of us/k" in convert(tmp_path, "me/k").remarks[1]


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"a": 1,}', b"[" * 10**5], ids=len)
def test_a_broken_config_is_named(tmp_path, content):
    (tmp_path / ".backportrc.json").write_bytes(content)
    with pytest.raises(UsageError, match=r"\.backportrc\.json cannot be converted"):
        convert(tmp_path, None)
