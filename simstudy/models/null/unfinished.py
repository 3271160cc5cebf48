"""Examinees who stopped early, and whose remaining items were scored 0 (the HYBRID model of Yamamoto, 1995)."""

import numpy as np

from simstudy.core.arrays import Bools, Floats, iter_row_blocks
from simstudy.models.em.latent import LatentFit, fit_latent
from simstudy.models.em.likelihood import Answers
from simstudy.models.irt.items import logistic
from simstudy.models.null.fit import NullModel

MIN_RUN_LENGTH = 3
ROUND_COUNT = 4
MIN_LOG_POSTERIOR_GAIN = 15.0


def find_trailing_zeros(responses: Floats) -> Bools:
    """The zeros after each examinee's last point, where there are at least `MIN_RUN_LENGTH` and a point before."""
    scored = np.logical_or.accumulate(responses[:, ::-1] > 0, axis=1)[:, ::-1]
    zeros = ~scored & (responses == 0)
    return np.asarray(zeros & ((zeros.sum(1) >= MIN_RUN_LENGTH) & scored[:, 0])[:, None])


def _compute_log_odds(fit: LatentFit, share: float, answers: Answers) -> tuple[Floats, float]:
    """Each examinee's log odds of having stopped, at a uniformly distributed item; and the log-likelihood."""
    x, zeros = answers.responses, find_trailing_zeros(answers.responses)
    finished = fit.expect(answers).log_marginal + np.log(1 - share)
    stopped = fit.expect(answers.with_responses(np.where(zeros, np.nan, x))).log_marginal + np.log(share / x.shape[1])
    stopped[~zeros.any(1)] = -np.inf
    return stopped - finished, float(np.logaddexp(stopped, finished).sum(dtype=float))


def find_not_reached(null: NullModel) -> Bools:
    """The cells that were probably not reached; none unless stopping clearly explains the sample.

    A plain fit takes stopping for low ability, so the items are refitted with each truncated row weighted by its
    probability of having stopped.
    """
    responses, sample = null.responses, null.sample
    x, zeros = sample.responses, find_trailing_zeros(sample.responses)
    rows = np.flatnonzero(zeros.any(1))
    both = sample.with_responses(np.vstack([x, np.where(zeros, np.nan, x)[rows]]))
    fit, stopped = null.fit, 0.5 * zeros.any(1)
    for _ in range(ROUND_COUNT):
        weighted = both.with_row_weights(np.append(1 - stopped, stopped[rows]))
        fit = fit_latent(fit, weighted, free_ability=True, min_gain=null.min_gain, max_iterations=8)
        share = (stopped.sum() + 1) / (len(x) + 2)
        log_odds, log_likelihood = _compute_log_odds(fit, share, sample)
        stopped = logistic(log_odds.astype(float))
    if log_likelihood < null.fit.expect(sample).log_likelihood + MIN_LOG_POSTERIOR_GAIN:
        return np.zeros(responses.shape, bool)
    blocks = (sample.with_responses(responses[block]) for block in iter_row_blocks(len(responses), len(fit.weights)))
    log_odds = np.concatenate([_compute_log_odds(fit, share, answers)[0] for answers in blocks])
    return np.asarray(find_trailing_zeros(responses) & (log_odds > 0)[:, None])
