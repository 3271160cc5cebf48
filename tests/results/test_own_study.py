"""A user's generator and detectors of every level, through each command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import simstudy

LEVELS = {"speed": "person", "agreement": "pair", "lead_time": "pair", "time_spread": "item", "group_speed": "group"}
DETECTORS = [f"own_study.py:{name}" for name in LEVELS]
GRID = {"generator": "own_study.py:generate_exam", "copied_share": [0.5, 0.8]}
KEYS = ["grid.generator=own_study.py:generate_exam", f"detectors=[{','.join(DETECTORS)}]"]


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("own_study.py"), tmp_path)
    monkeypatch.chdir(tmp_path)


def run_study(**keys):
    return simstudy.run(**{"grid": GRID, "detectors": DETECTORS, "replications": 12, "n_jobs": 1} | keys)


def test_workers_dask_and_a_resumed_run_agree(cli, no_figures):
    keys = [*KEYS, "grid.copied_share=[0.5,0.8]", "alphas=0.1", "--out", "out"]
    assert cli("run", *keys, "replications=5", "backend=dask", "n_jobs=2").status == 0
    resumed = cli("run", *keys, "replications=12", "n_jobs=2")
    assert resumed.status == 0
    assert "Reusing 10 of 24" in resumed.err
    expected = run_study(alphas=0.1)
    xr.testing.assert_equal(simstudy.load_results("out"), expected)
    assert (expected["status"] == 1).all()
    summary = pd.read_csv("out/summary.csv").query("measure == 'detection_rate' and cutoff == 'matched'")
    assert set(zip(summary["copied_share"], summary["detector"], summary["level"], strict=True)) == {
        (share, *pair) for share in (0.5, 0.8) for pair in LEVELS.items()
    }


def compute_auc(scores, is_positive):
    scores, is_positive = np.asarray(scores), np.asarray(is_positive)
    statistic = stats.mannwhitneyu(scores[is_positive], scores[~is_positive]).statistic
    return statistic / is_positive.sum() / (~is_positive).sum()


def test_a_replay_gives_the_stored_measures_and_saved_scores(cli):
    results = run_study(save_scores=True).isel(condition=1, replication=7)
    assert cli("simulate", *KEYS, "--replication", 7, "--out", "exam").status == 0
    tables = {path.stem: pd.read_csv(path) for path in Path("exam").glob("*.csv")}
    pairs, cheater, groups = tables["pair_scores"], tables["truth"]["cheater"] == 1, tables["groups"]["group"]
    is_true_pair = (pairs["id_1"] + pairs["id_2"]).isin(tables["true_pairs"].sum(axis=1))
    # The reverse of a true pair is in neither class.
    directed = pd.concat([pairs["lead_time_12"], pairs["lead_time_21"][~is_true_pair]])
    expected = [
        compute_auc(-tables["scores"]["speed"], cheater),
        compute_auc(pairs["agreement"], is_true_pair),
        compute_auc(directed, np.append(is_true_pair, np.zeros((~is_true_pair).sum(), bool))),
        compute_auc(tables["item_scores"]["time_spread"], tables["items"]["exposed"] == 1),
        compute_auc(-tables["group_scores"]["group_speed"], tables["group_scores"]["group"].isin(groups[cheater])),
    ]
    assert results["auc"].values == pytest.approx(expected)
    assert results["score"].sel(detector="speed").values[:120] == pytest.approx(tables["scores"]["speed"])
    assert results["stratum_error"].isnull().all()  # the generator gives no theta


@pytest.mark.parametrize("detector", DETECTORS)
def test_each_detector_passes_the_check(cli, detector):
    result = cli("check", detector)
    assert (result.status, "FAIL" in result.out) == (0, False), result.out


def test_shared_fits_in_a_cycle_are_refused(cli):
    path = Path("own_study.py")
    cycle = "@simstudy.shared_fit\ndef other(log_time_residuals): ...\n"
    path.write_text(path.read_text().replace("residuals(times)", "residuals(other)") + cycle)
    assert "request each other in a cycle" in cli("check", DETECTORS[0]).err


def test_an_edited_shared_fit_recomputes_the_detectors_that_use_it(skip_report, capsys):
    keys = {"detectors": DETECTORS[:2], "replications": 2, "out": "out"}
    before, path = run_study(**keys), Path("own_study.py")
    path.write_text(path.read_text().replace("return np.log(times) - np.median", "return -np.log(times) + np.median"))
    after = run_study(**keys)
    assert "speed has changed" in (notices := capsys.readouterr().err)
    assert "agreement has changed" not in notices
    assert after["auc"].values[..., 0] == pytest.approx(1 - before["auc"].values[..., 0])
