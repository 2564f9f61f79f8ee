"""The branch that a label of a pull request asks for."""

import re
from collections.abc import Callable, Mapping

from backport.config.branches import looks_like_release

USUAL_PREFIX = "backport "
_USUAL_LABEL = (
    r"(?i)(?:needs[- ])?(?:backport|cherry-?pick)(?P<to>[-:/ ]+to)?[-:/ ]+(?P<branch>\S+)"
)
_GROUP = r"\$(\d)"


def branch_of_label(
    label: str,
    prefix: str,
    mapping: Mapping[str, str],
    is_release: Callable[[str], bool] = looks_like_release,
) -> str | None:
    """Read a label by the mapping, then by the usual spellings, then by the prefix."""
    for pattern, template in mapping.items():
        if (branch := _mapped(label, pattern, template)) is not None:
            return branch or None
    # A project that sets a prefix may be keeping the usual labels for another tool.
    usual = re.fullmatch(_USUAL_LABEL, label.strip()) if prefix == USUAL_PREFIX else None
    # Without "to", the word may be a state, as in `backport-done`.
    if usual and (usual["to"] or is_release(usual["branch"])):
        return usual["branch"]
    return (label.removeprefix(prefix).strip() or None) if label.startswith(prefix) else None


def check_mapping(mapping: Mapping[str, str]) -> None:
    """Raise `ValueError` for a pattern that is not valid, or that lacks a group which is used."""
    for pattern, template in mapping.items():
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            problem = f"is not a regular expression: {error}"
            raise ValueError(f"`label-branches`: '{pattern}' {problem}") from None
        for number in re.findall(_GROUP, template):
            if int(number) > groups:
                raise ValueError(f"`label-branches`: '{pattern}' has no group for ${number}")


def _mapped(label: str, pattern: str, template: str) -> str | None:
    if found := re.fullmatch(pattern, label):
        return re.sub(_GROUP, lambda group: found[int(group[1])] or "", template)
    return template if label == pattern else None
