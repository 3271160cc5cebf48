import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from simstudy.generate.exams import generate_exam

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(41)
WEIGHTS /= WEIGHTS.sum()


def draw_exam(rng, **keys):
    return generate_exam(rng, n_examinees=40_000, items="even", n_items=12, **{"model": "2pl"} | keys)


def compute_probability(exam, theta):
    return expit(exam.items.a * (np.asarray(theta)[..., None] - exam.items.b[:, 0]))


@pytest.mark.parametrize("rule", ["repeats", "requires"])
def test_a_part_depends_on_the_part_before(rng, rule):
    exam = draw_exam(rng, n_multipart=2, n_parts=3, part_rule=rule, part_dependence=0.6)
    expected, previous = compute_probability(exam, exam.theta), np.roll(exam.responses, 1, axis=1)
    parts = [1, 2, 7, 8]
    linked = previous if rule == "repeats" else previous * expected
    expected[:, parts] = (0.6 * linked + 0.4 * expected)[:, parts]
    for score in (0, 1):
        assert np.mean(exam.responses - expected, 0, where=previous == score) == pytest.approx(0, abs=0.02)


def test_a_graded_part_needs_full_credit_on_the_part_before(rng):
    responses = draw_exam(rng, model="graded", n_multipart=1, part_rule="requires", part_dependence=1).responses
    assert responses[responses[:, 0] < 4, 1].max() == 0
    assert set(responses[responses[:, 0] == 4, 1]) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(("after_stop", "chance"), [("wrong", 0), ("guess", 0.25)])
def test_some_examinees_run_out_of_time(rng, after_stop, chance):
    exam = draw_exam(rng, stop_share=0.3, stop_point=0.5, stop_sd=0.1, after_stop=after_stop)
    unreached = 0.3 * stats.norm(6, 1.2).cdf(np.arange(12) + 0.5)
    expected = (1 - unreached) * compute_probability(exam, exam.theta) + unreached * chance
    assert (exam.responses - expected).mean(0) == pytest.approx(0, abs=0.01)


def test_unreached_items_are_a_suffix(rng):
    unanswered = np.isnan(draw_exam(rng, stop_share=0.3, after_stop="missing").responses)
    assert (unanswered[:, 1:] >= unanswered[:, :-1]).all()
    assert unanswered[:, -1].mean() == pytest.approx(0.3, abs=0.01)


def test_the_last_items_measure_a_correlated_dimension(rng):
    exam = draw_exam(rng, second_share=0.25, second_correlation=0.6)
    conditional = compute_probability(exam, 0.6 * exam.theta[:, None] + 0.8 * NODES)
    expected = compute_probability(exam, exam.theta)
    expected[:, 9:] = (WEIGHTS @ conditional)[:, 9:]
    residuals = exam.responses - expected
    assert np.array([np.ones(len(residuals)), exam.theta]) @ residuals / len(residuals) == pytest.approx(0, abs=0.01)
    joint = (conditional[..., 9] * conditional[..., 10] @ WEIGHTS).mean()
    assert (exam.responses[:, 9] * exam.responses[:, 10]).mean() == pytest.approx(joint, abs=0.003)


def test_a_subgroup_has_an_advantage_on_some_items(rng):
    exam = draw_exam(rng, subgroup_share=0.3, n_favoured=3, subgroup_advantage=2)
    usual = compute_probability(exam, exam.theta)
    favoured = np.where(np.isin(np.arange(12), [2, 6, 10]), compute_probability(exam, exam.theta + 2), usual)
    joint = (0.7 * usual.T @ usual + 0.3 * favoured.T @ favoured) / len(usual)
    observed = exam.responses.T @ exam.responses / len(usual)
    assert np.triu(observed - joint, 1) == pytest.approx(0, abs=0.008)
    assert not exam.cheater.any()
