"""Statistics of matching answers. An answer is the chosen option if the exam has options, and otherwise the score.

M is a pair's number of matches, over the items that both answered.
"""

import numpy as np

from simstudy.core.arrays import Floats, Ints, safe_divide
from simstudy.detectors.distributions import Normal, Uniform
from simstudy.models.options.answers import AnswerModel
from simstudy.models.pairs.matches import Matches, sum_products
from simstudy.models.pairs.ratio import CopyEvidence
from simstudy.models.pairs.scan import PairScan
from simstudy.plugins import answers
from simstudy.plugins.detector import detector
from simstudy.plugins.fits import Fits

# The shared fits that the arguments below name.
answer_model, pair_scan = answers.answer_model, answers.pair_scan

BOTH_FAST_PROBABILITY = 0.25


@detector(level="pair", directed=True, null=Normal())
def omega(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    """The z-score of M, from the copier's probabilities of the source's answers (Wollack, 1997)."""
    matches = Matches.from_indices(answer_model, source_indices, target_indices)
    given, p = matches.source.chosen, matches.target.probabilities
    return safe_divide(sum_products(given, matches.target.chosen - p), np.sqrt(sum_products(given, p * (1 - p))))


@detector(level="pair", null=Normal())
def similarity(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    """The z-score of M, from both examinees' probabilities of every answer (Romero, Riascos and Jara, 2015)."""
    matches = Matches.from_indices(answer_model, source_indices, target_indices)
    return matches.standardise(matches.counts)


@detector(level="pair", tail="lower", null=Uniform())
def gbt(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    """The generalised binomial probability of M or more matches (van der Linden and Sotaridona, 2006)."""
    return Matches.from_indices(answer_model, source_indices, target_indices).compute_binomial_tails()


@detector(level="pair", tail="lower", null=Uniform())
def m4(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    """The trinomial probability of as extreme a number of right and of wrong matches (Maynes, 2014)."""
    return Matches.from_indices(answer_model, source_indices, target_indices).compute_trinomial_tails()


@detector(level="pair", null=Normal())
def similarity_time(
    answer_model: AnswerModel, fits: Fits, times: Floats, source_indices: Ints, target_indices: Ints
) -> Floats:
    """`similarity` of the matches that both gave faster than their own speed predicts (Gorney and Wollack, 2025)."""
    timed, fast = [], []
    for rows in (source_indices, target_indices):
        model, residuals = answer_model.select(rows), fits.time.residuals[rows][:, answer_model.columns]
        timed.append(model.keep_answers(~np.isnan(residuals)))
        fast.append(model.keep_answers(residuals < 0))
    return Matches(*timed).standardise(Matches(*fast).counts, BOTH_FAST_PROBABILITY)


def compute_copy_p_values(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    return np.asarray(np.exp(-np.maximum(copy_ratio(answer_model, source_indices, target_indices), 0)))


@detector(level="pair", p_values=compute_copy_p_values)
def copy_ratio(answer_model: AnswerModel, source_indices: Ints, target_indices: Ints) -> Floats:
    """The log likelihood ratio of copying 30, 50 or 70% of the answers, either way, against independent work.

    Under independence the ratio has a mean of 1, so min(1, 1 / ratio) is a p-value.
    """
    evidence = CopyEvidence.from_model(answer_model)
    return evidence.select(source_indices).compute_log_ratios(evidence.select(target_indices))


@detector(tail="upper")
def knn_similarity(pair_scan: PairScan, fits: Fits) -> Floats:
    """The mean of an examinee's five highest `copy_ratio` values, less its regression on ability and its square."""
    means, predictors = pair_scan.neighbour_means, np.vander(fits.ability(), 3)
    is_known = ~np.isnan(means)
    return np.asarray(means - predictors @ np.linalg.lstsq(predictors[is_known], means[is_known])[0])
