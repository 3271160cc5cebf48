"""Means over replications, with their standard errors and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy import xarray as xr
lazy from scipy.special import betaincinv, stdtrit

from simstudy.core.arrays import Bools, Floats, safe_divide
from simstudy.results.pooling import SLOPE_BANDWIDTH, get_replication_values

TAIL_PROBABILITY = 0.025  # of a 95% interval
NORMAL_QUANTILE = 1.959963984540054
ROUNDING_ERROR = 1e-12  # a smaller standard error comes from floating-point arithmetic
EMPIRICAL_CUTOFFS = ("matched", "pooled")  # their Type I error is alpha by construction


class Estimates(NamedTuple):
    estimate: Floats
    mcse: Floats
    ci_lower: Floats
    ci_upper: Floats
    n_valid: NDArray[Any]


def compute_interval(rate: Floats, mcse: Floats, replication_count: NDArray[Any]) -> tuple[Floats, Floats]:
    """The 95% Clopper–Pearson interval at the effective sample size (Korn and Graubard, 1998).

    Where the replications do not vary, as at a rate of 0 or 1, each counts as one observation: its units may all
    be flagged together, as when a detector finds a group or misses it.
    """
    t_quantile = stdtrit(np.maximum(replication_count - 1, 1), 1 - TAIL_PROBABILITY)
    effective_size = rate * (1 - rate) / (np.where(mcse > 0, mcse, np.nan) * t_quantile / NORMAL_QUANTILE) ** 2
    # A pooled cutoff has a standard error even where its rate is 0 but for rounding.
    size = np.where((effective_size > 0) & (rate * (1 - rate) > ROUNDING_ERROR), effective_size, replication_count)
    hits, misses = rate * size, (1 - rate) * size
    lower = np.where(rate == 0, 0, betaincinv(hits, misses + 1, TAIL_PROBABILITY))
    upper = np.where(rate == 1, 1, betaincinv(hits + 1, misses, 1 - TAIL_PROBABILITY))
    return np.minimum(lower, rate), np.maximum(upper, rate)


def compute_mean(values: Floats) -> tuple[Floats, Floats, NDArray[Any]]:
    """The mean over axis 1 without NaN; terms whose squares sum to its variance; and the number of values."""
    is_valid = ~np.isnan(values)
    count = is_valid.sum(1)
    mean = safe_divide(np.where(is_valid, values, 0).sum(1, float), count)
    scale = safe_divide(np.ones(count.shape), np.sqrt(count * (count - 1)))
    return mean, np.where(is_valid, values - mean[:, None], 0) * scale[:, None], count


def _remove_rounding_error(mcse: Floats) -> Floats:
    return np.where(mcse < ROUNDING_ERROR, 0, mcse)


@dataclass(frozen=True)
class Sample:
    """A measure in each replication. Units share a data set, so errors are taken across replications.

    Attributes:
        values: conditions × replications × any further axes.
        examinee_error: the standard error that no replication reduces, because all have the same examinees.
            It has the shape of `values` without the replications, as `is_exact` has.
        is_exact: where the value is fixed by construction.
        data_ids: equal for the conditions that analyse the same data sets.
    """

    values: Floats
    examinee_error: Floats
    is_exact: Bools
    data_ids: NDArray[Any]

    def select(self, *index: Any) -> Self:
        """Index the further axes."""
        return replace(
            self,
            values=self.values[:, :, *index],
            examinee_error=self.examinee_error[:, *index],
            is_exact=self.is_exact[:, *index],
        )

    def subtract(self, other: Self) -> Self:
        """The paired differences. The examinees' part is bounded as if the two were uncorrelated."""
        examinee_error = np.hypot(self.examinee_error, other.examinee_error)
        return replace(self, values=self.values - other.values, examinee_error=examinee_error)

    def compute_means(self) -> tuple[Floats, Floats, NDArray[Any]]:
        """For each condition: the mean, its standard error, and the number of replications."""
        mean, terms, count = compute_mean(self.values)
        return mean, _remove_rounding_error(np.sqrt((terms**2).sum(1) + self.examinee_error**2)), count

    def average(self, groups: Sequence[Sequence[int]]) -> tuple[Floats, Floats, NDArray[Any]]:
        """As `compute_means`, over each group of conditions with equal weights. NaN if any of them has no value."""
        mean, terms, count = compute_mean(self.values)
        variances, rows = (terms**2).sum(1), []
        for group in map(np.asarray, groups):
            _, first, data_indices = np.unique(self.data_ids[group], return_index=True, return_inverse=True)
            if len(first) == len(group):
                variance = variances[group].sum(0)
            else:  # errors on the same data set add before they are squared
                variance = sum((terms[group[data_indices == k]].sum(0) ** 2).sum(0) for k in range(len(first)))
            mcse = np.sqrt(variance + self.examinee_error[group].sum(0) ** 2) / len(group)
            rows.append((mean[group].mean(0), _remove_rounding_error(mcse), count[group].min(0) * len(first)))
        means, errors, counts = map(np.array, zip(*rows, strict=True))
        return means, errors, counts

    def estimate(self, groups: Sequence[Sequence[int]] | None = None) -> Estimates:
        """A rate with its interval, for each condition or each group of conditions."""
        mean, mcse, count = self.compute_means() if groups is None else self.average(groups)
        is_exact = self.is_exact if groups is None else np.array([self.is_exact[list(g)].all(0) for g in groups])
        rate = mean.clip(0, 1)
        lower, upper = compute_interval(rate, mcse, count)
        is_point = is_exact & ~(mcse > 0)
        return Estimates(rate, mcse, np.where(is_point, rate, lower), np.where(is_point, rate, upper), count)


