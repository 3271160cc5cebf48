"""Directories that other software wrote.

format1/ holds two directories of version 0.1.0, each with 3 replications in its dataset and 2 more in the journal of
an interrupted run, and that version's own summary of them.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import simstudy
from simstudy.plugins.fits import Fits
from simstudy.study import verification

FORMAT1 = Path(__file__).with_name("format1")
FORMAT1_KEYS = {
    "grid": {"n_examinees": 200, "n_cheaters": 20},
    "detectors": ["lcz", "cusum", {"name": "l_s", "label": "signed"}],
    "alphas": [0.05, 0.01],
    "n_jobs": 1,
}


def copy_format1(item_parameters, directory):
    shutil.copy(FORMAT1 / item_parameters / "dataset.nc", directory / "results.nc")
    shutil.copy(FORMAT1 / item_parameters / "journal", directory / ".journal")
    return pd.read_csv(FORMAT1 / item_parameters / "expected.csv")


@pytest.mark.parametrize("item_parameters", ["estimated", "known"])
def test_format_1_loads_with_its_values_and_its_journal(tmp_path, item_parameters):
    expected = copy_format1(item_parameters, tmp_path)
    results, stored = simstudy.load_results(tmp_path), xr.load_dataset(tmp_path / "results.nc")
    pd.testing.assert_frame_equal(simstudy.summarize(results)[list(expected)], expected, check_dtype=False)
    for name in stored.data_vars.keys() - {"note_text"}:
        np.testing.assert_array_equal(results[name][:, :3], stored[name][:, :3])
    assert (stored.attrs["format_version"], results.attrs["format_version"]) == (1, 2)


def test_format_1_is_reported(cli, tmp_path, no_figures):
    expected = copy_format1("estimated", tmp_path)
    assert cli("report", "results.nc").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("summary.csv")[list(expected)], expected, check_dtype=False, atol=1e-3)


@pytest.mark.parametrize("item_parameters", ["estimated", "known"])
def test_format_1_is_extended_with_its_settings(tmp_path, skip_report, capsys, item_parameters):
    copy_format1(item_parameters, tmp_path)
    before, keys = simstudy.load_results(tmp_path), FORMAT1_KEYS | {"alphas": [0.05], "replications": 6}
    extended = simstudy.run("smoke", out=tmp_path, **keys)
    notices = capsys.readouterr().err
    assert f"Keeping item_parameters={item_parameters}" in notices
    assert "cusum has changed" in notices and "lcz has changed" not in notices
    assert "The calibrated cutoff has changed: where requested, it is recomputed for lcz, signed" in notices
    is_reused = extended["checksum"].isel(condition=1).isnull()  # format 1 has none
    assert is_reused.sum("replication").values.tolist() == [5, 0, 5]
    np.testing.assert_array_equal(extended["auc"][:, :5, ::2], before["auc"][:, :, ::2])
    fresh = simstudy.run("smoke", item_parameters=item_parameters, **keys)
    xr.testing.assert_allclose(extended["detection_rate"], fresh["detection_rate"])

    keys["alphas"] = [0.05, 0.01]  # 180 honest examinees cannot support .01, which is now pooled
    fresh = simstudy.run("smoke", item_parameters=item_parameters, **keys)
    xr.testing.assert_allclose(simstudy.run("smoke", out=tmp_path, **keys)["detection_rate"], fresh["detection_rate"])


def test_a_users_detector_of_format_1_is_recomputed_only_where_requested(tmp_path, skip_report, capsys):
    def lcz(responses):
        return simstudy.score(responses, ["lcz"])["lcz"].to_numpy()

    copy_format1("estimated", tmp_path)
    stored = xr.load_dataset(tmp_path / "results.nc")
    arguments = ["detectors=[mine.py:lcz]", *stored["argument"].values[1:]]
    stored.assign_coords(argument=("detector", arguments)).drop_encoding().to_netcdf(tmp_path / "results.nc")
    simstudy.run("smoke", out=tmp_path, **FORMAT1_KEYS | {"detectors": [lcz], "replications": 2})
    assert "cannot tell whether lcz was edited" in capsys.readouterr().err
    results = simstudy.load_results(tmp_path, all_runs=True).isel(condition=1, detector=0)
    assert results["checksum"].notnull().values.tolist() == [True, True, False, False, False]
    assert results["auc"].values[:3] == pytest.approx(stored["auc"].values[1, :3, 0])


def test_cells_are_recomputed_when_a_library_changes_their_values(tmp_path, skip_report, monkeypatch, capsys):
    keys = {"detectors": ["ht", "l0"], "item_parameters": "known", "grid": {"n_cheaters": 0}, "n_jobs": 1}
    simstudy.run(replications=4, out=tmp_path, **keys)
    estimate_ability = Fits.ability
    monkeypatch.setattr(Fits, "ability", lambda fits: estimate_ability(fits) + 0.01)
    monkeypatch.setattr(verification, "get_versions", lambda: {"numpy": "99"})
    xr.testing.assert_equal(simstudy.run(replications=5, out=tmp_path, **keys), simstudy.run(replications=5, **keys))
    notices = capsys.readouterr().err
    assert "The values of l0 have changed" in notices and "of ht" not in notices


def test_a_directory_holds_conditions_with_different_factors(tmp_path, skip_report):
    def generate_exam(rng, ability=0.5, is_timed=True):
        return simstudy.generate_exam(rng, n_examinees=200, n_cheaters=20)

    keys = {"detectors": ["ht"], "replications": 2, "n_jobs": 1}
    for grid in [{"n_cheaters": 0}, {"generator": generate_exam}] * 2:
        stored, fresh = simstudy.run(grid=grid, out=tmp_path, **keys), simstudy.run(grid=grid, **keys)
        assert len({simstudy.summarize(each).to_csv(float_format="%g") for each in (stored, fresh)}) == 1
    everything = simstudy.load_results(tmp_path, all_runs=True)
    assert everything["ability"].values.tolist() == ["normal", "0.5"]
    assert everything["n_examinees"].values == pytest.approx([1000, np.nan], nan_ok=True)


def test_scores_are_saved_for_replications_that_were_stored_without_them(tmp_path, skip_report):
    keys = {"detectors": ["ht"], "replications": 2, "n_jobs": 1}
    assert "score" not in simstudy.run("smoke", out=tmp_path, **keys)
    saved = simstudy.run("smoke", out=tmp_path, save_scores=True, **keys)
    np.testing.assert_array_equal(
        saved["score"][1, 1, 0], simstudy.simulate("smoke", replication=1, **keys).scores["ht"]
    )


def test_a_directory_without_results_is_refused(tmp_path):
    with pytest.raises(simstudy.InputError, match=r"There is no results\.nc in"):
        simstudy.load_results(tmp_path)
