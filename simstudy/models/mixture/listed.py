"""Membership of a group that recalls a known list of items, for a calibration that the group does not bias."""

from dataclasses import replace

import numpy as np

from simstudy.core.arrays import Bools, Floats
from simstudy.models.irt.items import logistic
from simstudy.models.mixture.model import MAX_LABEL_LOGIT, compute_log_odds
from simstudy.models.mixture.starts import create_broad_starts
from simstudy.models.null.fit import NullModel
from simstudy.models.times.contrast import TimeContrasts


def estimate_honest_probability(responses: Floats, model: str, listed: Bools, times: Floats | None = None) -> Floats:
    """Each examinee's posterior probability of not belonging to a group that recalls the `listed` items."""
    contrasts = None if times is None else TimeContrasts.estimate(times, responses)
    null = NullModel.estimate(responses, model).with_times(contrasts)
    start = next(create_broad_starts(null, [listed]))
    start = replace(start, labels=np.where(listed, MAX_LABEL_LOGIT, -MAX_LABEL_LOGIT))
    mixture = start.refine(null.sample, null.min_gain, 60, relabel=False)
    return logistic(-compute_log_odds([mixture], null, null.responses, contrasts)[0])
