"""Pooled cutoffs and `target_mcse`, against a normal shift model whose rates have a closed form."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import simstudy
from simstudy.results.pooling import get_replication_values, iter_pooling_notices
from simstudy.results.store import Store

SHIFT = 3.0


def generate_exam(rng, n_examinees=100, n_cheaters=10):
    cheater = np.arange(n_examinees) < n_cheaters
    times = np.tile(20 + rng.normal(size=(n_examinees, 1)) + SHIFT * cheater[:, None], 2)
    return simstudy.SimulatedExam(responses=np.ones(times.shape), times=times, cheater=cheater)


def shifted(times):
    return times[:, 0]


def rounded(times):
    return np.round(times[:, 0])


def run_study(grid=(), **keys):
    keys = {"detectors": [shifted], "cutoffs": ["matched", "pooled"], "n_jobs": 1} | keys
    return simstudy.run(grid={"generator": generate_exam, **dict(grid)}, **keys)


def select_rows(results, measure="detection_rate"):
    return simstudy.summarize(results).query("measure == @measure")


@pytest.mark.parametrize(("examinee_count", "replication_count"), [(100, 2000), (5000, 40)])
def test_detection_at_a_small_alpha_is_the_same_for_any_sample_size(examinee_count, replication_count):
    grid = {"n_examinees": examinee_count, "n_cheaters": examinee_count // 10}
    results = run_study(grid, alphas=[0.001], replications=replication_count)
    rows = select_rows(results)
    assert rows["cutoff"].tolist() == ["matched", "pooled"]
    assert (np.abs(rows["estimate"] - stats.norm.sf(stats.norm.isf(0.001) - SHIFT)) < 3 * rows["mcse"]).all()
    assert rows["mcse"].max() < 0.015
    assert "matched at alpha=0.001 pools the replications for shifted" in next(iter_pooling_notices(results))


def test_pooled_rates_equal_those_of_the_raw_scores():
    results = run_study({"n_examinees": 400}, detectors=[shifted, rounded], replications=9, save_scores=True).squeeze()
    for name in ("shifted", "rounded"):
        scores = results["score"].sel(detector=name).values
        thresholds = np.append(np.inf, np.unique(scores)[::-1])
        hits, false_alarms = ((part.ravel() >= thresholds[:, None]).mean(1) for part in np.hsplit(scores, [10]))
        pooled = results[["type1_error", "detection_rate"]].sel(detector=name, cutoff="pooled").mean("replication")
        assert pooled["type1_error"] == pytest.approx(0.05)
        assert pooled["detection_rate"] == pytest.approx(np.interp(0.05, false_alarms, hits))


def test_the_standard_error_includes_that_of_the_cutoff():
    """With 100 negatives for 100 positives, the cutoff's error is most of the total."""
    results = run_study({"n_examinees": 200, "n_cheaters": 100}, cutoffs=["pooled"], alphas=[0.005], replications=1000)
    cutoff = stats.norm.isf(0.005)
    detection, slope = stats.norm.sf(cutoff - SHIFT), stats.norm.pdf(cutoff - SHIFT) / stats.norm.pdf(cutoff)
    expected_sd = np.sqrt((detection * (1 - detection) + slope**2 * 0.005 * 0.995) / 100)
    assert get_replication_values(results, "detection_rate").std() == pytest.approx(expected_sd, rel=0.15)
    assert results["detection_rate"].std() < expected_sd / 3
    assert select_rows(results)["mcse"].item() == pytest.approx(expected_sd / 1000**0.5, rel=0.15)


def test_a_rate_that_even_the_pool_cannot_support_has_no_row():
    results = run_study({"n_examinees": 110}, alphas=[0.05, 0.001], replications=49)
    assert select_rows(results)["alpha"].tolist() == [0.05, 0.05]
    assert results["type1_error"].sel(cutoff="matched", alpha=0.05).values == pytest.approx(np.full((1, 49, 1), 0.05))
    assert sum("alpha=0.001 has no row for shifted" in line for line in iter_pooling_notices(results)) == 2
    assert len(select_rows(run_study({"n_examinees": 110}, alphas=[0.001], replications=50))) == 2


def test_pooled_rates_follow_the_requested_replications(tmp_path, skip_report):
    for count in (20, 40, 30):
        stored = run_study(replications=count, alphas=[0.01], out=tmp_path)
        xr.testing.assert_equal(stored, run_study(replications=count, alphas=[0.01]))
    expected = run_study(replications=40, alphas=[0.01])["detection_rate"]
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "results.nc")["detection_rate"], expected)


TARGET_KEYS = {"grid": {"n_examinees": 400, "n_cheaters": [5, 50]}, "alphas": [0.02], "target_mcse": 0.01}


def test_each_condition_stops_when_it_is_precise_enough(capsys):
    results = run_study(**TARGET_KEYS)
    table, (few_cheaters, many_cheaters) = simstudy.summarize(results), (results["status"] == 1).sum(axis=(1, 2))
    assert table["mcse"].max() <= 0.01
    assert many_cheaters < few_cheaters / 2 < 300
    assert set(np.unique(results["status"])) == {1, 4}
    assert "not reached" not in capsys.readouterr().err
    assert run_study(**TARGET_KEYS, replications=25).sizes["replication"] == 25
    assert "target_mcse=0.01 was not reached" in capsys.readouterr().err


def test_stopping_depends_on_neither_workers_nor_interruptions_nor_surplus(tmp_path, skip_report, monkeypatch):
    expected, record = run_study(**TARGET_KEYS), Store.record

    def record_then_interrupt(store, chunk, cells):
        record(store, chunk, cells)
        if max(chunk.replications) > 25:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "record", record_then_interrupt)
        run_study(**TARGET_KEYS, out=tmp_path)
    assert (simstudy.load_results(tmp_path)["status"] == 0).any()
    xr.testing.assert_equal(run_study(**TARGET_KEYS, out=tmp_path, n_jobs=2), expected)
    run_study(**TARGET_KEYS | {"target_mcse": None}, replications=400, out=tmp_path)
    xr.testing.assert_equal(run_study(**TARGET_KEYS, out=tmp_path), expected)
