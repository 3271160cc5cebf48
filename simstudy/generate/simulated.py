"""What a generator returns: an exam, and the truth about it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from simstudy.core.arrays import Bools, Floats, Ints, make_read_only
from simstudy.core.constants import GRADED_MODELS, MODELS
from simstudy.core.validation import choice_rule
from simstudy.data.exam import FIELDS, Exam, convert_field
from simstudy.data.items import read_items
from simstudy.data.limits import check_size
from simstudy.data.matrix import make_item_names
from simstudy.errors import InputError, unknown_name_error
from simstudy.models.irt.items import Items
from simstudy.models.irt.population import Population
from simstudy.models.options.distractors import Distractors
from simstudy.models.times.model import TimeItems

TRUTH = ("cheater", "exposed", "pairs", "theta", "items", "model", "population", "compromised_items")


class SimulatedExam:
    """An exam's fields, and what only its generator knows. Every array is validated, copied and made read-only.

    Args:
        responses: scores, examinees × items; NaN where there is no answer. A DataFrame's columns name the items.
        cheater: true for each aberrant examinee. By default nobody is.
        exposed: true for each leaked item.
        pairs: a row (source, target) of examinee indices for each pair that colluded.
        theta: each examinee's ability.
        items: the generating parameters, as a table with the columns of an item file, in the order of `responses`.
        model: the IRT model of `items`, which detectors fit. By default 3pl or graded, by the scores; 2pl if
            `items` has no c.
        population: the generating parameters, if the exam follows the shipped model of preknowledge.
        compromised_items: the mask that detectors get, if it is not `exposed`.
        fields: any other field of an exam, such as `times`, `options`, `key`, `groups` or `administered`.

    Example:
        >>> SimulatedExam(responses=[[1, 0], [1, 1]], cheater=[0, 1], groups=["a", "b"]).cheater
        array([False,  True])
    """

    exam: Exam
    cheater: Bools
    exposed: Bools | None = None
    ring: Ints | None = None
    theta: Floats | None = None
    items: Items | None = None
    time_items: TimeItems | None = None
    distractors: Distractors | None = None
    model: str | None = None
    population: Population | None = None
    compromised_items: Bools | None = None

    def __init__(
        self,
        responses: ArrayLike,
        *,
        cheater: ArrayLike | None = None,
        exposed: ArrayLike | None = None,
        pairs: ArrayLike | None = None,
        theta: ArrayLike | None = None,
        items: Items | pd.DataFrame | None = None,
        model: str | None = None,
        population: Population | None = None,
        compromised_items: ArrayLike | None = None,
        item_names: Sequence[str] | None = None,
        **fields: ArrayLike | None,
    ) -> None:
        exam = _build_exam(responses, fields, getattr(responses, "columns", None) if item_names is None else item_names)
        examinee_count, item_count = exam.responses.shape
        if not isinstance(population, Population | None):
            raise InputError(f"population must be a simstudy.Population, not a {type(population).__name__}.")
        if model is not None:
            model = choice_rule(*MODELS)("model", model)
            if model not in GRADED_MODELS and (exam.responses > 1).any():
                raise InputError(f"model={model} needs responses of 0 and 1.")
        items = population.items if items is None and population else items
        listed = exposed if compromised_items is None else compromised_items
        vars(self).update(
            exam=exam,
            cheater=_convert_mask("cheater", np.zeros(examinee_count) if cheater is None else cheater, examinee_count),
            exposed=None if exposed is None else _convert_mask("exposed", exposed, item_count),
            pairs=None if pairs is None else _convert_pairs(pairs, examinee_count),
            theta=None if theta is None else _convert_vector("theta", theta, examinee_count),
            items=None if items is None else _convert_items(items, model, exam.responses),
            model=model,
            population=population,
            compromised_items=None if listed is None else _convert_mask("compromised_items", listed, item_count),
        )
        if self.cheater.all():
            raise InputError("cheater is true for every examinee: at least one must be honest.")

    @classmethod
    def from_validated(cls, **attributes: Any) -> Self:
        """The same without validation, which would cost as much as drawing the exam."""
        simulated = object.__new__(cls)
        vars(simulated).update(attributes)
        return simulated

    @property
    def responses(self) -> Floats:
        return self.exam.responses

    @cached_property
    def pairs(self) -> Ints | None:
        """Unless they were given: the ordered pairs within each `ring`, which numbers the cheaters' rings from 1."""
        if self.ring is None:
            return None
        rows = np.flatnonzero(self.ring)
        same_ring = (self.ring[rows, None] == self.ring[rows]) & ~np.eye(len(rows), dtype=bool)
        return rows[np.argwhere(same_ring)]


