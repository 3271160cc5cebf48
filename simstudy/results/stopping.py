"""The rule of `target_mcse`: how many of a condition's replications count.

It reads only the first n replications at each checkpoint n, so its result depends neither on the order in which they
were computed nor on further ones that are stored.
"""

import math

import numpy as np
lazy import xarray as xr

from simstudy.results.estimates import compute_mean
from simstudy.results.format import Status
from simstudy.results.pooling import RATES, add_pooled_rates, get_replication_values

FIRST_CHECKPOINT = 20  # a standard deviation from fewer replications is too uncertain to stop on
GROWTH_RANGE = (1.1, 4.0)  # bounds the number of checkpoints, and the overshoot of an early estimate


def _compute_max_mcse(results: xr.Dataset) -> float:
    """The largest standard error that replications can reduce; infinite while they are too few for a pooled rate."""
    pooled = add_pooled_rates(results)
    is_pooled = (
        pooled["cutoff"].isin(["matched", "pooled"]) & (pooled["status"] == Status.DONE) & (pooled["n_negatives"] > 0)
    )
    if (is_pooled & pooled["type1_error"].isnull().all("replication")).any():
        return math.inf
    max_mcse = 0.0
    for measure in (*RATES, "auc"):
        _, error_terms, _ = compute_mean(get_replication_values(pooled, measure))
        max_mcse = float(np.nanmax(np.linalg.norm(error_terms, axis=1), initial=max_mcse))
    return max_mcse


def find_replication_count(results: xr.Dataset, target_mcse: float, max_count: int) -> int:
    """The first checkpoint that is precise enough or not yet computed. `results` has one condition."""
    is_complete = (results["computed"].values > 0).all((0, 2, 3, 4))
    count = FIRST_CHECKPOINT
    while count < max_count and is_complete[:count].sum() == count:
        ratio = _compute_max_mcse(results.isel(replication=slice(count))) / target_mcse
        if ratio <= 1:
            break
        count = math.ceil(count * np.clip(ratio**2, *GROWTH_RANGE))
    return min(count, max_count)


def count_imprecise_conditions(results: xr.Dataset, target_mcse: float) -> int:
    conditions = (results.isel(condition=slice(index, index + 1)) for index in range(results.sizes["condition"]))
    return sum(_compute_max_mcse(condition) > target_mcse for condition in conditions)
