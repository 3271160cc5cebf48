import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.study.conditions import build_conditions
from simstudy.study.config import load_study


@pytest.fixture
def exam_file(binary, tmp_path):
    table = binary.responses.astype(dict.fromkeys(binary.responses.columns[1:], "Int8"))
    table.iloc[::7, 3] = table.iloc[::2, 20] = None
    table.iloc[:, 5] = 0
    table.to_csv(path := tmp_path / "exam.csv", index=False)
    return path


def convert_to_array(table):
    return table.iloc[:, 1:].to_numpy(float, na_value=np.nan)


def test_only_the_cheaters_answers_to_exposed_items_change(exam_file):
    original = convert_to_array(pd.read_csv(exam_file))
    exam = simstudy.simulate(grid={"exam": exam_file, "share": 0.1, "n_exposed": 6}, detectors="oracle")
    cheater, exposed = exam.truth["cheater"] == 1, exam.items["exposed"] == 1
    assert cheater.sum() == 50
    assert set(np.flatnonzero(exposed)) == set(np.nanmean(original, 0).argsort()[:6])
    expected = np.where(np.outer(cheater, exposed) & ~np.isnan(original), 1, original)
    np.testing.assert_array_equal(convert_to_array(exam.responses), expected)
    assert (list(exam.truth), list(exam.items), list(exam.scores)) == (["id", "cheater"], ["item", "exposed"], ["id"])


def test_a_file_lists_the_exposed_items_and_a_sample_has_real_rows(exam_file, tmp_path):
    original = pd.read_csv(exam_file)
    pd.DataFrame({"item": original.columns[[9, 2]], "exposed": 1}).to_csv(leak := tmp_path / "leak.csv", index=False)
    grid = {"exam": exam_file, "items": leak, "exposure": "listed", "n_examinees": 100, "n_cheaters": 10}
    exam = simstudy.simulate(grid=grid)
    assert np.flatnonzero(exam.items["exposed"]).tolist() == [1, 8]
    honest = np.nan_to_num(convert_to_array(exam.responses)[exam.truth["cheater"] == 0], nan=-1)
    assert len(honest) == 90
    assert {*map(tuple, honest)} <= {*map(tuple, np.nan_to_num(convert_to_array(original), nan=-1))}


def test_a_graded_exam_gets_full_credit(graded):
    exam = simstudy.simulate(grid={"exam": graded.directory / "responses.csv", "n_cheaters": 20, "n_exposed": 3})
    planted = convert_to_array(exam.responses)[exam.truth["cheater"] == 1][:, exam.items["exposed"] == 1]
    assert (planted == graded.x.max(0)[exam.items["exposed"] == 1]).all()


@pytest.mark.parametrize("behaviour", ["preknowledge", "sleeping"])
def test_options_and_times_follow_the_planted_behaviour(binary, tmp_path, rng, behaviour):
    names, key = binary.responses.columns[1:], rng.integers(4, size=20)
    options = (key + (1 - binary.x.astype(int)) * rng.integers(1, 4, binary.x.shape)) % 4
    times = rng.integers(1, 99, options.shape)
    tables = {
        "exam": pd.DataFrame(np.array(list("ABCD"))[options], columns=names).assign(id=binary.responses["id"]),
        "exam_key": pd.DataFrame({"item": names, "key": np.array(list("ABCD"))[key]}),
        "exam_times": pd.DataFrame(times, columns=names).assign(id=binary.responses["id"]),
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    grid = {name: tmp_path / f"{name}.csv" for name in tables}
    exam = simstudy.simulate(grid=grid | {"behaviour": behaviour, "n_cheaters": 50, "n_exposed": 6})
    responses, planted_options = convert_to_array(exam.responses), convert_to_array(exam.options) - 1
    assert (responses != binary.x).sum() > 20
    assert ((planted_options == key) == responses).all()
    assert ((planted_options != options) == (responses != binary.x)).all()
    shifts = 0.4 * np.outer(exam.truth["cheater"], exam.items["exposed"])
    assert convert_to_array(exam.times) == pytest.approx(times * np.exp(-shifts))


def test_reader_options_are_passed_and_advised_as_keys(exam_file):
    grid = {"exam": exam_file, "n_cheaters": 5, "n_exposed": 3}
    expected = simstudy.simulate(grid=grid).responses
    pd.read_csv(exam_file).fillna(9).to_csv(exam_file, index=False)
    with pytest.raises(simstudy.InputError, match=r"grid.exam_options=\{missing_codes:"):
        simstudy.simulate(grid=grid)
    assert simstudy.simulate(grid=grid | {"exam_options": {"missing_codes": [9]}}).responses.equals(expected)


def test_a_real_exam_is_identified_by_its_content(exam_file):
    def build_condition(path):
        return build_conditions(load_study(None, {"grid": {"exam": path, "n_cheaters": 0}}))[0]

    before = build_condition(exam_file)
    assert before.repeats_examinees
    assert build_condition(exam_file.copy(exam_file.with_name("copy.csv"))).key == before.key
    pd.read_csv(exam_file)[1:].to_csv(exam_file, index=False)
    assert build_condition(exam_file).key != before.key


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {"n_examinees": 501}}, "more than the 500 examinees"),
        ({"grid": {"stop_share": 0.1}}, "grid.stop_share describes simulated responses"),
        ({"grid": {"cheater_mean": 1}}, "their ability cannot be set"),
        ({"grid": {}, "item_parameters": "known"}, "A real exam has none"),
    ],
)
def test_keys_that_need_a_model_are_refused(exam_file, keys, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.simulate(**keys | {"grid": {"exam": exam_file, "n_cheaters": 5, "n_exposed": 3} | keys["grid"]})