def _build_exam(responses: ArrayLike, fields: dict[str, ArrayLike | None], item_names: Sequence[str] | None) -> Exam:
    if unknown := [name for name in fields if name not in FIELDS]:
        raise unknown_name_error("argument of SimulatedExam:", unknown[0], [*FIELDS, *TRUTH, "item_names"])
    if len(shape := np.shape(responses)) != 2 or min(shape) < 2:
        raise InputError(f"responses must be examinees × items, at least 2 × 2, not of shape {shape}.")
    check_size(shape[0], shape[1], "responses")
    names = make_item_names(shape[1]) if item_names is None else [str(name) for name in item_names]
    if not len(names) == len({*names, "id"}) - 1 == shape[1]:
        raise InputError(f"item_names must be {shape[1]} different names, none of them 'id'.")
    given = {"responses": responses, **fields}
    arrays = {name: convert_field(name, values, shape) for name, values in given.items() if values is not None}
    if "administered" in arrays and not np.isnan(arrays["responses"][~arrays["administered"]]).all():
        raise InputError("responses must be NaN wherever administered is false.")
    return Exam(arrays, names)


def _convert_vector(name: str, values: ArrayLike, length: int) -> Floats:
    vector = np.asarray(values)
    if vector.shape != (length,) or vector.dtype.kind not in "biuf":
        raise InputError(f"{name} must be {length} numbers or booleans, not {vector.dtype} of shape {vector.shape}.")
    return make_read_only(vector.astype(float))


def _convert_mask(name: str, values: ArrayLike, length: int) -> Bools:
    vector = _convert_vector(name, values, length)
    if (invalid := (vector != 0) & (vector != 1)).any():
        raise InputError(f"{name}[{invalid.argmax()}] must be true or false, not {vector[invalid][0]:g}.")
    return make_read_only(vector.astype(bool))


def _convert_pairs(values: ArrayLike, examinee_count: int) -> Ints:
    pairs = np.array(values) if np.size(values) else np.empty((0, 2), int)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise InputError(f"pairs must have two integers in each row, not be {pairs.dtype} of shape {pairs.shape}.")
    if (invalid := ((pairs < 0) | (pairs >= examinee_count)).any(1) | (pairs[:, 0] == pairs[:, 1])).any():
        raise InputError(
            f"pairs[{invalid.argmax()}] must be two different indices from 0 to {examinee_count - 1}, "
            f"not {pairs[invalid][0].tolist()}."
        )
    return make_read_only(pairs.astype(int))


def _convert_items(items: Items | pd.DataFrame, model: str | None, responses: Floats) -> Items:
    parameters = items
    if isinstance(items, pd.DataFrame):
        table = items.reset_index(drop=True).assign(item=range(len(items)))
        parameters = read_items(table, partial_credit=model == "gpcm").parameters
    if not isinstance(parameters, Items) or len(parameters) != responses.shape[1]:
        raise InputError(f"items must be a DataFrame of parameters, with a row for each of {responses.shape[1]} items.")
    if (responses > parameters.max_scores).any():
        raise InputError("responses has a score above the highest that the parameters in items allow.")
    return parameters
