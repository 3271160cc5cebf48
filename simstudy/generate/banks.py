"""Item banks: fixed ones from a file, and those drawn anew for each replication."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simstudy.core.arrays import Bools, Ints, make_read_only
from simstudy.core.constants import CONDITIONS, GRADED_MODELS
from simstudy.data.items import read_items
from simstudy.data.matrix import make_item_names
from simstudy.errors import InputError
from simstudy.models.irt.items import Items

RANDOM_BANKS = ("random", "even")
# Conventional distributions for simulated banks; slopes are lognormal in the normal-ogive metric.
LOGISTIC_SCALE = 1.7
LOG_SLOPE_SD = 0.25
GUESSING_RANGE = (0.1, 0.25)
GRADED_STEPS = np.array([-1.2, -0.4, 0.4, 1.2])  # around an item's b, as in the thesis bank


@dataclass(frozen=True)
class Bank:
    """`fixed` holds the parameters of a bank from a file, and `listed` its `exposed` column."""

    label: str
    model: str
    names: list[str]
    fixed: Items | None = None
    listed: Bools | None = None

    @cached_property
    def identity(self) -> str:
        """A fixed bank is identified by its parameters, not by its path."""
        if self.fixed is None:
            return f"{self.label} {len(self.names)}"
        parameters = np.column_stack([self.fixed.a, self.fixed.d, self.fixed.c]) + 0.0
        return hashlib.sha256(parameters.astype("<f8").tobytes()).hexdigest()[:16]

    def select(self, indices: Ints) -> Bank:
        return replace(
            self,
            names=[self.names[index] for index in indices],
            fixed=None if self.fixed is None else _restrict_to_model(self.model, self.fixed[indices]),
            listed=None if self.listed is None else self.listed[indices],
        )

    def draw(self, rng: np.random.Generator) -> Items:
        if self.fixed is not None:
            return self.fixed
        count = len(self.names)
        a = LOGISTIC_SCALE * rng.lognormal(0, LOG_SLOPE_SD, count)
        b = (rng.standard_normal(count) if self.label == "random" else np.linspace(-2, 2, count))[:, None]
        steps = b + GRADED_STEPS if self.model in GRADED_MODELS else b
        return _restrict_to_model(self.model, Items.from_difficulties(a, steps, rng.uniform(*GUESSING_RANGE, count)))


def _restrict_to_model(model: str, items: Items) -> Items:
    if model == "rasch":
        items = Items.from_difficulties(np.ones(len(items)), items.b)
    elif model != "3pl":
        items = replace(items, c=np.zeros(len(items)))
    return Items(make_read_only(items.a), make_read_only(items.d), make_read_only(items.c), model == "gpcm")


def load_bank(label: str, model: str, item_count: int) -> Bank:
    """The bank that `grid.items` names, under `grid.model`."""
    if label in RANDOM_BANKS:
        return Bank(label, model, make_item_names(item_count))
    graded = model in GRADED_MODELS
    path = CONDITIONS / "items" / f"thesis_{'graded' if graded else '3pl'}.csv" if label == "thesis" else label
    try:
        file = read_items(path, partial_credit=model == "gpcm")
    except InputError as error:
        raise InputError(f"grid.items takes thesis, random, even or an item file. {error}") from None
    if file.parameters is None:
        raise InputError(f"grid.items: {label} has no item parameters.")
    if file.parameters.graded != graded:
        kind = "graded" if file.parameters.graded else "binary"
        raise InputError(f"grid.items: {label} holds {kind} items, but grid.model is {model}.")
    return Bank(label, model, file.names, _restrict_to_model(model, file.parameters), file.exposed)


def space_evenly(count: int, total: int) -> Ints:
    """`count` different indices below `total`, one from the middle of each equal section."""
    return (2 * np.arange(count) + 1) * total // (2 * count or 1)