def _compute_roc_slopes(results: xr.Dataset) -> Floats:
    """The slope of each condition's and detector's mean ROC curve at each alpha."""
    curves, alphas = compute_mean(results["roc"].values)[0], results["alpha"].values
    false_alarms = [0, *results["false_alarm"].values, 1]
    low, high = alphas / SLOPE_BANDWIDTH, np.minimum(alphas * SLOPE_BANDWIDTH, 1)

    def compute_slopes(curve: Floats) -> Floats:
        rates = np.interp([low, high], false_alarms, [0, *curve, 1])
        return np.asarray((rates[1] - rates[0]) / (high - low))

    return np.apply_along_axis(compute_slopes, -1, curves)


def _compute_unit_variance(results: xr.Dataset, measure: str, is_empirical: Bools) -> Floats:
    """A bound on N times the variance of a rate between samples of N examinees: p(1 − p) for a proportion.

    An empirical cutoff comes from the sample too, and its error moves the detection rate along the ROC curve.
    """
    rate = compute_mean(results[measure].values)[0].clip(0, 1)
    variance = rate * (1 - rate)
    if measure == "type1_error":
        variance *= ~is_empirical
    elif measure == "detection_rate":
        alphas = results["alpha"].values
        variance += is_empirical * (_compute_roc_slopes(results) ** 2 * alphas * (1 - alphas))[:, :, None]
    elif measure == "precision":  # by the delta method, from the two rates
        variance = variance**2 * sum(
            safe_divide(_compute_unit_variance(results, name, is_empirical), compute_mean(results[name].values)[0] ** 2)
            for name in ("detection_rate", "type1_error")
        )
    return np.asarray(variance)


def _compute_examinee_error(results: xr.Dataset, measure: str, is_empirical: Bools) -> Floats:
    """With `grid.exam`, a rate also varies with the one sample of examinees that all replications share."""
    unit_count = (results["n_positives"].values + results["n_negatives"].values).max(1)
    # N examinees form N²/2 pairs, of which N/2 are independent.
    unit_count = np.where(results["level"].values == "pair", np.sqrt(unit_count / 2), unit_count)
    variance = safe_divide(_compute_unit_variance(results, measure, is_empirical).T, unit_count.T)
    return np.asarray(np.sqrt(np.nan_to_num(variance * (results["repeats_examinees"].values > 0)).T))


def get_sample(results: xr.Dataset, measure: str) -> Sample:
    """`results` must have all its dimensions, in their standard order."""
    values = get_replication_values(results, measure)
    shape = values.shape[:1] + values.shape[2:]
    is_empirical = np.isin(results["cutoff"].values, EMPIRICAL_CUTOFFS)[:, None]
    examinee_error: Floats = np.zeros(shape)
    if results["repeats_examinees"].values.any():
        examinee_error = _compute_examinee_error(results, measure, is_empirical)
    is_exact = np.broadcast_to(is_empirical if measure == "type1_error" else False, shape)
    return Sample(values, examinee_error, is_exact, results["data_id"].values)
