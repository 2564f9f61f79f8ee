"""TOML that does not parse."""

import re
from collections.abc import Iterator

import msgspec.toml

from backport.check.data_files import invalid
from backport.check.problem import File, Problem, not_checked


def problems(file: File) -> Iterator[Problem]:
    try:
        msgspec.toml.decode(file.content.decode("utf-8-sig"))
    except RecursionError:
        yield not_checked(file, "nested too deeply")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else None
        # TOML 1.1 lets an inline table span lines, which older parsers refuse.
        newer = "key part" in str(error) and re.search(rb"=\s*\{.*,\s*\}?$|\{$", file.text_at(line))
        yield invalid(file, problems, "TOML", line, str(error), certain=not newer)
