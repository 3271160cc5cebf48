import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import simstudy
from simstudy.detectors import get_shipped_detectors, load_detectors

GROUP_NAMES = ["r_pbis", "caution", "modified_caution", "ht", "u3", "zu3", "guttman", "guttman_normed", "nci"]
IRT_NAMES = ["l0", "lz", "lz_star", "eci2z_star", "eci4z", "eci4z_star", "infit", "outfit", "cusum", "l_s", "r_s"]
PERSON_NAMES = [
    detector.name
    for detector in load_detectors(get_shipped_detectors())
    if detector.level.name == "person" and "population" not in detector.needs and not detector.required_fields
]
THREE_ITEMS = pd.DataFrame({"item": ["i", "j", "k"], "a": 1.0, "b": [-1.0, 0, 1]})


def test_statistics_match_r(reference):
    expected = reference.persons.set_index("id")
    actual = simstudy.score(reference.responses, list(expected), items=reference.items)
    is_constant = np.ptp(reference.x, axis=1) == 0
    is_constant &= np.isin(reference.x[:, 0], [0, reference.x.max()])
    # Where PerFit writes 0 for a constant row, though its formula has no value, we leave the cell empty.
    expected.loc[is_constant, "u3" if reference.kind == "graded" else "nci"] = np.nan
    for name in expected:
        tolerance = 1e-6 if name in GROUP_NAMES else 2e-3
        assert actual[name].to_numpy() == pytest.approx(
            expected[name].to_numpy(), abs=tolerance, rel=tolerance, nan_ok=True
        ), name


def test_cusum_and_l0_of_small_cases():
    x = np.array([[0.0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, np.nan, np.nan]])
    items = pd.DataFrame({"item": list("abcd"), "a": 1, "b": 0})
    scores = simstudy.score(x, ["cusum", "l0"], items=items)  # every ability is 0, so residuals are ±.5
    assert scores["cusum"].tolist() == pytest.approx([0.5 / 4, 1 / 4, 1 / 4, 0.5 / 2])
    assert scores["l0"].tolist() == pytest.approx(np.log(0.5) * np.array([4, 4, 4, 2]))


def test_cusum_equals_its_recursion(binary):
    a, b, c = binary.items[["a", "b", "c"]].to_numpy().T
    upper = lower = largest = np.zeros(len(binary.x))
    for residual in (binary.x - c - (1 - c) * expit(a * (binary.theta[["ml"]].to_numpy() - b))).T:
        upper, lower = np.maximum(upper + residual, 0), np.minimum(lower + residual, 0)
        largest = np.max([largest, upper, -lower], 0)
    assert simstudy.score(binary.x, ["cusum"], items=binary.items)["cusum"].to_numpy() == pytest.approx(
        largest / binary.x.shape[1], abs=5e-5
    )


@pytest.mark.parametrize("has_missing", [False, True])
def test_ppc_of_a_case_small_enough_to_enumerate(has_missing):
    patterns, theta = np.array(list(itertools.product([0.0, 1], repeat=3))), np.linspace(-6, 6, 1200)
    p = expit(theta[:, None] - THREE_ITEMS["b"].to_numpy() * 1.13)
    likelihood = np.exp(patterns @ np.log(p).T + (1 - patterns) @ np.log1p(-p).T)
    at_most = np.array([(likelihood * (likelihood <= answered)).sum(0) for answered in likelihood])
    expected = np.average(at_most, 1, likelihood * np.exp(-(theta**2) / 2))
    items = THREE_ITEMS.assign(b=THREE_ITEMS["b"] * 1.13)
    if has_missing:
        patterns, items = (
            np.column_stack([patterns, np.full(8, np.nan)]),
            pd.concat([items, THREE_ITEMS[:1].assign(item="l")]),
        )
    assert simstudy.score(patterns, ["ppc"], items=items)["ppc"].to_numpy() == pytest.approx(expected, abs=0.02)


def test_lz_star_holds_its_level_with_known_parameters():
    grid = {"items": "random", "n_items": 60, "model": ["3pl", "graded"]}
    results = simstudy.run(
        "study1", grid=grid, detectors=["lz_star"], item_parameters="known", replications=20, n_jobs=1
    )
    assert simstudy.summarize(results).query("cutoff == 'nominal'")["estimate"].between(0.035, 0.07).all()


def test_a_missing_answer_equals_an_excluded_item(binary):
    x = binary.x.copy()
    x[:, 3] = np.nan
    remaining_items = binary.items.drop(index=3)
    with_missing, without = (
        simstudy.score(v, IRT_NAMES, items=i) for v, i in ((x, binary.items), (np.delete(x, 3, 1), remaining_items))
    )
    pd.testing.assert_frame_equal(with_missing, without, atol=1e-6)


def test_group_statistics_use_own_items(reference, rng):
    x = np.where(rng.random(reference.x.shape) < 0.5, np.nan, reference.x)[:, :6]
    max_score = int(np.nanmax(x))
    p = np.stack([(x >= k).sum(0) / (~np.isnan(x)).sum(0) for k in range(1, max_score + 1)], 1)
    scores = simstudy.score(x, ["u3", "guttman", "guttman_normed"])
    for row in range(2, 40):
        answered = np.flatnonzero(~np.isnan(x[row]))
        if not 0 < x[row, answered].sum() < max_score * len(answered) or len(answered) < 2:
            continue
        patterns = [
            r for r in itertools.product(range(max_score + 1), repeat=len(answered)) if sum(r) == x[row, answered].sum()
        ]
        passed = (np.array([x[row, answered], *patterns])[:, :, None] > np.arange(max_score)).reshape(
            len(patterns) + 1, -1
        )
        sums, ordered = (
            passed @ np.log(p / (1 - p))[answered].ravel(),
            passed[:, np.argsort(-p[answered].ravel(), kind="stable")],
        )
        errors = ((~ordered).cumsum(1) * ordered).sum(1)
        expected = [(sums.max() - sums[0]) / np.ptp(sums), errors[0], errors[0] / errors.max()]
        assert scores.iloc[row].tolist() == pytest.approx(expected)


