"""The part of stored results that the last run requested."""

import json
from typing import Any

import numpy as np
lazy import xarray as xr

from simstudy.results.cells import Cells
from simstudy.results.format import VARIABLES, Status
from simstudy.results.pooling import add_pooled_rates
from simstudy.results.stopping import find_replication_count


def _select_labels(cells: Cells) -> xr.Dataset:
    results, request = cells.build_raw_dataset(), json.loads(cells.attrs["request"])
    selection: dict[str, Any] = {"replication": slice(request["replications"])}
    for dim in ("condition", "detector", "cutoff", "alpha"):
        if (indices := results.indexes[dim].get_indexer(request[dim]).tolist()) != list(range(results.sizes[dim])):
            selection[dim] = indices
    unrequested = [name for name in cells.list_factor_names() if name not in (*request["factors"], "item_parameters")]
    if not json.loads(cells.attrs["config"])["save_scores"]:
        unrequested += ["score", "truth", "pair_index", "score_slot", "pair_slot"]
    results = results.drop_vars(unrequested, errors="ignore").assign_attrs(factors=json.dumps(request["factors"]))
    return results.isel(selection)


def allocate_replications(cells: Cells) -> list[int]:
    """For each requested condition, the number of replications that it needs, as far as the stored ones tell.

    `cells` are extended to hold them.
    """
    config, request = json.loads(cells.attrs["config"]), json.loads(cells.attrs["request"])
    counts = [request["replications"]] * len(request["condition"])
    if config["target_mcse"] is not None:
        results = _select_labels(cells)
        for index, max_count in enumerate(counts):
            condition = results.isel(condition=slice(index, index + 1))
            counts[index] = find_replication_count(condition, config["target_mcse"], max_count)
    cells.add_labels({"replication": range(max(counts))})
    return counts


def select_requested(cells: Cells) -> xr.Dataset:
    """The requested cells in the request's order, with the values that a run of that request alone gives."""
    counts = np.array(allocate_replications(cells))
    results = _select_labels(cells).isel(replication=slice(counts.max()))
    if (is_surplus := results["replication"].values >= counts[:, None]).any():
        results = results.copy(deep=True)
        for name, variable in VARIABLES.items():
            if name in results and "replication" in variable.dims:
                results[name].values[is_surplus] = Status.NOT_REQUESTED if name == "status" else variable.fill_value
    return add_pooled_rates(results)
