"""Pair, item and group detectors, an exam's fields, and shared fits."""

import itertools
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.levels import pair
from simstudy.results import distribution
from simstudy.results.raw_scores import write_scores


def generate_exam(rng, n_examinees=60, alpha=1.0):
    """`times[:, 0]` carries a number for detectors to return: `alpha` higher for the six cheaters."""
    cheater = np.arange(n_examinees) < 6
    times = np.tile(10 + rng.normal(size=(n_examinees, 1)) + alpha * cheater[:, None], 4)
    responses, groups = rng.integers(2, size=times.shape), np.arange(n_examinees) % 12
    pairs = [[0, 1], [3, 2], [n_examinees - 1, 5]]
    return simstudy.SimulatedExam(responses=responses, times=times, groups=groups, cheater=cheater, pairs=pairs)


def run_study(detectors, grid=(), **keys):
    keys = {"replications": 1, "n_jobs": 1} | keys
    return simstudy.run(grid={"generator": generate_exam, **dict(grid)}, detectors=detectors, **keys)


@simstudy.detector(level="pair", null=stats.norm(20, 2**0.5))
def pair_sum(times, source_indices, target_indices):
    return np.round(times[source_indices, :1] + times[target_indices, 0], 1)


@simstudy.detector(level="pair", directed=True, tail="lower")
def pair_difference(times, source_indices, target_indices):
    return times[source_indices, :1] - times[target_indices, 0]


def compute_plain_measures(negatives, positives, alpha):
    thresholds = np.append(np.inf, np.unique([*negatives, *positives])[::-1])
    false_alarms, hits = ([np.mean(np.array(part) >= value) for value in thresholds] for part in (negatives, positives))
    return np.trapezoid(hits, false_alarms), np.interp(alpha, false_alarms, hits)


@pytest.mark.parametrize("block_side", [7, 1024])
def test_pair_measures_equal_a_plain_loop(monkeypatch, block_side):
    monkeypatch.setattr(pair, "MAX_BLOCK_SIDE", block_side)
    cell = run_study([pair_sum, pair_difference], alphas=[0.1234]).squeeze()
    x = simstudy.simulate(grid={"generator": generate_exam}).times.iloc[:, 1].to_numpy()
    true_pairs = [(0, 1), (3, 2), (59, 5)]
    honest_pairs = [(i, j) for i, j in itertools.permutations(range(60), 2) if not {(i, j), (j, i)} & {*true_pairs}]
    sums = (
        [np.round(x[i] + x[j], 1) for i, j in honest_pairs if i < j],
        [np.round(x[i] + x[j], 1) for i, j in true_pairs],
    )
    differences = [[x[j] - x[i] for i, j in pairs] for pairs in (honest_pairs, true_pairs)]
    for name, (negatives, positives) in {"pair_sum": sums, "pair_difference": differences}.items():
        actual = cell.sel(detector=name, cutoff="matched")
        assert (actual["n_negatives"], actual["n_positives"]) == (len(negatives), 3)
        assert (actual["auc"], actual["detection_rate"]) == pytest.approx(
            compute_plain_measures(negatives, positives, 0.1234)
        )
    expected = (stats.norm(20, 2**0.5).sf(sums[0]) < 0.1234).mean()
    assert cell["type1_error"].sel(detector="pair_sum", cutoff="nominal") == pytest.approx(expected)


def test_pairs_are_never_held_whole(monkeypatch):
    monkeypatch.setattr(distribution, "MAX_BUFFERED_COUNT", 2**17)
    monkeypatch.setattr(pair, "MAX_BLOCK_SIDE", 256)
    run_study([pair_difference])  # imports and kernels are not part of the measurement
    tracemalloc.start()
    cell = run_study([pair_difference], {"n_examinees": 3000}, alphas=[1e-5], cutoffs=["matched"]).squeeze()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 3000**2 / 3
    x = simstudy.simulate(grid={"generator": generate_exam, "n_examinees": 3000}).times.iloc[:, 1].to_numpy()
    auc = np.mean([(x - x[:, None] < x[target] - x[source]).mean() for source, target in ((0, 1), (3, 2), (-1, 5))])
    assert cell["auc"] == pytest.approx(auc, abs=1e-3)
    assert cell["type1_error"] == pytest.approx(1e-5)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 5000), st.integers(0, 3), st.integers(2, 50))
def test_compression_keeps_the_tail_and_bounds_the_error(count, decimals, resolution):
    scores = np.round(np.random.default_rng(count).normal(size=count), decimals)
    compressed = distribution.Distribution.from_scores(scores.copy()).compress(resolution)
    expected = count - np.sort(scores).searchsorted(scores, "right")
    error = np.abs(compressed.count_above(scores, 0) - expected)
    assert compressed.total_count == count
    assert (error <= np.where(expected < 2 * resolution, 0, expected / resolution / 2 + 0.5)).all()


