"""Response times: drawn from the log-normal model, then changed by the exam's structure and by the behaviour."""

import numpy as np
from numpy.random import Generator

from simstudy.core.arrays import Bools, Floats
from simstudy.generate.behaviours import Proportion, rapid_guessing, speeded
from simstudy.generate.design import LEAK
from simstudy.generate.draft import Draft
from simstudy.models.times.model import TimeItems
from simstudy.models.times.population import TimePopulation

# Conventional values for simulated times; the median time is about 55 seconds.
DISCRIMINATION_RANGE = (1.5, 2.5)
INTENSITY_MEAN, INTENSITY_SD = 4.0, 0.3
SPEED_SD, SPEED_ABILITY_CORRELATION = 0.2, 0.3
RAPID_SECONDS_RANGE = (1.0, 5.0)


def add_times(draft: Draft, rng: Generator) -> None:
    """Draw the times if the design asks for them, and apply the behaviour to drawn and to real ones."""
    if "times" not in draft.fields and not draft.design.times:
        return
    (rng,) = rng.spawn(1)  # a stream of its own, so that the other fields are the same with and without times
    times = draft.fields["times"].copy("F") if "times" in draft.fields else _draw_honest_times(draft, rng)
    if draft.design.behaviour:
        _apply_behaviour(draft, times, rng)
    draft.fields["times"] = times


def _draw_honest_times(draft: Draft, rng: Generator) -> Floats:
    design, item_count = draft.design, len(draft.items)
    items = TimeItems(
        rng.normal(INTENSITY_MEAN, INTENSITY_SD, item_count), rng.uniform(*DISCRIMINATION_RANGE, item_count)
    )
    residual_sd = SPEED_SD * (1 - SPEED_ABILITY_CORRELATION**2) ** 0.5
    draft.time_population = TimePopulation(
        items, SPEED_SD * SPEED_ABILITY_CORRELATION, residual_sd, design.log_time_shift
    )
    times = np.asfortranarray(draft.time_population.draw(np.nan_to_num(draft.theta), rng))
    if design.drift_share:
        shown = _get_administered(draft)
        progress = (shown.cumsum(1) / shown.sum(1, keepdims=True) - design.drift_point) / (1 - design.drift_point)
        drifts = design.log_time_drift * (rng.random((len(times), 1)) < design.drift_share)
        times *= np.exp(drifts * np.maximum(progress, 0))
    if draft.unreached is not None:
        guesses = rng.uniform(*RAPID_SECONDS_RANGE, draft.unreached.sum())
        times[draft.unreached] = guesses if design.after_stop == "guess" else np.nan
    times[np.isnan(draft.fields["responses"])] = np.nan
    return times


def _get_administered(draft: Draft) -> Bools:
    """The items of each examinee's test, as `Behaviour.apply` saw them."""
    if draft.design.delivery == "linear":
        return np.ones(draft.fields["responses"].shape, bool)
    return np.asarray(draft.fields["administered"])


def _select_late_items(shown: Bools, start: Proportion) -> Bools:
    return np.asarray(shown.cumsum(1) > np.rint(start * shown.sum(1, keepdims=True)))


def _apply_behaviour(draft: Draft, times: Floats, rng: Generator) -> None:
    design, rows, behaviour = draft.design, draft.rows, draft.design.behaviour
    if LEAK.includes(design):
        for members, exposed in draft.rings:
            times[members] *= np.exp(-design.log_time_shift * exposed)
    elif behaviour.function in (speeded, rapid_guessing):
        parameters = {**behaviour.defaults, **behaviour.parameters}
        is_late = _select_late_items(_get_administered(draft)[rows], parameters["start"]) & ~np.isnan(times[rows])
        if behaviour.function is speeded:
            late_times = times[rows] * np.exp(-parameters["speed_gain"])
        else:
            late_times = rng.uniform(*RAPID_SECONDS_RANGE, is_late.shape)
        times[rows] = np.where(is_late, late_times, times[rows])
