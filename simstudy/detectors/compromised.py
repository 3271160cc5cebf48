"""Tests of a higher ability on known compromised items than on the secure ones (Sinharay, 2017)."""

from collections.abc import Callable

import numpy as np

from simstudy.core.arrays import Bools, Floats, safe_divide
from simstudy.detectors.distributions import Normal
from simstudy.errors import InputError
from simstudy.models.irt.ability import estimate_modal_ability
from simstudy.models.irt.curves import Curves
from simstudy.plugins.detector import detector
from simstudy.plugins.fits import Fits


def _compute_signed_root(fits: Fits, compromised: Bools, evidence: Callable[[Curves, Curves], Floats]) -> Floats:
    """√(Σ evidence), signed by the higher ability. `evidence` gets a part at its own ability, then the joint one."""
    exposed = compromised[~np.isnan(fits.irt.items.a)]
    if exposed.all() or not exposed.any():
        raise InputError("both the compromised and the secure items need one that varies")

    def compute_statistic(overall: Curves) -> Floats:
        parts = [(overall.responses[:, mask], overall.items[mask]) for mask in (exposed, ~exposed)]
        separate = [Curves(*part, estimate_modal_ability(*part)) for part in parts]
        total = sum(evidence(part, Curves(part.responses, part.items, overall.theta)) for part in separate)
        return np.asarray(np.sign(separate[0].theta - separate[1].theta) * np.sqrt(np.maximum(total, 0)))

    return fits.at_ability(compute_statistic)


@detector(tail="upper", null=Normal())
def l_s(fits: Fits, compromised_items: Bools) -> Floats:
    """The signed likelihood-ratio test of one ability against two (Sinharay, 2017)."""

    def compute_deviance(separate: Curves, joint: Curves) -> Floats:
        return np.asarray(2 * separate.observed(separate.log_p - joint.log_p).sum(0))

    return _compute_signed_root(fits, compromised_items, compute_deviance)


@detector(tail="upper", null=Normal())
def r_s(fits: Fits, compromised_items: Bools) -> Floats:
    """The signed score test of one ability against two (Sinharay, 2017)."""

    def compute_score_statistic(_: Curves, joint: Curves) -> Floats:
        return safe_divide(joint.observed(joint.slope).sum(0) ** 2, joint.expected(joint.slope**2).sum(0))

    return _compute_signed_root(fits, compromised_items, compute_score_statistic)
