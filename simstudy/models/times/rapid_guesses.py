"""Rapid guesses at the end of a test. On scores alone, the guessers resemble a weak group that knew the early items."""

import numpy as np

from simstudy.core.arrays import Bools, Floats

# A tenth of a typical time (Wise and Ma, 2012). A high quantile stays typical when most examinees guess on an item.
RAPID_TIME_SHARE, TYPICAL_QUANTILE = 0.1, 0.9
MIN_RUN_LENGTH = 3
MAX_SCORE_SHARE = 0.75  # a rapid run with a higher share of maximum scores may be recall


def find_final_guesses(responses: Floats, times: Floats) -> Bools:
    """The rapid answers after each examinee's last other one, except on items that would then be constant."""
    typical = np.array([np.quantile(t[t > 0], TYPICAL_QUANTILE) if (t > 0).any() else np.inf for t in times.T])
    precedes_effort = np.logical_or.accumulate((times >= RAPID_TIME_SHARE * typical)[:, ::-1], axis=1)[:, ::-1]
    is_rapid = (times > 0) & ~precedes_effort
    lengths, maximum_counts = is_rapid.sum(1), (is_rapid & (responses == np.fmax.reduce(responses))).sum(1)
    is_guesser = precedes_effort[:, 0] & (lengths >= MIN_RUN_LENGTH) & (maximum_counts <= MAX_SCORE_SHARE * lengths)
    guesses = is_rapid & is_guesser[:, None]
    remaining = np.where(guesses, np.nan, responses)
    return np.asarray(guesses & (np.fmax.reduce(remaining) > np.fmin.reduce(remaining)))