def test_saved_pairs_are_the_true_ones_and_the_highest(tmp_path):
    def first_time(times):
        return times[:, 0]

    write_scores(run_study([first_time, pair_difference], save_scores=True), tmp_path / "scores.parquet")
    table = pd.read_parquet(tmp_path / "scores.parquet")
    persons, pairs = table.query("level == 'person'"), table.query("level == 'pair'")
    x = simstudy.simulate(grid={"generator": generate_exam}).times.iloc[:, 1].to_numpy()
    assert persons[["index", "score", "truth"]].to_numpy().tolist() == [[i, x[i], i < 6] for i in range(60)]
    assert pairs.query("truth == 1")[["index", "target_index"]].to_numpy().tolist() == [[0, 1], [3, 2], [59, 5]]
    assert pairs["score"].tolist() == (x[pairs["index"]] - x[pairs["target_index"].astype(int)]).tolist()
    differences = x[:, None] - x
    differences[[*range(60), 0, 1, 2, 3, 5, 59], [*range(60), 1, 0, 3, 2, 59, 5]] = np.inf
    assert sorted(pairs.query("truth == 0")["score"]) == np.sort(differences, None)[:1000].tolist()


def test_score_returns_the_most_extreme_pairs(monkeypatch, rng):
    monkeypatch.setattr(pair, "MAX_BLOCK_SIDE", 9)
    values = rng.normal(size=(40, 40))

    @simstudy.detector(level="pair", directed=True, tail="lower")
    def lookup(source_indices, target_indices):
        return values[np.ix_(source_indices, target_indices)]

    responses, (first, second) = rng.integers(2, size=(40, 5)), np.triu_indices(40, 1)
    table = simstudy.score(responses, [lookup])
    assert table.to_numpy().T.tolist() == [*map(list, (first, second, values[first, second], values[second, first]))]
    with pytest.warns(UserWarning, match="Of 780 pairs"):
        extreme = simstudy.score(responses, [lookup], max_pairs=50)
    assert len(extreme) == 50
    for name in ("lookup_12", "lookup_21"):
        assert extreme[name].nsmallest(25).tolist() == table[name].nsmallest(25).tolist()


def test_a_group_series_is_read_by_its_labels():
    @simstudy.detector(level="group")
    def has_early_row(groups):
        return pd.Series(np.arange(len(groups)) < 6).groupby(groups).any()[::-1]

    cell = run_study([has_early_row]).squeeze()
    assert (cell["auc"], cell["n_positives"], cell["n_negatives"]) == (1, 6, 6)


def test_a_result_of_the_wrong_shape_names_the_units():
    @simstudy.detector(level="pair")
    def flat(source_indices, target_indices):
        return source_indices

    @simstudy.detector(level="group")
    def per_person(responses):
        return responses.sum(1)

    assert simstudy.failures(run_study([flat, per_person]))["message"].tolist() == [
        "ContractError: flat returned 60 scores; expected an array of shape (60, 60), sources × targets",
        "ContractError: per_person returned 60 scores; expected one number for each of 12 groups",
    ]


def test_missing_fields_and_unknown_truth_are_not_applicable():
    received = {}

    def optional(responses, administered, options=None, groups=5, key=None, times=None):
        received.update(administered=administered, options=options, groups=groups, key=key, times=times)
        return responses.sum(1)

    def required(options):
        return options.sum(1)

    @simstudy.detector(level="item")
    def item_means(responses):
        return responses.mean(0)

    results = run_study([{"name": optional, "parameters": {"key": "own"}}, required, item_means])
    assert results["status"].values.ravel().tolist() == [1, 3, 3]
    assert (received["options"], received["groups"], received["key"]) == (None, 5, "own")
    assert received["administered"].all() and received["times"].shape == received["administered"].shape == (60, 4)


def test_a_shared_fit_is_computed_once_and_warns_for_each_detector():
    calls = []

    @simstudy.shared_fit
    def row_means(times):
        calls.append(1)
        warnings.warn("slow convergence", stacklevel=1)
        return times.mean(1)

    def reader(means=row_means):
        return means

    def writer(means=row_means):
        means[0] = 0

    results = run_study([writer, reader], replications=3)
    assert len(calls) == 3
    assert results["status"].values[0].tolist() == [[2, 1]] * 3
    assert simstudy.failures(results).query("kind == 'warning'")["count"].tolist() == [3, 3]
    assert simstudy.run("smoke", detectors=[reader], replications=1, n_jobs=1)["status"].values.tolist() == [[[3]]] * 2


def test_a_factor_may_have_a_reserved_name():
    table = simstudy.summarize(run_study([pair_sum], {"alpha": [0, 9]}, replications=3))
    assert table.query("measure == 'auc'")["grid_alpha"].tolist() == [0, 9]


def test_a_calibrated_cutoff_of_items_and_of_pairs_holds_its_level():
    @simstudy.detector(level="item")
    def item_noise(responses, rng):
        return rng.exponential(size=responses.shape[1])

    @simstudy.detector(level="pair")
    def pair_total(responses, source_indices, target_indices, rng):
        totals = responses.sum(1)
        return totals[source_indices, None] + totals[target_indices] + rng.random((len(totals),) * 2)

    grid = {"n_examinees": 100, "n_cheaters": 0, "items": "even", "n_items": 40, "model": "rasch"}
    keys = {"cutoffs": ["calibrated"], "alphas": [0.2, 1e-6], "replications": 10, "n_jobs": 1}
    table = simstudy.summarize(simstudy.run(grid=grid, detectors=[item_noise, pair_total], **keys))
    assert table["alpha"].tolist() == [0.2, 0.2]
    assert ((table["estimate"] - 0.2).abs() < 4 * table["mcse"]).all()
