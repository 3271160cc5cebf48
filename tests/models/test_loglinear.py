import numpy as np
import pytest
from scipy.optimize import linprog

from simstudy.models.association import assign_deciles, fit_trend
from simstudy.models.loglinear import MODELS, build_design, fit_loglinear


def compute_exact_df(counts, x):
    """Find by linear programming which cells some table with the same margins can fill."""
    n = len(counts)
    equalities = np.column_stack([x.T, x.T, -x.T @ counts])
    bounds = [(0, 1)] * n + [(0, None)] * (n + 1)
    filled = linprog([-1] * n + [0] * (n + 1), A_eq=equalities, b_eq=np.zeros(x.shape[1]), bounds=bounds).x[:n] > 0.5
    return filled.sum() - np.linalg.matrix_rank(x[filled])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("k", [2, 4, 6])
def test_sparse_tables_get_the_right_degrees_of_freedom(rng, model, k):
    counts = np.array(
        [rng.multinomial(n, rng.dirichlet(np.full(2**k, 0.3))) for n in [3, 10, 30, 100, 3000] * 4], float
    )
    fit = fit_loglinear(counts, model)
    assert fit.df.tolist() == [compute_exact_df(table, build_design(model, k)) for table in counts]
    assert np.isfinite(fit.g2).all()


def test_a_pair_parameter_is_the_log_odds_ratio_and_an_empty_cell_leaves_it_unidentified():
    parameters = fit_loglinear(np.array([[10.0, 5, 4, 12], [10, 5, 0, 12]]), "all_pairs").parameters[:, -1]
    assert parameters[0] == pytest.approx(np.log(6))
    assert np.isnan(parameters[1])


def test_deciles_keep_ties_together():
    assert assign_deciles(np.array([0, 1, 1, 1, 1, 1, 1, 2, 3, 4, -1])).tolist() == [0, 4, 4, 4, 4, 4, 4, 7, 8, 9, -1]


def test_trend_is_least_squares_without_missing_values():
    x, y = np.arange(5.0), np.array([1, np.nan, 2, 5, 4])
    (slope, intercept), covariance = np.polyfit(x[~np.isnan(y)], y[~np.isnan(y)], 1, cov=True)
    assert np.ravel(fit_trend(x, y[:, None])) == pytest.approx([intercept, slope, covariance[0, 0] ** 0.5])
