"""`[resolver]`: an outside program that finishes what the rules leave."""

import re
from typing import Annotated

from msgspec import Meta

from backport.config.section import Section
from backport.secrets import is_token_name


class ResolverConfig(Section, frozen=True):
    command: str | None = None
    name: str | None = None
    """What commits and reports call it. By default, the command's program."""
    keys: list[str] = []
    """The environment variables that only the resolver gets."""
    attempts: Annotated[int, Meta(ge=1, le=20)] = 3
    """For one commit."""
    timeout: Annotated[float, Meta(gt=0)] = 900.0
    """In seconds, for one attempt."""
    before_all_rules: bool = False
    """With `resolve = "all"`, it also gets the conflicts that only that tier would settle."""

    def __post_init__(self) -> None:
        if "\0" in (self.command or ""):
            raise ValueError("`command` must not contain a zero byte")
        for name in self.keys:
            # The message leaves out the entry, which may be the key itself.
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
                raise ValueError("`keys` lists the names of environment variables, not values")
            if is_token_name(name):
                raise ValueError(f"`keys` names {name}, but a resolver gets no forge or CI token")
