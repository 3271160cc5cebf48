"""What real exams have beyond one ability, with nobody cheating. Matrices are items × examinees."""

import numpy as np

from simstudy.core.arrays import Bools, Floats
from simstudy.generate.banks import space_evenly
from simstudy.generate.design import Design
from simstudy.models.irt.items import Items

GUESSING_PROBABILITY = 0.25  # one option of four


def draw_honest_responses(design: Design, items: Items, theta: Floats, rng: np.random.Generator) -> Floats:
    """Examinees × items, before anyone runs out of time."""
    responses = items.draw(_draw_item_abilities(design, theta, len(items), rng), rng)
    if design.n_multipart:
        _link_parts(design, responses.T, items, rng)
    return responses


def _draw_item_abilities(design: Design, theta: Floats, item_count: int, rng: np.random.Generator) -> Floats:
    """The ability that each examinee brings to each item; `theta` itself if that is the same for all items."""
    abilities = theta
    if design.second_share:
        correlation = design.second_correlation
        second = correlation * theta + np.sqrt(1 - correlation**2) * rng.standard_normal(len(theta))
        is_second = np.arange(item_count) >= item_count - round(design.second_share * item_count)
        abilities = np.where(is_second[:, None], second, theta)
    if design.subgroup_share:
        is_member = rng.random(len(theta)) < design.subgroup_share
        is_favoured = np.isin(np.arange(item_count), space_evenly(design.n_favoured, item_count))
        abilities = abilities + design.subgroup_advantage * np.outer(is_favoured, is_member)
    if design.testlet_sd and design.testlet_size > 1:
        testlets = np.arange(item_count) // design.testlet_size
        abilities = abilities + rng.normal(0, design.testlet_sd, (testlets[-1] + 1, len(theta)))[testlets]
    return abilities


def _link_parts(design: Design, scores: Floats, items: Items, rng: np.random.Generator) -> None:
    """With probability `part_dependence`, a part repeats the score of the one before, or needs full credit on it."""
    max_scores = items.max_scores
    for first in np.arange(design.n_multipart) * len(items) // design.n_multipart:
        for part in range(first + 1, first + design.n_parts):
            previous, is_linked = scores[part - 1], rng.random(scores.shape[1]) < design.part_dependence
            if design.part_rule == "repeats":
                scores[part, is_linked] = np.rint(previous[is_linked] * max_scores[part] / max_scores[part - 1])
            else:
                scores[part, is_linked & (previous < max_scores[part - 1])] = 0


def drop_answers(design: Design, responses: Floats, items: Items, rng: np.random.Generator) -> Bools | None:
    """Overwrite the answers after time ran out, then those missing at random. Cheaters are not exempt.

    Returns the cells after time ran out, if the design has any.
    """
    scores, unreached = responses.T, None
    if design.stop_share:
        columns = np.flatnonzero(rng.random(len(responses)) < design.stop_share)
        reached_counts = np.rint(len(items) * rng.normal(design.stop_point, design.stop_sd, len(columns)))
        is_unreached = np.arange(len(items))[:, None] >= reached_counts.clip(1, len(items) - 1)
        replacement: Floats | float = 0.0 if design.after_stop == "wrong" else np.nan
        if design.after_stop == "guess":
            replacement = rng.binomial(items.max_scores[:, None], GUESSING_PROBABILITY, is_unreached.shape).astype(
                float
            )
        scores[:, columns] = np.where(is_unreached, replacement, scores[:, columns])
        unreached = np.zeros(responses.shape, bool)
        unreached[columns] = is_unreached.T
    if design.missing:
        scores[rng.random(scores.shape, np.float32) < design.missing] = np.nan
    return unreached
