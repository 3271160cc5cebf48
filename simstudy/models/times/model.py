"""The log-normal model (van der Linden, 2006): log seconds = intensity − speed + noise with SD 1 / discrimination."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.core.arrays import Bools, Floats, Ints, make_read_only, safe_divide

MAX_ITERATIONS, TOLERANCE = 200, 1e-5
MIN_VARIANCE = 1e-4  # of log seconds; keeps the discrimination of constant times finite


@dataclass(frozen=True)
class TimeItems:
    """The time parameters of J items."""

    intensity: Floats
    discrimination: Floats

    def __getitem__(self, index: Bools | Ints | slice) -> TimeItems:
        return TimeItems(self.intensity[index], self.discrimination[index])

    def draw(self, speed: Floats, rng: np.random.Generator) -> Floats:
        """Seconds, examinees × items."""
        noise = rng.standard_normal((len(self.intensity), len(speed))).T
        return np.asarray(np.exp(noise / self.discrimination + self.intensity - speed[:, None]))


@dataclass(frozen=True)
class LogTimes:
    """Examinees × items. `observed` is 1 where the time is known; elsewhere both arrays are 0."""

    values: Floats
    observed: Floats

    @classmethod
    def from_seconds(cls, times: Floats) -> LogTimes:
        is_observed = times > 0
        values = np.where(is_observed, times, 1.0)
        return cls(np.log(values, out=values), is_observed.astype(float))


def fit_time_items(log_times: LogTimes, row_weights: Floats | None = None) -> TimeItems:
    """Marginal maximum likelihood by EM, for a normal speed with mean 0.

    Each item's variance has one pseudo-observation at the pooled variance, so that an item with one time has a fit.
    """
    y, observed = log_times.values, log_times.observed
    weights = (np.ones(len(y)) if row_weights is None else row_weights) * observed.any(1)
    total = max(weights.sum(), 1e-9)
    counts, sums, squares = np.maximum(weights @ observed, 1e-9), weights @ y, weights @ y**2
    intensity, precision, speed_variance = sums / counts, np.ones(y.shape[1]), 1.0
    for _ in range(MAX_ITERATIONS):
        posterior_variance = 1 / (observed @ precision + 1 / speed_variance)
        speed = (observed @ (precision * intensity) - y @ precision) * posterior_variance
        speed -= weights @ speed / total  # parameter expansion: plain EM moves this mean very slowly
        weighted_speed, second_moment = weights * speed, weights * (speed**2 + posterior_variance)
        previous = np.concatenate([intensity, precision**-0.5])
        intensity = (sums + weighted_speed @ observed) / counts
        errors = np.maximum(squares + 2 * weighted_speed @ y + second_moment @ observed - counts * intensity**2, 0)
        precision = 1 / np.maximum((errors + errors.sum() / counts.sum()) / (counts + 1), MIN_VARIANCE)
        speed_variance = max(second_moment.sum() / total, MIN_VARIANCE)
        if np.abs(np.concatenate([intensity, precision**-0.5]) - previous).max() < TOLERANCE:
            break
    return TimeItems(make_read_only(intensity), make_read_only(np.sqrt(precision)))


@dataclass(frozen=True)
class TimeFit:
    """An exam's times beside the model. Sums run over the items whose time is known."""

    log_times: LogTimes
    items: TimeItems

    @cached_property
    def precision(self) -> Floats:
        return self.items.discrimination**2

    def estimate_speed(self, selected: Bools | bool = True) -> tuple[Floats, Floats]:
        """The maximum-likelihood speed on the `selected` items, and its information; NaN and 0 with no time."""
        precision, observed = self.precision * selected, self.log_times.observed
        information = observed @ precision
        total = observed @ (precision * self.items.intensity) - self.log_times.values @ precision
        return safe_divide(total, information), information

    @cached_property
    def speed(self) -> Floats:
        return make_read_only(self.estimate_speed()[0])

    @cached_property
    def time_counts(self) -> Floats:
        """The number of known times of each examinee."""
        return np.asarray(self.log_times.observed.sum(1))

    @cached_property
    def filled_residuals(self) -> Floats:
        """Log time − (intensity − speed), and 0 where the time is unknown."""
        residuals = self.log_times.values - self.items.intensity
        residuals += np.nan_to_num(self.speed)[:, None]
        residuals *= self.log_times.observed
        return make_read_only(residuals)

    @cached_property
    def residuals(self) -> Floats:
        """The same with NaN where the time is unknown. A negative value is faster than expected."""
        return make_read_only(np.where(self.log_times.observed, self.filled_residuals, np.nan))

    @property
    def expected_times(self) -> Floats:
        """The median seconds of each examinee on each item, at their own speed."""
        return np.asarray(np.exp(self.items.intensity - self.speed[:, None]))

    def draw_null_times(self, rng: np.random.Generator) -> Floats:
        """Seconds from the model, with the same speeds and unknown cells."""
        return np.where(self.log_times.observed, self.items.draw(self.speed, rng), np.nan)
