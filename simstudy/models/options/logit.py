"""The conditional logit model: a category's probability is the softmax of its features times the coefficients."""

from typing import NamedTuple

import numpy as np

from simstudy.core.arrays import Floats

MAX_ITERATIONS, MIN_GAIN = 50, 1e-8
MAX_LOGIT_STEP = 2.0  # in root mean square; a longer Newton step can overshoot


class LogitFit(NamedTuple):
    coefficients: Floats
    standard_errors: Floats
    probabilities: Floats


def compute_softmax(logits: Floats, axis: int) -> Floats:
    weights = np.exp(logits - logits.max(axis, keepdims=True))
    weights /= weights.sum(axis, keepdims=True)
    return np.asarray(weights)


def build_category_features(predictor: Floats, category_count: int) -> Floats:
    """Coefficients × categories × rows, for a slope of each category and then an intercept of each."""
    indicators = np.eye(category_count)[:, :, None]
    return np.concatenate([indicators * predictor, indicators * np.ones(len(predictor))])


def fit_logits(features: Floats, counts: Floats, prior_sds: Floats, offsets: Floats) -> LogitFit:
    """The posterior modes of several models that share their `features`, by Newton's method.

    `counts` is models × categories × rows, and `offsets` is added to the logits: −inf excludes a category.
    """
    flat, totals = features.reshape(len(features), -1), counts.sum(1, keepdims=True)
    coefficients = np.zeros((len(counts), len(features)))
    for _ in range(MAX_ITERATIONS):
        p = compute_softmax((coefficients @ flat).reshape(counts.shape) + offsets, 1)
        expected = (totals * p).reshape(len(counts), 1, -1)
        gradient = (counts.reshape(len(counts), -1) - expected[:, 0]) @ flat.T - coefficients / prior_sds**2
        means = np.einsum("mkn,fkn->mfn", p, features)
        information = (expected * flat) @ flat.T - (totals * means) @ means.mT + np.diag(prior_sds**-2)
        covariance = np.linalg.inv(information)
        step = np.matvec(covariance, gradient)
        if (step * gradient).sum(1).max() < MIN_GAIN:
            break
        sizes = np.sqrt(((step @ flat) ** 2).mean(1, keepdims=True))
        coefficients += step / np.maximum(sizes / MAX_LOGIT_STEP, 1)
    return LogitFit(coefficients, np.sqrt(np.linalg.diagonal(covariance)), p)
