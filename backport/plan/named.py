"""The commits and pull requests that a message names as what it is a backport of."""

import re

from msgspec import Struct

from backport.git.history import Logged
from backport.plan import messages

_ID = r"(?:https?://\S+/commits?/)?[0-9a-f]{7,64}\b(?!\.\.|@)"
_NUMBER = r"(?:[#!]|gh-|[pm]r[- ]#?|https?://\S+/(?:pulls?|merge_requests)/)\d{1,9}\b(?!/commits/)"
_NAME = rf"[(`\[ ]{{0,3}}(?:{_ID}|{_NUMBER})[)`\]]{{0,2}}"
_NAMES = rf"{_NAME}(?:[\s,/+&]+(?:and\s+)?{_NAME})*"
_WORD = r"(?:of|from|for|the|this|upstream|original|merge|commits?|prs?|pull|requests?)"
# As in "Fix the backport of 422816e", which is no backport of it.
_ONLY_MENTIONED = r"fix\w*|broken|bad|undo\w*|revert\w*|after|before|since|with|by|in|not|needs?"
_BACKPORT_OF = re.compile(
    rf"(?P<mention>\b(?:{_ONLY_MENTIONED}) (?:the |an? )?)?"
    rf"\b(?:back-?port|cherry[- ]?pick)(?:s|ed)?(?:[\s:-]+{_WORD}\b){{0,4}}[:\]]*\s+(?:- )?"
    rf"(?P<names>{_NAMES})",
    re.IGNORECASE,
)
_UPSTREAM = re.compile(
    rf"^[\[( ]*(?:upstream|original)[- ]commit:? +(?P<id>{_ID})|^commit (?P<first>{_ID}) upstream",
    re.IGNORECASE | re.MULTILINE,
)
# The subject of GitCode's sync bot, and the branches of that bot and of its cherry-pick button.
_BY_BOT = re.compile(r"^\[sync\] PR-(\d{1,9})|\bmerge (?:cherry-pick-mr-|sync-pr)(\d{1,9})-")


class Named(Struct, frozen=True):
    ids: list[str]
    """Commit ids, perhaps short."""
    numbers: list[int]
    """Of pull requests."""


def named_sources(commit: Logged) -> Named:
    """What a commit says that it is a backport of. What a revert quotes does not count."""
    text = messages.own_words(commit)
    # Most messages have neither word, and this test is far quicker than the search.
    lowered = text.lower()
    phrases = _BACKPORT_OF.finditer(text) if "cherry" in lowered or "back" in lowered else ()
    lists = [found["names"] for found in phrases if not found["mention"]]
    lists += [found["id"] or found["first"] for found in _UPSTREAM.finditer(text)]
    ids = messages.picked_from(text)
    numbers = [int(found[1] or found[2]) for found in _BY_BOT.finditer(text)]
    for number, sha in re.findall(f"({_NUMBER})|({_ID})", " ".join(lists), re.IGNORECASE):
        if sha:
            ids.append(sha.rpartition("/")[2].lower())
        else:
            numbers.append(int(re.split(r"\D", number)[-1]))
    own = messages.own_number(commit.message)
    # In "Backport (#50)" or "Backport 422816e (#50)", that is the backport's own pull request.
    numbers = [number for number in numbers if number != own]
    return Named(list(dict.fromkeys(ids)), list(dict.fromkeys(numbers)))
