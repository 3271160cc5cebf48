"""Options, copying and tampering in simulated exams."""

from pathlib import Path

import numpy as np
import pytest

import simstudy
from simstudy.generate.exams import generate_exam

DIRECTORY = Path(__file__).parents[1] / "reference/process"


def draw_exam(name=None, share=0.6, **keys):
    behaviour = {"behaviour": {"name": name, "parameters": {"share": share}}, "n_cheaters": 30} if name else {}
    exam = generate_exam(np.random.default_rng(1), **behaviour, **keys)
    fields = exam.exam.fields
    if "options" in fields:
        scores = np.where(np.isnan(fields["options"]), np.nan, fields["options"] == fields["key"])
        np.testing.assert_array_equal(scores, exam.responses)
    return exam, fields


def test_options_leave_scores_and_times_unchanged():
    (_, plain), (_, fields) = (draw_exam(missing=0.1, times=True, **keys) for keys in ({}, {"n_options": 5}))
    for name in ("responses", "times"):
        np.testing.assert_array_equal(fields[name], plain[name])
    is_answered = ~np.isnan(fields["responses"])
    assert np.unique(fields["options"][is_answered]).tolist() == [0, 1, 2, 3, 4]
    assert (fields["options"] != fields["initial_options"])[is_answered].mean() == pytest.approx(0.03, abs=0.004)


@pytest.mark.parametrize("keys", [{"group_size": 20, "missing": 0.2}, {"delivery": "forms", "n_forms": 3}], ids=str)
def test_copier_takes_a_share_of_a_neighbours_answers(keys):
    (exam, fields), (_, uncopied) = (draw_exam("answer_copying", share, n_options=4, **keys) for share in (1, 0))
    sources, copiers = exam.pairs.T
    assert sorted(copiers) == np.flatnonzero(exam.cheater).tolist()
    assert len(set(sources) - set(copiers)) == 30
    shared = fields["groups" if "groups" in fields else "administered"]
    assert (shared[sources] == shared[copiers]).all()
    options, own = fields["options"], uncopied["options"]
    is_kept = np.isnan(own[sources]) | np.isnan(own[copiers])
    np.testing.assert_array_equal(options[copiers], np.where(is_kept, own[copiers], own[sources]))
    np.testing.assert_array_equal(options[~exam.cheater], own[~exam.cheater])


def test_copied_share_is_exact_and_copies_times():
    (exam, fields), (_, uncopied) = (draw_exam("answer_copying", share, times=True) for share in (0.4, 0))
    sources, copiers = exam.pairs.T
    is_copied = fields["times"][copiers] != uncopied["times"][copiers]
    assert (is_copied.sum(1) == 10).all()
    assert (exam.responses[copiers] == exam.responses[sources])[is_copied].all()


@pytest.mark.parametrize(
    "keys", [{}, {"exam": str(DIRECTORY / "options.csv"), "exam_key": str(DIRECTORY / "items.csv")}]
)
def test_tampering_changes_wrong_answers_to_right(keys):
    (exam, fields), (before, _) = (draw_exam("tampering", share, **keys) for share in (0.5, 0))
    is_raised = exam.responses > before.responses
    assert (is_raised.sum(1) == exam.cheater * np.ceil((before.responses == 0).sum(1) / 2)).all()
    assert (fields["initial_options"] != fields["key"])[is_raised].all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n_options": 4, "model": "graded"}, "need scores of 0 and 1"),
        ({"change_rate": 0.1}, "need options"),
        ({"behaviour": "tampering", "exam": str(DIRECTORY / "responses.csv")}, "need options"),
        ({"n_options": 4, "exam": str(DIRECTORY / "responses.csv")}, "cannot be combined"),
    ],
)
def test_impossible_designs_are_refused(keys, message):
    with pytest.raises(simstudy.InputError, match=message):
        draw_exam(**keys)


def test_study_finds_tampering_at_each_level():
    grid = {"behaviour": "tampering", "n_cheaters": 50, "n_examinees": 500, "group_size": 25}
    results = simstudy.run(grid=grid, detectors=["edi", "l_erasure", "edi_group"], replications=3, n_jobs=1)
    summary = simstudy.summarize(results)
    assert summary.query("measure == 'type1_error' and cutoff == 'nominal'")["estimate"].max() < 0.15
    assert summary.query("measure == 'auc'")["estimate"].gt(0.9).tolist() == [True] * 3
