"""The parameters that generate an exam's times."""

from dataclasses import dataclass

import numpy as np

from simstudy.core.arrays import Floats
from simstudy.models.times.model import LogTimes, TimeFit, TimeItems


@dataclass(frozen=True)
class TimePopulation:
    """Given ability θ, speed is normal with mean `slope` × θ and SD `residual_sd`, in both classes.

    A cheater's log time is lower by `shift` on each exposed item.
    """

    items: TimeItems
    slope: float
    residual_sd: float
    shift: float

    def draw(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """Honest seconds, examinees × items."""
        return self.items.draw(rng.normal(self.slope * theta, self.residual_sd), rng)

    def compute_log_likelihood(self, times: Floats, theta: Floats, shifts: Floats) -> Floats:
        """At each of `theta` (rows) for each examinee (columns), with speed integrated out, up to a constant.

        `shifts` lower the items' intensities.
        """
        fit = TimeFit(LogTimes.from_seconds(times), TimeItems(self.items.intensity - shifts, self.items.discrimination))
        speed, information = fit.estimate_speed()
        speed_precision = information / (1 + information * self.residual_sd**2)
        speed_misfit = speed_precision * (np.nan_to_num(speed) - self.slope * theta[:, None]) ** 2
        return np.asarray(-0.5 * (fit.filled_residuals**2 @ fit.precision + speed_misfit))
