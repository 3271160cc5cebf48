"""The shipped generator's exams whose honest responses are those of a real exam."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.core.arrays import Bools, Floats, Ints, safe_divide
from simstudy.core.constants import GRADED_MODELS
from simstudy.data.exam import Exam
from simstudy.data.items import read_items
from simstudy.data.reader import read_exam
from simstudy.data.reader_options import validate_reader_options
from simstudy.errors import InputError
from simstudy.generate.banks import Bank
from simstudy.generate.cheating import DesignRecipe
from simstudy.generate.design import Design
from simstudy.generate.draft import Draft
from simstudy.generate.simulated import SimulatedExam
from simstudy.generate.structure import drop_answers
from simstudy.models.irt.ability import estimate_expected_ability
from simstudy.models.irt.calibration import fit_irt
from simstudy.models.irt.items import Items

CONSTANT_ITEM_INTERCEPT = 10.0  # a probability of 0 or 1 to four decimals


@dataclass(frozen=True)
class RealExam:
    """An exam, and the estimates that behaviours get in place of true parameters."""

    exam: Exam
    bank: Bank
    theta: Floats

    @cached_property
    def identity(self) -> str:
        """A hash of the fields, so that neither the file's path nor its format matters."""
        digest = hashlib.sha256(repr(self.exam.responses.shape).encode())
        for name, values in sorted(self.exam.fields.items()):
            cells = values.astype(str) if values.dtype == object else np.nan_to_num(values.astype("<f8"), nan=-1)
            digest.update(name.encode() + cells.tobytes())
        return f"exam {digest.hexdigest()[:16]}"

    @cached_property
    def answer_counts(self) -> Ints:
        return np.asarray((~np.isnan(self.exam.responses)).sum(0))

    def create_bank(self, design: Design) -> Bank:
        """Its items, with the exposed ones that `grid.items` lists."""
        if design.items == Design.items:
            return self.bank
        return replace(
            self.bank, label=design.items, listed=read_items(design.items).match_items(self.bank.names).exposed
        )


def _convert_advice(message: str) -> str:
    """The reader's advice names command-line options, which a study has as keys."""
    message = re.sub(r"--(key|times)\b", r"grid.exam_\1", message.replace("--model ", "grid.model="))
    return re.sub(r"--([a-z][a-z-]+)", lambda match: f"grid.exam_options={{{match[1].replace('-', '_')}:...}}", message)


def load_real_exam(design: Design) -> RealExam:
    path, model = str(design.exam), design.model
    options = {"key": design.exam_key, "times": design.exam_times, **(design.exam_options or {})}
    try:
        validate_reader_options(options)
        exam = read_exam(path, model="graded" if model in GRADED_MODELS else None, **options).exam
    except InputError as error:
        raise InputError(f"grid.exam: {_convert_advice(str(error))}") from None
    responses = exam.responses
    highest, lowest = np.fmax.reduce(responses), np.fmin.reduce(responses)
    if (is_varying := highest > lowest).sum() < 2:
        raise InputError(f"grid.exam: {path} needs at least two items on which examinees differ.")
    if model not in GRADED_MODELS and (highest > 1).any():
        model = "graded"
    fit = fit_irt(np.asfortranarray(responses[:, is_varying]), model)
    theta = estimate_expected_ability(responses[:, is_varying], fit.items, fit.ability_sd)
    return RealExam(
        exam, Bank(path, model, list(exam.item_names), _add_constant_items(fit.items, highest, is_varying)), theta
    )


def _add_constant_items(fitted: Items, highest: Floats, is_varying: Bools) -> Items:
    """A constant item gets parameters under which its score is certain, and at least one point can be won."""
    steps = np.arange(1, max(fitted.d.shape[1], int(np.nanmax(highest))) + 1)
    a, c = np.ones(len(highest)), np.zeros(len(highest))
    d = np.where(
        steps <= highest[:, None], CONSTANT_ITEM_INTERCEPT, np.where(steps == 1, -CONSTANT_ITEM_INTERCEPT, -np.inf)
    )
    d[is_varying] = -np.inf
    a[is_varying], d[is_varying, : fitted.d.shape[1]], c[is_varying] = fitted.a, fitted.d, fitted.c
    return replace(fitted, a=a, d=d, c=c)


@dataclass(frozen=True)
class RealRecipe(DesignRecipe):
    """A behaviour planted in random examinees. It changes only the answers and times that they have."""

    real: RealExam

    def draw_exam(self, rng: np.random.Generator) -> SimulatedExam:
        exam, theta, items = self.real.exam, self.real.theta, self.bank.draw(rng)
        if self.design.n_examinees < len(theta):
            sample = np.sort(rng.choice(len(theta), self.design.n_examinees, replace=False))
            exam, theta = exam.select(sample, np.arange(len(items))), theta[sample]
        rows, rings = self._draw_rings(items, rng)
        responses = exam.responses.copy("F")
        self._apply_behaviour(responses, items, theta, rings, rng)
        responses[rows] = np.where(np.isnan(exam.responses[rows]), np.nan, responses[rows])
        drop_answers(self.design, responses, items, rng)
        fields = {**exam.fields, "responses": responses}
        if "options" in fields:
            fields["options"] = _update_options(exam, responses, rows, rng)
            if self.design.missing:
                fields["options"][np.isnan(responses)] = np.nan
        return self._build_exam(Draft(self.design, fields, items, theta, rows, rings), rng)

    def draw_calibration_sample(self, exam: SimulatedExam, rng: np.random.Generator) -> Floats:
        raise InputError("A real exam has no separate calibration sample.")

    @property
    def _identity(self) -> str:
        return self.real.identity

    def _get_difficulty(self, items: Items) -> Floats:
        """The share of the points that were lost, which needs no model. An item that nobody answered is last."""
        return 1 - safe_divide(np.nansum(self.real.exam.responses, 0), self.real.answer_counts * items.max_scores)

    def _count_administrations(self, items: Items, rng: np.random.Generator) -> Ints:
        return self.real.answer_counts


def _update_options(exam: Exam, responses: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
    """Options that agree with the new scores: the key, or a distractor drawn from those chosen on the item."""
    original, key, options = exam.responses, exam.fields["key"], exam.fields["options"].copy("F")
    changes = responses[rows] - original[rows]
    options[rows] = np.where(changes > 0, key, np.where(np.isnan(responses[rows]), np.nan, options[rows]))
    for item in np.flatnonzero((changes < 0).any(0)):
        chosen = exam.fields["options"][original[:, item] == 0, item]
        distractors = chosen[~np.isnan(chosen)]
        lost = rows[changes[:, item] < 0]
        options[lost, item] = rng.choice(distractors, len(lost)) if len(distractors) else int(key[item] == 0)
    return np.asarray(options)
