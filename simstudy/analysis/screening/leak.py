"""What a leak gained the examinees who used it."""

import numpy as np
lazy import pandas as pd
lazy from scipy import special

from simstudy.core.arrays import Bools, Floats
from simstudy.models.irt.ability import iter_log_likelihoods
from simstudy.models.irt.items import Items

THETA = np.linspace(-5, 5, 81)
PRIOR_ITERATION_COUNT = 30
PRIOR_WEIGHT = 2  # of the honest examinees' N(0, 1) in the members' distribution of ability, in examinees


def _estimate_posteriors(responses: Floats, items: Items) -> Floats:
    """Nodes × members. The prior is normal and fitted to the members, who may be weaker than the rest."""
    log_likelihoods, mean, variance = np.hstack(list(iter_log_likelihoods(responses, items, THETA))), 0.0, 1.0
    for _ in range(PRIOR_ITERATION_COUNT):
        posteriors = special.softmax(log_likelihoods - (THETA[:, None] - mean) ** 2 / (2 * variance), 0)
        weights = posteriors.sum(1) / (len(responses) + PRIOR_WEIGHT)
        mean = float(weights @ THETA)
        variance = float(weights @ (THETA - mean) ** 2 + 1 - weights.sum())
    return np.asarray(posteriors)


def estimate_gains(
    responses: Floats, items: Items, exposed: Bools, totals: Floats, cut_score: float | None
) -> pd.DataFrame:
    """For each member: the total expected without the leak, from their ability on the secure items.

    With `cut_score`, also the probability of passing without it, by the normal approximation at each ability.
    """
    posteriors = _estimate_posteriors(np.asfortranarray(responses[:, ~exposed]), items[~exposed])
    probabilities, answered = items[exposed].probabilities(THETA), ~np.isnan(responses[:, exposed].T)
    scores = np.arange(len(probabilities))
    item_means, item_squares = np.tensordot(scores, probabilities, 1), np.tensordot(scores**2, probabilities, 1)
    means = item_means.T @ answered + totals - np.nansum(responses[:, exposed], 1)
    expected = (posteriors * means).sum(0)
    table = pd.DataFrame({"score_without_leak": expected, "leak_gain": totals - expected})
    if cut_score is not None:
        deviations = np.sqrt(np.maximum((item_squares - item_means**2).T @ answered, 1e-9))
        passing = (posteriors * special.ndtr((means - np.ceil(cut_score) + 0.5) / deviations)).sum(0)
        table["pass_probability_without_leak"] = passing
        table["pass_depends_on_leak"] = ((totals >= cut_score) & (passing < 0.5)).astype(int)
    return table