def test_empty_rows_change_no_other_row(binary):
    x = np.insert(binary.x, [0, 7], np.nan, axis=0)
    exposed = binary.items[["item", "exposed"]]
    actual, expected = (
        simstudy.score(x, PERSON_NAMES, items=exposed),
        simstudy.score(binary.x, PERSON_NAMES, items=exposed),
    )
    assert actual.loc[[0, 8]].isna().all(axis=None)
    pd.testing.assert_frame_equal(actual.drop([0, 8]).reset_index(drop=True), expected, atol=2e-3)


def test_a_constant_item_is_excluded_with_a_warning(binary):
    responses = binary.responses.copy()
    responses.insert(3, "constant_item", 1)
    exposed = binary.items[["item", "exposed"]]
    with pytest.warns(simstudy.FitWarning, match="constant_item"):
        actual, fit = simstudy.score(responses, PERSON_NAMES, items=exposed), simstudy.fit(responses)
    pd.testing.assert_frame_equal(actual, simstudy.score(binary.responses, PERSON_NAMES, items=exposed))
    pd.testing.assert_frame_equal(fit.items.drop(2).reset_index(drop=True), simstudy.fit(binary.responses).items)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::simstudy.FitWarning")
@pytest.mark.parametrize(("n_items", "n_examinees"), [(5, 300), (1500, 120)])
def test_very_short_and_very_long_tests(n_items, n_examinees):
    grid = {"items": "even", "n_items": n_items, "n_examinees": n_examinees, "n_cheaters": 20, "n_exposed": 2}
    exam = simstudy.simulate(grid=grid)
    x = exam.responses.drop(columns="id").to_numpy(float)
    x[0], x[1] = 1, 0
    scores = simstudy.score(x, PERSON_NAMES, items=exam.items)
    assert not np.isinf(scores).any(axis=None)
    assert np.isfinite(scores[IRT_NAMES]).all(axis=None)
    assert np.isfinite(scores[(x.min(1) < x.max(1))]).all(axis=None)


def test_one_examinee_can_be_scored_with_known_items(binary):
    scores = simstudy.score(binary.responses[5:6], ["lz_star"], items=binary.items[::-1])
    assert scores["lz_star"].item() == pytest.approx(binary.persons["lz_star"][5], abs=2e-3)


def test_a_binary_detector_is_refused_on_graded_data(graded):
    with pytest.raises(simstudy.InputError, match="ht is not applicable"):
        simstudy.score(graded.responses, ["ht"])


def test_person_response_functions():
    table = simstudy.person_response(np.array([[0, np.nan, 1]]), items=THREE_ITEMS)
    assert table["observed"].tolist() == pytest.approx([0, np.nan, 1], nan_ok=True)
    assert table["expected"].tolist() == pytest.approx([expit(1), np.nan, expit(-1)], nan_ok=True, abs=1e-5)
    assert len(simstudy.plot_person_response(table).axes[0].lines) == 2


def test_a_reordered_series_is_read_by_its_index(binary):
    scores = simstudy.score(binary.x, [lambda responses: pd.Series(responses.sum(1)).sort_values()])
    assert scores.iloc[:, 0].tolist() == binary.x.sum(1).tolist()


FACTOR_NAMES = ["lco", "lcz", "lco_diff", "lico"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"missing": 0.6}, []),
        ({"delivery": "forms", "test_length": 30, "n_forms": 3, "n_anchors": 6}, FACTOR_NAMES),
        ({"delivery": "adaptive", "test_length": 20}, [*FACTOR_NAMES, *GROUP_NAMES, "cusum"]),
        ({"delivery": "adaptive", "test_length": 80}, [*FACTOR_NAMES, *GROUP_NAMES, "cusum"]),
    ],
)
def test_statistics_that_a_sparse_design_distorts_are_not_applicable(keys, expected):
    names = list(dict.fromkeys([*FACTOR_NAMES, *GROUP_NAMES, *IRT_NAMES]))
    grid = keys | {"items": "random", "n_items": 100, "n_examinees": 300, "n_cheaters": 20, "n_exposed": 20}
    results = simstudy.run(
        grid=grid | {"baseline": False}, detectors=names, item_parameters="known", replications=2, n_jobs=1
    )
    assert results["status"].values[0].tolist() == [[3 if name in expected else 1 for name in names]] * 2


def test_an_adaptive_test_is_recognised_from_its_missing_answers(rng):
    exam = simstudy.generate_exam(rng, items="random", n_items=100, delivery="adaptive", test_length=20)
    with pytest.raises(simstudy.InputError, match=r"ht is not applicable: .* adaptive test"):
        simstudy.score(exam.responses, ["ht"])


def test_score_gives_an_informed_detector_a_calibration_without_the_cheaters():
    grid = {"model": "2pl", "items": "random", "n_items": 80, "n_cheaters": 100, "n_exposed": 6}
    exam = simstudy.simulate(grid=grid, replication=3)

    def compute_detection_rate(items):
        scores, is_cheater = simstudy.score(exam.responses, ["l_s"], items=items)["l_s"], exam.truth["cheater"].values
        return (scores[is_cheater == 1] > scores[is_cheater == 0].quantile(0.95)).mean()

    assert compute_detection_rate(exam.items[["item", "exposed"]]) > 0.9 * compute_detection_rate(exam.items) > 0.8
