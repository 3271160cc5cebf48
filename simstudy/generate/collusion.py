"""The behaviours that involve somebody else: a source to copy from, or an official who changes answers."""

import numpy as np
from numpy.random import Generator
lazy import pandas as pd

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.generate.behaviours import Proportion, register_behaviour
from simstudy.generate.design import Design
from simstudy.generate.draft import Draft
from simstudy.generate.rules import require

DEFAULT_OPTION_COUNT, DEFAULT_CHANGE_RATE = 4, 0.03
COPIED_LOG_TIME_SD = 0.2


def _select_share(is_eligible: Bools, share: float, rng: Generator) -> Bools:
    """That share of each row's eligible cells, at random."""
    ranks = np.where(is_eligible, rng.random(is_eligible.shape), np.inf).argsort(1).argsort(1)
    return np.asarray(ranks < np.floor(share * is_eligible.sum(1, keepdims=True) + 0.5))


def _draw_sources(draft: Draft, rng: Generator) -> Ints:
    """An honest source for each copier: if possible from the same group, then the same form, then nobody else's."""
    honest = rng.permutation(np.delete(np.arange(len(draft.theta)), draft.rows))
    groups = pd.factorize(draft.fields["groups"])[0] if "groups" in draft.fields else np.zeros(len(draft.theta))
    shown = draft.fields.get("administered")
    sources, is_unused = [], np.ones(len(honest), bool)
    for row in draft.rows:
        priorities = 4 * (groups[honest] == groups[row]) + is_unused
        if shown is not None:
            priorities += 2 * shown[:, shown[row]].all(1)[honest]
        sources.append(index := priorities.argmax())
        is_unused[index] = False
    return np.asarray(honest[sources])


@register_behaviour(mean=-1)
def answer_copying(draft: Draft, rng: Generator, share: Proportion = 0.5) -> None:
    """Take an honest examinee's answers, right or wrong, on a random `share` of the items that both answered."""
    fields, copiers, sources = draft.fields, draft.rows, _draw_sources(draft, rng)
    is_answered = ~np.isnan(fields["responses"])
    is_copied = _select_share(is_answered[copiers] & is_answered[sources], share, rng)
    copied: dict[str, Floats] = {
        name: fields[name][sources] for name in ("responses", "options", "times") if name in fields
    }
    if "times" in copied:  # the copier works in step with the source
        copied["times"] *= np.exp(rng.normal(0, COPIED_LOG_TIME_SD, is_copied.shape))
    if "initial_options" in fields:  # copying adds no changed answer
        initial = fields["initial_options"][copiers]
        copied["initial_options"] = np.where(initial == fields["options"][copiers], copied["options"], initial)
    for name, values in copied.items():
        fields[name] = fields[name].copy("F")
        fields[name][copiers] = np.where(is_copied, values, fields[name][copiers])
    draft.pairs = np.column_stack([sources, copiers])


@register_behaviour(mean=-1)
def tampering(draft: Draft, rng: Generator, share: Proportion = 0.3) -> None:
    """Have a random `share` of the wrong answers changed to the key after the test."""
    fields, rows = draft.fields, draft.rows
    final, initial = fields["options"][rows], fields["initial_options"][rows]
    is_changed = _select_share((fields["responses"][rows] == 0) & ~np.isnan(final), share, rng)
    wrong_marks = np.where(np.isnan(initial) | (initial == fields["key"]), final, initial)
    for name, values in ("responses", 1), ("options", fields["key"]), ("initial_options", wrong_marks):
        fields[name] = fields[name].copy("F")
        fields[name][rows] = np.where(is_changed, values, fields[name][rows])


def resolve_options(design: Design, *, is_graded: bool, has_options: bool) -> Design:
    """The design with the defaults that its behaviour implies. `has_options` is true of a real exam that has them."""
    function = design.behaviour.function
    if function is tampering and not design.exam:
        design = design.replace(n_options=design.n_options or DEFAULT_OPTION_COUNT)
    if design.change_rate is None and (design.n_options or function is tampering):
        design = design.replace(change_rate=DEFAULT_CHANGE_RATE)
    if function is answer_copying and design.group_size and not design.cheaters_per_group:
        design = design.replace(cheaters_per_group=max(design.group_size // 2, 1))  # room for the sources
    require(not (design.n_options and design.exam), "grid.n_options cannot be combined with grid.exam.")
    require(
        not (design.n_options and is_graded),
        f"grid.n_options and the behaviour tampering need scores of 0 and 1, not grid.model={design.model}.",
    )
    require(
        design.change_rate is None or design.n_options or has_options,
        "grid.change_rate and the behaviour tampering need options: set grid.n_options or grid.exam_key.",
    )
    return design
