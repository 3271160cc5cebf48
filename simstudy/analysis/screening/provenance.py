"""What identifies one run: its date, the version, the options and the input files."""

import datetime
import hashlib
import importlib.metadata
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from simstudy.data.reader_options import FILE_FIELD_NAMES, format_option

FILE_ARGUMENTS = ("responses", "items", "units", "distractors", *FILE_FIELD_NAMES)


def _describe_input(source: Any) -> str:
    if isinstance(source, str | PathLike):
        with (path := Path(source).expanduser()).open("rb") as file:
            return f"{path.name}; SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"
    table = pd.DataFrame(source)
    digest = hashlib.sha256(repr(list(table)).encode() + np.asarray(pd.util.hash_pandas_object(table)).tobytes())
    return f"a table in memory; fingerprint {digest.hexdigest()}"


def describe_run(arguments: Mapping[str, Any]) -> dict[str, str]:
    description = {
        "Date": datetime.datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        "Version": f"simstudy {importlib.metadata.version('simstudy')}",
    }
    for name, value in arguments.items():
        if value is not None:
            text = (
                ",".join(map(str, value)) if isinstance(value, list | tuple) and name not in FILE_ARGUMENTS else value
            )
            label = "Responses" if name == "responses" else format_option(name)
            description[label] = _describe_input(value) if name in FILE_ARGUMENTS else str(text)
    return description
