"""Standard errors match the true spread of the estimates, and intervals cover."""

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.results.estimates import Sample, compute_interval


def create_sample(values, data_ids=None):
    zeros = np.zeros(len(values))
    return Sample(values, zeros, zeros > 0, np.arange(len(values)) if data_ids is None else np.array(data_ids))


@pytest.mark.parametrize("rate", [0, 1e-5, 0.002, 0.05, 0.5, 0.98, 0.9995, 1])
@pytest.mark.parametrize(("replication_count", "unit_count"), [(2, 10), (20, 1), (20, 50), (200, 100_000)])
def test_intervals_cover(rng, rate, replication_count, unit_count):
    values = rng.binomial(unit_count, rate, (2000, replication_count)) / unit_count
    estimates = create_sample(values).estimate()
    assert ((estimates.ci_lower >= 0) & (estimates.ci_lower < estimates.ci_upper) & (estimates.ci_upper <= 1)).all()
    assert ((estimates.ci_lower <= rate) & (rate <= estimates.ci_upper)).mean() > 0.935


def test_an_interval_is_exact_for_all_or_nothing_and_otherwise_near_two_standard_errors(rng):
    estimates = create_sample(np.array([np.zeros(400), np.ones(400), rng.normal(0.5, 0.1, 400)])).estimate()
    assert [estimates.ci_upper[0], estimates.ci_lower[1]] == pytest.approx([1 - 0.025 ** (1 / 400), 0.025 ** (1 / 400)])
    assert estimates.ci_upper[2] - estimates.ci_lower[2] == pytest.approx(2 * 1.96 * estimates.mcse[2], rel=0.02)


def test_conditions_that_share_their_data_do_not_count_as_independent(rng):
    values = np.tile(rng.random(50), (2, 1))
    mcse = values[0].std(ddof=1) / 50**0.5
    assert create_sample(values, [0, 0]).estimate([[0, 1]]).mcse == pytest.approx(mcse)
    assert create_sample(values, [0, 1]).estimate([[0, 1]]).mcse == pytest.approx(mcse / 2**0.5)


def test_the_interval_of_a_detector_that_fails_covers_its_rate_on_all_data_sets():
    def steady(responses):
        return -responses[:, :10].sum(1)

    def selective(responses):
        if responses[0, 12]:
            raise RuntimeError
        return steady(responses)

    summary = simstudy.summarize(simstudy.run("smoke", detectors=[steady, selective], n_jobs=1)).query(
        "measure == 'auc'"
    )
    failing = summary.iloc[1]
    share = failing["n_failed"] / 20
    assert 0 < share < 1
    assert failing["ci_lower"] <= failing["estimate"] * (1 - share)
    assert failing["ci_upper"] >= failing["estimate"] * (1 - share) + share


def test_errors_allow_for_the_examinees_that_every_replication_shares(rng, tmp_path):
    """Across exams from one population, estimates vary by no more than their standard errors say."""

    @simstudy.detector(p_values=lambda responses: 1.0 * (responses[:, :4].sum(1) < 4))
    def total(responses):
        return responses[:, :4].sum(1)

    rows, easiness = [], np.repeat([-1, 1], [4, 8])  # the same four items are the hardest in every exam
    for _ in range(30):
        responses = rng.logistic(size=(150, 12)) < rng.normal(size=(150, 1)) + easiness
        pd.DataFrame(responses.astype(int)).add_prefix("item").to_csv(tmp_path / "exam.csv", index=False)
        grid = {"exam": tmp_path / "exam.csv", "n_cheaters": 15, "n_exposed": 4, "success": 0.6, "baseline": False}
        rows.append(simstudy.summarize(simstudy.run(grid=grid, detectors=[total], replications=30, n_jobs=1)))
    groups = pd.concat(rows).query("measure != 'auc' and mcse > 0").groupby(["cutoff", "measure"])
    ratios = groups["estimate"].std() / groups["mcse"].mean()
    assert len(ratios) == 5
    assert ratios.between(0.4, 1.3).all(), ratios


def test_interval_of_a_rate_that_is_zero_but_for_rounding():
    _, upper = compute_interval(np.array([0, 1e-17]), np.array([0, 5e-4]), np.array([12, 12]))
    assert upper == pytest.approx(1 - 0.025 ** (1 / 12))
