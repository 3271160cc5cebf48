"""Hierarchical loglinear models of 2^k tables, fitted to many tables at once."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from simstudy.core.arrays import Floats, Ints

MODELS = ("independence", "consecutive_pairs", "all_pairs", "all_triples")
MAX_ITERATIONS, MAX_HALVINGS = 100, 30
MIN_LOSS_DECREASE, LOSS_ROUNDING = 1e-7, 1e-9
RIDGE = 1e-14  # relative; keeps the information invertible as fitted counts approach 0
MAX_LOG_COUNT, MIN_LOG_COUNT = 50, -25
MAX_CONVERGED_DECREASE = 0.1  # the log of a count that tends to 0 falls by about 1 in every Newton step
RANK_TOLERANCE = 1e-8


def list_terms(model: str, item_count: int) -> list[tuple[int, ...]]:
    """The sets of items whose margins the model fits, lowest order first."""
    order = {"all_pairs": 2, "all_triples": 3}.get(model, 1)
    neighbours = list(itertools.pairwise(range(item_count))) if model == "consecutive_pairs" else []
    return [term for size in range(order + 1) for term in itertools.combinations(range(item_count), size)] + neighbours


@cache
def build_design(model: str, item_count: int) -> Floats:
    """Cells × terms, under corner constraints. Item j is bit j of a cell's number."""
    bits = np.arange(2**item_count)[:, None] >> np.arange(item_count) & 1
    return np.stack([bits[:, list(term)].prod(1) for term in list_terms(model, item_count)], 1).astype(float)


def cross_tabulate(responses: Floats, strata: Ints) -> Floats:
    """Strata × cells, of the examinees who answered every item and have a stratum (−1 is none)."""
    cell_count = 2 ** responses.shape[1]
    cells = responses @ 2.0 ** np.arange(responses.shape[1])
    included = ~np.isnan(cells) & (strata >= 0)
    counts = np.bincount(
        strata[included] * cell_count + cells[included].astype(int), minlength=(strata.max() + 1) * cell_count
    )
    return counts.reshape(-1, cell_count).astype(float)


@dataclass(frozen=True)
class LoglinearFit:
    """For each table: G², its degrees of freedom, and the parameters (NaN where empty cells leave one unidentified)."""

    g2: Floats
    df: Ints
    parameters: Floats


def fit_loglinear(counts: Floats, model: str) -> LoglinearFit:
    """Newton's method on tables × cells.

    Empty cells can drive fitted counts to zero. Those cells carry no degrees of freedom, so df is the number of the
    others less the rank of the design on them (Fienberg and Rinaldo, 2012).
    """
    design = build_design(model, counts.shape[1].bit_length() - 1)

    def compute_loss(log_fitted: Floats) -> Floats:
        return np.asarray((np.exp(np.minimum(log_fitted, MAX_LOG_COUNT)) - counts * log_fitted).sum(1))

    def solve_normal_equations(weights: Floats, residuals: Floats) -> Floats:
        information = (design.T * weights[:, None]) @ design
        information += (RIDGE * information[:, :1, :1] + 1e-30) * np.eye(design.shape[1])
        return np.asarray(np.linalg.solve(information, (residuals @ design)[..., None])[..., 0])

    beta = solve_normal_equations(counts + 0.5, (counts + 0.5) * np.log(counts + 0.5))
    active, last_decrease = np.ones(len(counts), bool), np.zeros(counts.shape)
    for _ in range(MAX_ITERATIONS):
        log_fitted = beta @ design.T
        fitted, previous_loss = np.exp(log_fitted), compute_loss(log_fitted)
        step = solve_normal_equations(fitted, counts - fitted) * active[:, None]
        for _ in range(MAX_HALVINGS):
            if not (worse := compute_loss(log_fitted + step @ design.T) > previous_loss + LOSS_ROUNDING).any():
                break
            step[worse] /= 2
        beta += step
        last_decrease[active] = -(step @ design.T)[active]
        active &= previous_loss - compute_loss(beta @ design.T) > MIN_LOSS_DECREASE
        if not active.any():
            break
    log_fitted = beta @ design.T
    support = (counts > 0) | ((last_decrease < MAX_CONVERGED_DECREASE) & (log_fitted > MIN_LOG_COUNT))
    g2 = 2 * (counts * (np.log(np.maximum(counts, 1)) - log_fitted) - counts + np.exp(log_fitted)).sum(1)
    rank = np.full(len(counts), design.shape[1])
    if (sparse := ~support.all(1)).any():
        values, vectors = np.linalg.eigh((design.T * support[sparse, None]) @ design)
        rank[sparse] = (values > RANK_TOLERANCE).sum(1)
        beta[sparse] += np.where((vectors**2 * (values <= RANK_TOLERANCE)[:, None]).sum(2) > RANK_TOLERANCE, np.nan, 0)
    df = support.sum(1) - rank
    return LoglinearFit(np.where(df > 0, np.maximum(g2, 0), 0), df, beta)
