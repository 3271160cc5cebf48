"""Chosen options, first and final, for scores that are already drawn."""

import numpy as np
from numpy.random import Generator

from simstudy.core.arrays import Floats
from simstudy.generate.draft import Draft
from simstudy.models.options.distractors import Distractors

SLOPE_SD, INTERCEPT_SD = 0.4, 0.8  # of the distractors, as in real multiple-choice exams


def add_options(draft: Draft, rng: Generator) -> None:
    """Draw the `key`, `options` and `initial_options` that the design asks for."""
    design, fields = draft.design, draft.fields
    if design.change_rate is None:  # `resolve_options` sets it wherever options are drawn
        return
    (rng,) = rng.spawn(1)  # a stream of its own, so that the scores are the same with and without options
    if design.n_options:
        shape = len(draft.items), design.n_options - 1
        key = fields["key"] = rng.integers(design.n_options, size=len(draft.items))
        numbers = np.arange(shape[1]) + (np.arange(shape[1]) >= key[:, None])
        draft.distractors = Distractors(numbers, rng.normal(0, SLOPE_SD, shape), rng.normal(0, INTERCEPT_SD, shape))
        options = np.where(fields["responses"] == 1, key, draft.distractors.draw_options(draft.theta, rng))
        fields["options"] = np.asfortranarray(np.where(np.isnan(fields["responses"]), np.nan, options))
    if "initial_options" not in fields:
        fields["initial_options"] = _draw_initial_options(fields["options"], design.change_rate, rng)


def _draw_initial_options(options: Floats, change_rate: float, rng: Generator) -> Floats:
    """An honest change starts from any other option that is used on the item."""
    initial = options.copy("F")
    for column in initial.T:
        is_answered = ~np.isnan(column)
        if len(used := np.unique(column[is_answered])) > 1:
            rows = np.flatnonzero(is_answered & (rng.random(len(column)) < change_rate))
            column[rows] = used[(used.searchsorted(column[rows]) + rng.integers(1, len(used), len(rows))) % len(used)]
    return initial
