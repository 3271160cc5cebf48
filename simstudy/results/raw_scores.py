"""scores.parquet: the raw scores that `save_scores` stores, with a row for each."""

from pathlib import Path

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy import xarray as xr

from simstudy.levels.pair import split_pair_indices
from simstudy.results.format import TruthCode, get_factor_names


def _build_table(results: xr.Dataset, condition: int) -> pa.Table:
    truth = results["truth"].values[condition]
    replications, detectors, slots = cells = np.nonzero(truth != TruthCode.PADDING)
    is_pair = (results["level"].values == "pair")[detectors]
    indices, target_indices = slots.copy(), np.zeros_like(slots)
    if is_pair.any():
        pair_indices = results["pair_index"].values[condition][tuple(axis[is_pair] for axis in cells)]
        indices[is_pair], target_indices[is_pair] = split_pair_indices(pair_indices)
    conditions = np.full(len(slots), condition)
    columns = {name: pa.array(results[name].values.tolist()).take(conditions) for name in get_factor_names(results)}
    return pa.table(
        columns
        | {"replication": results["replication"].values[replications]}
        | {name: pa.array(results[name].values.tolist()).take(detectors) for name in ("detector", "level")}
        | {"index": indices, "target_index": pa.array(target_indices, mask=~is_pair)}
        | {"score": results["score"].values[condition][cells], "truth": (truth[cells] == TruthCode.POSITIVE).view("i1")}
    )


def write_scores(results: xr.Dataset, path: Path) -> None:
    """One condition at a time, so that memory stays bounded."""
    first = _build_table(results, 0)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for condition in range(1, results.sizes["condition"]):
            writer.write_table(_build_table(results, condition))
