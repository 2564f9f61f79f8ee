"""Argument forms that several ops share."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

IntOrPair = int | Sequence[int]
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def pair(name: str, value: IntOrPair) -> tuple[int, int]:
    """(height, width) from one number or two."""
    if not isinstance(value, Sequence):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or two, got {value!r}")
    return value[0], value[1]


def formerly(
    old: str, new: str
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Also accepts the keyword `new` under the name `old`, which older configs still use."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        @functools.wraps(function)
        def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            if old in kwargs:
                if new in kwargs:
                    raise TypeError(f"{old} is the old name of {new}: give only {new}")
                warnings.warn(f"{old} is now called {new}", DeprecationWarning, stacklevel=2)
                kwargs[new] = kwargs.pop(old)
            return function(*args, **kwargs)

        return call

    return decorate
