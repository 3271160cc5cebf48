"""Factor-analytic person fit (Ferrando, 2007; Clark, 2010).

e is an examinee's residual at their Bartlett scores, ψ an item's uniqueness, J the number of items answered.
"""

from typing import Any

import numpy as np
lazy from scipy import special

from simstudy.core.arrays import Floats, safe_divide
from simstudy.detectors.distributions import ChiSquare, Normal
from simstudy.detectors.sparse import find_invalid_correlations
from simstudy.plugins.detector import detector
from simstudy.plugins.fits import Fits


def _count_answers(fits: Fits) -> Any:
    """J: one int if no answer is missing, else an array."""
    responses = fits.informative
    return responses.shape[1] if fits.complete else (~np.isnan(responses)).sum(1)


def _compute_lco_p_values(fits: Fits) -> Floats:
    return np.asarray(special.chdtrc(_count_answers(fits) - 1, lco(fits)))


@detector(
    tail="upper", p_values=_compute_lco_p_values, sparse_check=find_invalid_correlations, version=1, tags=("loadings",)
)
def lco(fits: Fits) -> Floats:
    """Σ e²/ψ under one factor, referred to χ²(J − 1) (Ferrando, 2007)."""
    return fits.factor(1).lco


@detector(
    tail="upper", null=Normal(), sparse_check=find_invalid_correlations, version=1, tags=("loadings", "thesis_baseline")
)
def lcz(fits: Fits) -> Floats:
    """lco made normal: √(2 lco) − √(2(J − 1) − 1) (Ferrando, 2007)."""
    return np.asarray(np.sqrt(2 * lco(fits)) - abs(2 * _count_answers(fits) - 3) ** 0.5)  # lco is NaN if J < 2


@detector(
    tail="upper",
    null=ChiSquare(1),
    sparse_check=find_invalid_correlations,
    version=1,
    tags=("loadings", "thesis_proposal"),
)
def lco_diff(fits: Fits) -> Floats:
    """lco under one factor less lco under two: what a second factor explains of this examinee (Clark, 2010)."""
    return fits.factor(1).lco - fits.factor(2).lco


@detector(tail="upper", sparse_check=find_invalid_correlations, version=1, tags=("loadings",))
def lico(fits: Fits) -> Floats:
    """The mean-square form of lco: J/(J − 1) × Σ e² / Σ ψ (Ferrando, Vigil-Colet and Lorenzo-Seva, 2016)."""
    fit, n = fits.factor(1), _count_answers(fits)
    squares = fit.residuals**2
    return safe_divide(n * np.nansum(squares, 1), (n - 1) * (~np.isnan(squares) @ fit.uniquenesses))
