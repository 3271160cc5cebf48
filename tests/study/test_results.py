"""The numbers that a run gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import simstudy

REFERENCE = Path(__file__).parents[1] / "reference"


def run_study(name="smoke", **keys):
    return simstudy.run(name, **{"n_jobs": 1} | keys)


def select_rate(results, detector, measure, cutoff="matched"):
    rows = simstudy.summarize(results).query("n_cheaters > 0 and detector == @detector and measure == @measure")
    return rows[rows["cutoff"].fillna(cutoff) == cutoff].iloc[0]


@pytest.mark.parametrize("model", ["3pl", "graded"])
def test_the_full_study_agrees_with_r(model):
    expected = pd.read_csv(REFERENCE / f"rates_{model}.csv")
    actual = simstudy.summarize(run_study("full", grid={"model": model})).query("cutoff == 'nominal'")
    merged = expected.merge(actual, on=["n_cheaters", "n_exposed", "detector", "measure"], suffixes=("_r", ""))
    assert len(merged) == len(expected) == 50
    assert (
        (merged["estimate"] - merged["estimate_r"]).abs() <= 4 * np.hypot(merged["mcse"], merged["mcse_r"]) + 0.003
    ).all()
    if model == "3pl":
        committed = pd.read_csv(REFERENCE.parents[1] / "results/full/summary.csv").query("cutoff == 'nominal'")
        assert actual["estimate"].to_numpy() == pytest.approx(committed["estimate"].to_numpy(), abs=3e-4)


def test_one_worker_and_two_agree():
    keys = {"detectors": ["lco_diff", "lz_star", "ppc"], "replications": 30}
    xr.testing.assert_equal(run_study(**keys), run_study(n_jobs=2, **keys))


def test_a_condition_does_not_depend_on_the_rest_of_the_grid():
    alone = run_study(grid={"n_cheaters": 50, "baseline": False}, detectors=["lcz"])
    among = run_study(grid={"share": [0.1, 0.05], "success": 1, "testlet_size": 5}, detectors=["ht", "lcz"])
    auc = among["auc"].sel(detector="lcz").values[among["n_cheaters"] == 50].ravel()
    assert auc.tolist() == alone["auc"].values.ravel().tolist()
    assert len(set(auc)) == 20


def test_a_replayed_replication_gives_the_stored_measures():
    @simstudy.detector(tail="lower", null=stats.norm(0, 0.8))
    def coarse(fits, rng):
        return np.where(rng.random(1000) < 0.1, np.nan, -np.round(fits.factor(1).lco / 10 - 2.4))

    cell = run_study(detectors=[coarse], alphas=[0.05, 0.2]).isel(condition=1, detector=0).sel(replication=17)
    exam = simstudy.simulate("smoke", replication=17, detectors=[coarse])
    cheater, scores = exam.truth["cheater"] == 1, (-exam.scores["coarse"]).fillna(-99)
    assert cell["auc"] == pytest.approx(stats.mannwhitneyu(scores[cheater], scores[~cheater]).statistic / 50 / 950)
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    false_alarms, hits = ([(scores[rows] >= cut).mean() for cut in thresholds] for rows in (~cheater, cheater))
    matched = cell.sel(cutoff="matched")
    assert matched["detection_rate"].values == pytest.approx(np.interp([0.05, 0.2], false_alarms, hits))
    assert matched["type1_error"].values == pytest.approx([0.05, 0.2])
    flags, nominal = stats.norm(0, 0.8).cdf(exam.scores["coarse"]) < 0.05, cell.sel(cutoff="nominal", alpha=0.05)
    assert nominal["precision"] == pytest.approx(cheater[flags].mean())
    bands = pd.cut(exam.truth["theta"], [-9, -1.5, -0.5, 0.5, 1.5, 9])[~cheater]
    assert nominal["stratum_error"].values == pytest.approx(pd.Series(flags)[~cheater].groupby(bands).mean().to_numpy())
    assert cell["unscored"] == pytest.approx(exam.scores["coarse"].isna().mean())


def noise(responses, rng):
    return rng.random(len(responses))


def constant(responses):
    return np.ones(len(responses))


def row_number(responses):
    return np.arange(len(responses))


def abstainer(responses):
    return np.where(np.arange(len(responses)) == 0, 1, np.nan)


@pytest.mark.parametrize("detector", [noise, constant, row_number, abstainer])
def test_an_uninformative_detector_is_at_chance(detector):
    results = run_study(detectors=[detector], replications=1000, grid={"baseline": False})
    for measure, chance in ("auc", 0.5), ("detection_rate", 0.05):
        row = select_rate(results, detector.__name__, measure)
        assert abs(row["estimate"] - chance) <= 4 * row["mcse"] + 1e-12


def test_the_summary_has_only_what_is_defined():
    table = simstudy.summarize(
        run_study(detectors=["lco", "u3", "l_s", "ht"], grid={"model": "graded"}, replications=3)
    )
    baseline = table.query("n_cheaters == 0")
    assert baseline[["detector", "cutoff"]].to_numpy().tolist() == [
        ["lco", "nominal"],
        ["lco", "matched"],
        ["u3", "matched"],
    ]
    assert set(baseline["measure"]) == {"type1_error"}
    assert set(table["detector"]) == {"lco", "u3", "l_s"}
    assert table.query("measure == 'auc'")[["cutoff", "alpha"]].isna().all(axis=None)
    assert not table["n_failed"].any()


def test_differences_are_paired():
    results = run_study()
    differences = results["auc"].values[1, :, 0] - results["auc"].values[1, :, 1]
    row = simstudy.differences(results).query("measure == 'auc'").iloc[0]
    assert (row["detector_1"], row["estimate"], row["mcse"]) == (
        "lcz",
        pytest.approx(differences.mean()),
        pytest.approx(stats.sem(differences)),
    )


def test_a_detectors_factors_are_crossed():
    def subscore(responses, first, last=25, sign=1):
        return sign * responses[:, first:last].sum(1)

    crossed = {"name": subscore, "parameters": {"last": 24}, "factors": {"first": [0, 20], "sign": [1, -1]}}
    labelled = {"name": subscore, "label": "tail", "parameters": {"first": 20, "last": 24}}
    auc = run_study(detectors=[crossed, labelled])["auc"].isel(condition=1).to_pandas()
    assert list(auc) == [*(f"subscore(first={first}, sign={sign})" for first in (0, 20) for sign in (1, -1)), "tail"]
    assert auc["subscore(first=20, sign=1)"].tolist() == auc["tail"].tolist() != auc.iloc[:, 0].tolist()
    assert auc["subscore(first=20, sign=-1)"].tolist() == pytest.approx(1 - auc["tail"])


def test_calibrations_are_compared_on_the_same_data():
    """A quarter of the examinees recall the exposed items, so these look easy in a calibration that includes them."""

    @simstudy.detector(level="item")
    def informed(fits, compromised_items):
        return fits.irt.items.difficulty

    @simstudy.detector(level="item")
    def uninformed(fits):
        return fits.irt.items.difficulty

    names = ["known", "robust", "estimated", "purified", "independent"]
    grid = {"model": "2pl", "items": "even", "n_cheaters": 250, "baseline": False}
    keys = {"replications": 2, "save_scores": True, "item_parameters": names}
    results = run_study(grid=grid, detectors=[informed, uninformed, "ht"], **keys)
    assert results["item_parameters"].values.tolist() == names
    assert len(np.unique(results["auc"].sel(detector="ht"), axis=0)) == 1
    exposed_difficulty = results["score"].values[:, :, :2, 18:25].mean((1, 3))
    bias = exposed_difficulty - exposed_difficulty[0]
    is_biased = [[False, False], [False, True], [True, True], [False, False], [False, False]]
    assert (bias < -0.5).tolist() == (np.abs(bias) > 0.25).tolist() == is_biased


def test_oracle_is_not_applicable_under_a_users_behaviour():
    def answer_wrongly(responses, exposed):
        return np.where(exposed, 0, responses)

    grid = {"behaviour": ["preknowledge", answer_wrongly], "baseline": False}
    assert run_study(grid=grid, detectors=["oracle"], replications=1)["status"].values.ravel().tolist() == [1, 3]


def test_histograms_of_both_tails_count_the_raw_scores():
    results = run_study("study1", detectors=["lcz", "lz"], replications=1, save_scores=True).squeeze()
    for name in ("lcz", "lz"):
        cell = results.sel(detector=name)
        expected, _ = np.histogram(cell["score"], json.loads(cell["reference"].item())["edges"])
        assert cell["histogram"].values == pytest.approx(expected / 1000)


def test_calibrated_cutoffs_hold_their_level():
    results = run_study("study1", detectors=["lco_diff", "lz", "ht"], cutoffs=["calibrated"], replications=12)
    assert simstudy.summarize(results)["estimate"].between(0.04, 0.06).all()


def test_known_and_misspecified_item_parameters():
    def guessing_parameter(responses, fits):
        return np.full(len(responses), fits.irt.items.c[0])

    def get_guessing_parameter(**keys):
        return simstudy.simulate("smoke", detectors=[guessing_parameter], **keys).scores["guessing_parameter"][0]

    assert get_guessing_parameter(item_parameters="known") == 0.226 != get_guessing_parameter()
    assert get_guessing_parameter(fitted_model="2pl") == 0


def test_factors_without_effect_do_not_multiply_conditions():
    grid = {"behaviour": ["preknowledge", "careless"], "n_exposed": [3, 7], "success": [0.5, 1], "n_cheaters": 50}
    results = run_study(grid=grid, replications=1, detectors=[constant])
    assert results["behaviour"].values.tolist() == ["", *["preknowledge"] * 4, "careless"]


@pytest.mark.parametrize("grid", ["sensitivity", "karabatsos", "benchmark", "testlets"])
def test_shipped_grids_run_without_failure(grid):
    results = run_study(grid, replications=1)
    assert results.sizes["condition"] == {"sensitivity": 48, "karabatsos": 60, "benchmark": 36, "testlets": 6}[grid]
    assert (results["status"] == 1).all()
