"""Reads the config from the user's checkout, never from a commit being picked."""

import difflib
import re
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from backport.config.schema import Config
from backport.errors import UsageError

FILE_NAME = ".backport.toml"
_TYPE_EXAMPLES = {
    "array": 'a list, such as ["a", "b"]',
    "str": 'text in quotes, such as "2.x"',
    "bool": "true or false, without quotes",
    "int": "a whole number, without quotes",
    "float": "a number, without quotes",
    "object": "a table, such as [name] followed by its keys",
}


def load_config(root: Path | None) -> Config:
    """`.backport.toml`, else `[tool.backport]` of pyproject.toml, else the defaults."""
    if root is None:
        return Config()
    if (own := root / FILE_NAME).is_file():
        return _validate(_read(own), own)
    shared = root / "pyproject.toml"
    # A pyproject.toml that is broken, but holds nothing of ours, is not our concern.
    if shared.is_file() and b"backport" in shared.read_bytes():
        return _validate(_read(shared).get("tool", {}).get("backport", {}), shared)
    return Config()


def _read(path: Path) -> Any:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "Correct that line.") from None


def _validate(table: Any, path: Path) -> Config:
    where = ""
    try:
        config = msgspec.convert(table, Config)
        for name in config.branch:
            where = f'branch."{name}"'
            config.for_branch(name)
    except msgspec.ValidationError as error:
        raise _explain(str(error), path, where) from None
    return config


def _explain(message: str, path: Path, where: str) -> UsageError:
    problem, _, location = message.partition(" - at `$")
    key = (where + location.rstrip("`")).lstrip(".")
    if unknown := re.search(r"unknown field `(.*)`", problem):
        name = f"{key}.{unknown[1]}".lstrip(".")
        return UsageError(f"{path}: unknown key `{name}`.", _likely_key(unknown[1]))
    if key == "version":
        return UsageError(f"{path}: `version` must be 1.", "A later format needs a later backport.")
    expected = re.match(r"Expected `(\w+)[^`]*`, got", problem)
    fix = f"Write {_TYPE_EXAMPLES[expected[1]]}." if expected else "See docs/config.md."
    return UsageError(f"{path}: `{key}`: {problem}.", fix)


def _likely_key(name: str) -> str:
    keys = dict(reversed(_keys(msgspec.inspect.type_info(Config), "")))
    close = difflib.get_close_matches(name, keys, n=1)
    return f"Did you mean `{keys[close[0]]}`?" if close else "docs/config.md lists the keys."


def _keys(info: msgspec.inspect.Type, prefix: str) -> list[tuple[str, str]]:
    """Each key's own name, with its dotted name."""
    if not isinstance(info, msgspec.inspect.StructType):
        return []
    keys = []
    for field in info.fields:
        dotted = prefix + field.encode_name
        keys += [(field.encode_name, dotted), *_keys(field.type, dotted + ".")]
    return keys
