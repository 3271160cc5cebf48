"""A user's file: a generator, a shared fit, and a detector of each level."""

import numpy as np
from scipy import special

import simstudy

ITEM_COUNT, GROUP_SIZE = 30, 5


def generate_exam(rng, n_examinees=120, copied_share=0.8):
    """Some examinees copy their neighbour's answers to the first items, quickly. Their number varies."""
    responses = rng.random((n_examinees, ITEM_COUNT)) < special.expit(rng.normal(size=(n_examinees, 1)))
    times = rng.lognormal(4, 0.5, responses.shape)
    targets = 2 * rng.choice(n_examinees // 2, rng.integers(4, 9), replace=False) + 1
    exposed = np.arange(ITEM_COUNT) < copied_share * ITEM_COUNT
    responses[np.ix_(targets, exposed)] = responses[np.ix_(targets - 1, exposed)]
    times[np.ix_(targets, exposed)] /= 2
    return simstudy.SimulatedExam(
        responses=responses,
        times=times,
        groups=[f"room {row // GROUP_SIZE}" for row in range(n_examinees)],
        cheater=np.isin(np.arange(n_examinees), targets),
        exposed=exposed,
        pairs=np.column_stack([targets - 1, targets]),
    )


@simstudy.shared_fit
def log_time_residuals(times):
    return np.log(times) - np.median(np.log(times), axis=0)


@simstudy.detector(tail="lower")
def speed(log_time_residuals):
    return log_time_residuals.mean(1)


@simstudy.detector(level="pair")
def agreement(responses, source_indices, target_indices):
    return (responses[source_indices, None] == responses[target_indices]).mean(2)


@simstudy.detector(level="pair", directed=True)
def lead_time(log_time_residuals, source_indices, target_indices):
    means = log_time_residuals.mean(1)
    return means[source_indices, None] - means[target_indices]


@simstudy.detector(level="item")
def time_spread(log_time_residuals):
    return log_time_residuals.std(0)


@simstudy.detector(level="group", tail="lower")
def group_speed(log_time_residuals, groups):
    means = log_time_residuals.mean(1)
    return np.array([means[groups == label].min() for label in np.unique(groups)])
