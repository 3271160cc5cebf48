"""Cutoffs from the negatives of all of a condition's replications.

They serve the `pooled` cutoff, and `matched` where one data set has too few negatives for alpha. They move as
replications are added, so they are derived from the stored tails whenever results are read.
"""

from collections.abc import Iterator

import numpy as np
lazy import xarray as xr

from simstudy.core.arrays import Bools, Floats, safe_divide
from simstudy.results.distribution import compute_bucket_sizes
from simstudy.results.format import MIN_EXCEEDANCE_COUNT, RATE, Status, is_supported

RATES = ("detection_rate", "type1_error", "precision")
ADJUSTED_RATES = ("detection_rate", "precision")
SLOPE_BANDWIDTH = 1.5  # a rate's slope is taken between alpha divided and multiplied by this


def compute_rates(hits: Floats, false_alarms: Floats, positive_count: Floats, negative_count: Floats) -> list[Floats]:
    """The values of `RATES`, NaN where undefined."""
    return [
        safe_divide(hits, positive_count),
        safe_divide(false_alarms, negative_count),
        safe_divide(hits, (hits + false_alarms) * (positive_count > 0)),
    ]


class _Pool:
    """The tails of some replications. Each has the same weight, as it has in a mean over replications."""

    def __init__(self, tails: list[Floats], counts: list[Floats]) -> None:
        """Both arguments are [positives, negatives], with a row for each replication."""
        self.tails, self.counts = tails, counts
        self.bucket_sizes = [compute_bucket_sizes(count, tails[0].shape[1]) for count in counts]
        is_stored = self.bucket_sizes[1] > 0
        scores, shares = tails[1][is_stored], safe_divide(self.bucket_sizes[1], counts[1][:, None])[is_stored]
        order = scores.argsort()
        self.scores, self.cdf = scores[order], np.append(0, shares[order].cumsum()) / (counts[1] > 0).sum()

    def compute_rates(self, alpha: float) -> dict[str, Floats]:
        """Each replication's rates at the cutoff that flags the share `alpha` of the pooled negatives."""
        index = self.cdf.searchsorted(1 - alpha * (1 - 1e-9), "right") - 1
        threshold = self.scores[min(index, len(self.scores) - 1)]
        below, at_most = (self.cdf[self.scores.searchsorted(threshold, side)] for side in ("left", "right"))
        tie_weight = np.clip((alpha - (self.cdf[-1] - at_most)) / (at_most - below), 0, 1)
        hits, false_alarms = (
            (sizes * ((tail > threshold) + tie_weight * (tail == threshold))).sum(1)
            for tail, sizes in zip(self.tails, self.bucket_sizes, strict=True)
        )
        return dict(zip(RATES, compute_rates(hits, false_alarms, *self.counts), strict=True))

    def estimate_rates(self, alpha: float) -> dict[str, Floats]:
        """The rates, and their adjustments: a replication's influence on the mean rate through the cutoff."""
        low, high = alpha / SLOPE_BANDWIDTH, min(alpha * SLOPE_BANDWIDTH, 1)
        rates, low_rates, high_rates = (self.compute_rates(value) for value in (alpha, low, high))
        for name in ADJUSTED_RATES:
            if (is_defined := ~np.isnan(rates[name])).any():
                slope = (_average(high_rates[name]) - _average(low_rates[name])) / (high - low)
                excess = rates["type1_error"] - _average(rates["type1_error"][is_defined])
                rates[f"{name}_adjustment"] = np.nan_to_num(-slope * excess * is_defined.mean())
        return rates


def _average(values: Floats) -> float:
    return float(safe_divide(np.nansum(values), (~np.isnan(values)).sum()))


def _mark_pooled_rates(results: xr.Dataset) -> Bools:
    """The mask, over the dimensions `RATE`, of the rates that come from the tails."""
    has_tail = results["negative_tail"].notnull().any("rank_bucket") | (results["n_negatives"] == 0)
    is_unsupported = (results["cutoff"] == "matched") & ~is_supported(results["alpha"], results["n_negatives"])
    is_computed = (results["computed"] > 0) & (results["status"] == Status.DONE)
    is_pooled = is_computed & has_tail & (is_unsupported | (results["cutoff"] == "pooled"))
    return np.asarray(is_pooled.transpose(*RATE))


def add_pooled_rates(results: xr.Dataset) -> xr.Dataset:
    """`results` with the pooled rates of its own replications. One that even the pool cannot support is NaN."""
    if "negative_tail" not in results:
        return results
    is_pooled, alphas = _mark_pooled_rates(results), results["alpha"].values
    arrays = {name: np.where(is_pooled, np.nan, results[name].values) for name in RATES}
    arrays |= {f"{name}_adjustment": np.zeros(is_pooled.shape) for name in ADJUSTED_RATES}
    tails = [results[name].values for name in ("positive_tail", "negative_tail")]
    counts = [results[name].values for name in ("n_positives", "n_negatives")]
    for condition, detector in np.argwhere(is_pooled.any((1, 3, 4))):
        pools: dict[bytes, _Pool] = {}
        for cutoff, alpha in np.argwhere(is_pooled[condition, :, detector].any(0)):
            rows = is_pooled[condition, :, detector, cutoff, alpha]
            cells = (condition, rows, detector)
            if is_supported(alphas[alpha], counts[1][cells].sum()):
                if (key := rows.tobytes()) not in pools:
                    pools[key] = _Pool([tail[cells] for tail in tails], [count[cells] for count in counts])
                for name, values in pools[key].estimate_rates(alphas[alpha]).items():
                    arrays[name][*cells, cutoff, alpha] = values
    attrs = {name: results[name].attrs for name in RATES}
    return results.assign({name: (RATE, values, attrs.get(name)) for name, values in arrays.items()})


def get_replication_values(results: xr.Dataset, measure: str) -> Floats:
    """A measure's values, adjusted so that their spread includes the sampling error of a pooled cutoff."""
    values: Floats = results[measure].values
    return values + results[name].values if (name := f"{measure}_adjustment") in results else values


def iter_pooling_notices(results: xr.Dataset) -> Iterator[str]:
    """A line for each cutoff and alpha at which the data sets have too few negatives."""
    if "negative_tail" not in results:
        return
    is_pooled, detectors = _mark_pooled_rates(results), results["detector"].values
    has_no_rate = is_pooled.any(1) & np.isnan(results["type1_error"].values).all(1)
    for cutoff, alpha in np.argwhere(is_pooled.any((0, 1, 2))):
        cutoff_name, alpha_value = results["cutoff"].values[cutoff], results["alpha"].values[alpha]
        subject = f"{cutoff_name} at alpha={alpha_value:g}"
        cause = f"fewer than {MIN_EXCEEDANCE_COUNT} honest units beyond the cutoff"
        if cutoff_name == "matched":
            names = ", ".join(detectors[is_pooled[..., cutoff, alpha].any((0, 1))])
            yield f"{subject} pools the replications for {names}, where one data set has {cause}."
        if names := ", ".join(detectors[has_no_rate[..., cutoff, alpha].any(0)]):
            yield f"{subject} has no row for {names} where all replications together have {cause}. Add replications."
