"""Statistics of changed answers. An answer is changed if its first and final options are both known, and differ."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from simstudy.core.arrays import Floats, iter_row_blocks, safe_divide
from simstudy.detectors.distributions import Normal
from simstudy.errors import InputError
from simstudy.models.irt.ability import estimate_modal_ability
from simstudy.models.irt.curves import Curves
from simstudy.plugins.detector import detector
from simstudy.plugins.fits import Fits

CONTINUITY_CORRECTION = 0.5


def _split_responses(fits: Fits, options: Floats, initial_options: Floats) -> tuple[Floats, Floats]:
    """The scores of the changed answers and of the unchanged ones, each with NaN for the others."""
    responses, _ = fits.modelled
    is_changed = (np.abs(options - initial_options) > 0)[:, ~np.isnan(fits.irt.items.a)]
    if not is_changed.any():
        raise InputError("no answer in initial_options differs from the final one")
    return np.where(is_changed, responses, np.nan), np.where(is_changed, np.nan, responses)


def _compute_gains(fits: Fits, options: Floats, initial_options: Floats) -> tuple[Floats, Floats]:
    """Σ(x − P) and ΣPQ over each examinee's changed answers, with P at the ability from the unchanged ones."""
    (changed, unchanged), (_, items) = _split_responses(fits, options, initial_options), fits.modelled
    p = items.expected(estimate_modal_ability(unchanged, items)).T
    is_changed = ~np.isnan(changed)
    gains, variances = (changed - p).sum(1, where=is_changed), (p * (1 - p)).sum(1, where=is_changed)
    return np.nan_to_num(gains), np.nan_to_num(variances)  # NaN: no unchanged answer


@detector(null=Normal(), data="binary")
def edi(fits: Fits, options: Floats, initial_options: Floats) -> Floats:
    """The erasure detection index: the z-score of the changes that end right (Wollack, Cohen and Eckerly, 2015)."""
    gains, variances = _compute_gains(fits, options, initial_options)
    return safe_divide(gains - CONTINUITY_CORRECTION, np.sqrt(variances))


@detector(level="group", null=Normal(), data="binary")
def edi_group(fits: Fits, options: Floats, initial_options: Floats, groups: NDArray[Any]) -> pd.Series:
    """`edi` of all the changed answers of a group's members (Wollack and Eckerly, 2017)."""
    gains, variances = (
        pd.Series(sums).groupby(groups).sum() for sums in _compute_gains(fits, options, initial_options)
    )
    return pd.Series(safe_divide(gains - CONTINUITY_CORRECTION, np.sqrt(variances)), gains.index)


@detector(null=Normal(), data="binary")
def l_erasure(fits: Fits, options: Floats, initial_options: Floats) -> Floats:
    """The signed likelihood-ratio test of a higher ability on changed answers (Sinharay, Duong and Wood, 2017)."""
    parts, (responses, items) = _split_responses(fits, options, initial_options), fits.modelled
    abilities = [estimate_modal_ability(part, items) for part in parts]

    def compute_log_likelihood(scores: Floats, theta: Floats) -> Floats:
        blocks = (Curves(scores[rows], items, theta[rows]) for rows in iter_row_blocks(len(theta), 4 * len(items)))
        return np.concatenate([curves.observed(curves.log_p).sum(0) for curves in blocks])

    gain = sum(map(compute_log_likelihood, parts, abilities, strict=True)) - compute_log_likelihood(
        responses, fits.ability()
    )
    return np.asarray(np.sign(abilities[0] - abilities[1]) * np.sqrt(np.maximum(2 * gain, 0)))
