"""Factors' values, which in Python may be any objects, in forms that are the same in every process."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from simstudy.core.overrides import format_override
from simstudy.plugins.loading import resolve_plugin

MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def describe_object(value: Any) -> str:
    return MEMORY_ADDRESS.sub("", repr(value))


def convert_to_plain(value: Any) -> Any:
    """A value that a command line can express: a function becomes FILE:FUNCTION, and an array a list."""
    if callable(value):
        return resolve_plugin(value, "function", {})[2]
    if isinstance(value, Mapping):
        return {key: convert_to_plain(part) for key, part in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Sequence):
        return [convert_to_plain(part) for part in value]
    return value if isinstance(value, int | float | None) else describe_object(value)


def convert_column(values: Sequence[Any]) -> list[Any]:
    """One factor's values as all numbers or all text. None and NaN, which mean no value, become NaN or ""."""
    plain = [math.nan if value is None else convert_to_plain(value) for value in values]
    if all(isinstance(value, int | float) for value in plain):
        return plain
    return [value if isinstance(value, str) else "" if value is math.nan else format_override(value) for value in plain]
