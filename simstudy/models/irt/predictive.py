"""The posterior predictive check of an examinee's log-likelihood."""

import numpy as np

from simstudy.core.arrays import Floats, iter_row_blocks
from simstudy.models.em.likelihood import normalise
from simstudy.models.irt.ability import iter_log_likelihoods
from simstudy.models.irt.items import Items

DRAW_COUNT = 1000
TIE_TOLERANCE = 1e-4


def predictive_p(responses: Floats, items: Items, prior_sd: float, rng: np.random.Generator) -> Floats:
    """P(a replicate of the answered items is at most as likely), averaged over the posterior of ability.

    Every examinee meets the same replicates at an ability node, so the result does not depend on row order.
    """
    # A long test has a narrow posterior; in a short one, p jumps wherever two patterns change places.
    half_node_count = int(np.clip(max(3.5 * np.sqrt(len(items)), 400 / len(items)), 18, 100))
    theta = np.linspace(-4.5, 4.5, 2 * half_node_count) * prior_sd
    observed = np.concatenate(list(iter_log_likelihoods(responses, items, theta)), axis=1)
    posterior = observed - 0.5 * (theta[:, None] / prior_sd) ** 2
    normalise(posterior)
    posterior[posterior < 1e-4] = 0
    answered = np.ascontiguousarray(~np.isnan(responses), np.float32)
    complete = answered.all()
    log_p = np.log(items.probabilities(theta)).astype(np.float32)
    p = np.zeros(len(responses))
    for node, (ability, seed) in enumerate(zip(theta, rng.spawn(len(theta)), strict=True)):
        if not len(rows := np.flatnonzero(posterior[node])):
            continue
        replicates = items.draw(np.full(DRAW_COUNT, ability), seed).T.astype(int)
        terms = np.take_along_axis(log_p[:, :, node].T, replicates, 1)
        limits = (observed[node, rows] * (1 - 1e-6) + TIE_TOLERANCE).astype(np.float32)
        if complete:
            below = np.sort(terms.sum(0)).searchsorted(limits, "right")
        else:
            blocks = iter_row_blocks(len(rows), DRAW_COUNT)
            below = np.concatenate([(answered[rows[r]] @ terms <= limits[r, None]).sum(1, np.int16) for r in blocks])
        p[rows] += posterior[node, rows] * (below + 0.5) / (DRAW_COUNT + 0.5)
    return np.where(answered.any(1), p / posterior.sum(0), np.nan)
