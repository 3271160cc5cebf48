"""Format 1 as the current format. Stored values are kept, also those that a run would now recompute."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import xarray as xr

from simstudy.detectors import get_shipped_detectors
from simstudy.results.format import CELL, CONDITION_METADATA, FORMAT_VERSION, Chunk

# Format 1 has one value of item_parameters in a directory. It stays the default there.
DEFAULT_ITEM_PARAMETERS_ATTRIBUTE = "default_item_parameters"
UNKNOWN_FINGERPRINT = "unknown"  # format 1 hashed a user's detector in a way that missed some edits


def format_shipped_fingerprint(source: str, version: int, parameters: Mapping[str, Any]) -> str:
    return f"{source} version {version} {json.dumps(parameters, sort_keys=True)}"


def _upgrade_key(key: str, item_parameters: str) -> str:
    return key if item_parameters == "estimated" else f"{key} item_parameters={item_parameters}"


def _describe_detector(argument: str) -> dict[str, str]:
    """The coordinates that format 2 adds. Every shipped detector had version 1, and no parameters."""
    match = re.search(r"detectors=\[(?:\{name:)?(\w+)[,\]]", argument)
    function: Any = match and get_shipped_detectors().get(match[1])
    return {
        "level": "person",
        "detector_factors": "{}",
        "tags": " ".join(function.traits.tags) if function else "",
        "fingerprint": format_shipped_fingerprint(function.__name__, 1, {}) if function else UNKNOWN_FINGERPRINT,
    }


def upgrade_dataset(results: xr.Dataset) -> xr.Dataset:
    if results.attrs["format_version"] == FORMAT_VERSION:
        return results
    config = json.loads(results.attrs["config"])
    item_parameters, cheater_counts = config["item_parameters"], results["n_cheaters"].values
    names = [name for name, coord in results.coords.items() if coord.dims == ("condition",)]
    factor_names = [name for name in names if name not in ("condition", "key", *CONDITION_METADATA)]
    replay_suffix = " item_parameters=estimated" * (item_parameters == "estimated")  # no longer the default
    conditions = {
        "key": [_upgrade_key(key, item_parameters) for key in results["key"].values.tolist()],
        "arguments": [arguments + replay_suffix for arguments in results["arguments"].values.tolist()],
        "data_id": results["key"].values,
        "item_parameters": [item_parameters] * len(cheater_counts),
        "has_cheaters": (cheater_counts > 0).astype(int),
        "repeats_examinees": np.zeros_like(cheater_counts),
    }
    detectors = [_describe_detector(argument) for argument in results["argument"].values]
    unit_counts = {"n_positives": cheater_counts, "n_negatives": results["n_examinees"].values - cheater_counts}
    shape = results["status"].shape
    return (
        results.assign(
            {name: (CELL, np.broadcast_to(n[:, None, None], shape).copy()) for name, n in unit_counts.items()}
        )
        .assign_coords({name: ("condition", values) for name, values in conditions.items()})
        .assign_coords({name: ("detector", [record[name] for record in detectors]) for name in detectors[0]})
        .assign_attrs(
            {DEFAULT_ITEM_PARAMETERS_ATTRIBUTE: item_parameters},
            format_version=FORMAT_VERSION,
            config=json.dumps(
                config | {"item_parameters": [item_parameters], "target_mcse": None, "save_scores": False}
            ),
            request=json.dumps(json.loads(results.attrs["request"]) | {"factors": factor_names}),
        )
    )


def upgrade_chunk(chunk: Chunk, attrs: Mapping[str, Any]) -> Chunk:
    """A chunk from the journal of the dataset with these upgraded attributes."""
    if "n_negatives" in chunk.arrays:
        return chunk
    return replace(chunk, condition=_upgrade_key(chunk.condition, attrs[DEFAULT_ITEM_PARAMETERS_ATTRIBUTE]))
