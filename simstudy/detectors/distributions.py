"""The shipped detectors' reference distributions, which spare every worker the import of scipy.stats."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from simstudy.core.arrays import Floats

MIN_TAIL_PROBABILITY = 1e-300


def compute_log_chi_square_tail(x: Floats, df: Floats) -> Floats:
    """log P(χ² > x). Where the probability underflows, it is the first term of its continued fraction."""
    p = special.chdtrc(df, x)
    log_p, is_far = np.log(np.maximum(p, MIN_TAIL_PROBABILITY)), p < MIN_TAIL_PROBABILITY
    a, z = df[is_far] / 2, x[is_far] / 2
    log_p[is_far] = a * np.log(z) - z - special.gammaln(a) - np.log(z + 1 - a)
    return np.asarray(log_p)


@dataclass(frozen=True)
class Normal:
    def ppf(self, p: Floats) -> Floats:
        return np.asarray(special.ndtri(p))

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(special.ndtr(x))


@dataclass(frozen=True)
class ChiSquare:
    df: int

    def ppf(self, p: Floats) -> Floats:
        return np.asarray(special.chdtri(self.df, 1 - p))

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(special.chdtr(self.df, np.maximum(x, 0)))


@dataclass(frozen=True)
class Uniform:
    def ppf(self, p: Floats) -> Floats:
        return p

    def cdf(self, x: Floats) -> Floats:
        return np.clip(x, 0, 1)
