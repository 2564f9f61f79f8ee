"""Strategies that damage a file, as a bad copy, a careless edit or another version would."""

import copy
import json

from hypothesis import strategies as st

ODD_VALUES = [
    *(None, True, False, 0, -1, 256, 2**70, 0.5, 1e300, [], {}, [None], {"": []}),
    *("", " ", "\0", "\n", "-x", "../x", "é", "\ud800", "a" * 5000, "0" * 40, "1" * 64, "HEAD"),
]


@st.composite
def damaged_bytes(draw, content):
    """Cut short, or with a run of bytes lost, repeated or replaced."""
    start = draw(st.sampled_from(range(len(content))))
    end = start + draw(st.sampled_from([1, 1, 2, 20, 300, len(content)]))
    middle = draw(st.sampled_from([b"", content[start:end] * 2]) | st.binary(max_size=3))
    return content[:start] + middle + content[end:]


def places(value, path=()):
    """The path of every value inside a JSON document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def edited(document, path, *value):
    """As JSON, with `value` at `path`, or with nothing there if no value is given."""
    parent = changed = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if value:
        [parent[path[-1]]] = value
    else:
        del parent[path[-1]]
    return json.dumps(changed).encode()


def damaged_values(content):
    """Still JSON, with one value lost or replaced."""
    document = json.loads(content)
    place = st.sampled_from(list(places(document)))
    odd = st.sampled_from(ODD_VALUES)
    return st.builds(edited, st.just(document), place, odd) | st.builds(
        edited, st.just(document), place
    )


def damaged_json(content):
    return damaged_bytes(content) | damaged_values(content)
