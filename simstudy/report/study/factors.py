"""The structure of a design of any shape. A design is a table of factors, indexed by condition."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from simstudy.errors import unknown_name_error
from simstudy.report.text import format_noun, format_setting, format_title, is_missing, join_sentences

MAX_PANEL_COUNT = 12
MAX_CATEGORY_COUNT = 16
# Each pair gives one number in two ways. The first pair is the usual x axis.
EQUIVALENT_FACTORS = (("n_cheaters", "share"), ("n_exposed", "exposed_share"))


class PanelLayout(NamedTuple):
    """`groups` has, for each value of the factor `x`, the conditions that its point averages."""

    x: str
    groups: dict[Any, list[int]]
    heading: str = ""


def encode_rows(design: pd.DataFrame, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's values of these factors, with None for NaN so that rows compare equal."""
    columns = [[None if is_missing(value) else value for value in design[name].tolist()] for name in names]
    return list(zip(*columns, strict=True)) if names else [()] * len(design)


def rank_values(values: Sequence[Any]) -> dict[Any, float]:
    """A sort key for each value of a factor. None, for no value, comes first among numbers."""
    if any(isinstance(value, str) for value in values):
        return {value: index for index, value in enumerate(dict.fromkeys(values))}
    return {value: -np.inf if value is None else value for value in values}


def group_conditions(design: pd.DataFrame, names: Sequence[str]) -> dict[tuple[Any, ...], list[int]]:
    """The conditions with each combination of these factors' values: numbers ascending, text as it appears."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for key, condition in zip(encode_rows(design, names), design.index, strict=True):
        groups.setdefault(key, []).append(condition)
    ranks = [rank_values([key[k] for key in groups]) for k in range(len(names))]
    return dict(
        sorted(groups.items(), key=lambda pair: [rank[value] for rank, value in zip(ranks, pair[0], strict=True)])
    )


def count_levels(design: pd.DataFrame, *names: str) -> int:
    return len(set(encode_rows(design, names)))


def check_factor_names(design: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in design:
            raise unknown_name_error("factor", name, design.columns)


def list_varying_factors(design: pd.DataFrame) -> list[str]:
    """The factors that vary. Of two equivalent ones, that with fewer levels."""
    counts = {name: count_levels(design, name) for name in design}
    for first, second in EQUIVALENT_FACTORS:
        if first in counts and second in counts:
            del counts[first if counts[second] < counts[first] and design[second].notna().all() else second]
    return [name for name, count in counts.items() if count > 1]


def is_determined(design: pd.DataFrame, name: str, by: str) -> bool:
    return count_levels(design, name, by) == count_levels(design, by)


def list_independent_factors(design: pd.DataFrame) -> list[str]:
    """The factors that vary, without those that another one determines. The behaviour always stays."""
    names = list_varying_factors(design)
    for name in names[::-1]:
        if name != "behaviour" and any(is_determined(design, name, other) for other in names if other != name):
            names.remove(name)
    return names


def describe_confounding(design: pd.DataFrame) -> str:
    factors, sentences = list_independent_factors(design), []
    for name in list_varying_factors(design):
        if name not in factors:
            cause = next(factor for factor in factors if is_determined(design, name, factor))
            sentences.append(f"{format_title(name)} changes with {format_noun(cause)}.")
    return join_sentences(*sentences)


def choose_x_factor(design: pd.DataFrame, factors: Sequence[str]) -> str:
    """The number of cheaters if it is among `factors`; otherwise the numeric factor with the most levels."""
    return max(
        factors or design.columns,
        key=lambda name: (name in EQUIVALENT_FACTORS[0], design[name].dtype.kind in "if", count_levels(design, name)),
    )


def lay_out_panels(design: pd.DataFrame, x: str, panel_factors: Sequence[str]) -> list[PanelLayout]:
    """`x` on the axis, and a panel for each combination of `panel_factors`."""
    check_factor_names(design, [x, *panel_factors])
    layouts = []
    for key, conditions in group_conditions(design, panel_factors).items():
        groups = {value: members for (value,), members in group_conditions(design.loc[conditions], [x]).items()}
        layouts.append(PanelLayout(x, groups, format_setting(dict(zip(panel_factors, key, strict=True)), "\n")))
    return layouts


def iter_balanced_subsets(design: pd.DataFrame, names: Sequence[str], factors: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The largest sets of conditions in which each combination of `names` has the same settings of other `factors`."""
    # A behaviour without exposed items has 0 of them.
    defined = design.assign(n_exposed=design["n_exposed"].replace(0, np.nan)) if "n_exposed" in design else design
    defined = defined.dropna(subset=list(names))
    combination_count = count_levels(defined, *names)
    # A factor that has no meaning at one of the combinations, as exposed items for a guesser, cannot be held equal.
    held = [
        name
        for name in factors
        if name not in names and count_levels(defined[defined[name].notna()], *names) == combination_count
    ]
    keys = dict(zip(defined.index, encode_rows(defined, names), strict=True))
    subsets: dict[frozenset[tuple[Any, ...]], list[int]] = {}
    for conditions in group_conditions(defined, held).values():
        subsets.setdefault(frozenset(map(keys.__getitem__, conditions)), []).extend(conditions)
    for combinations, conditions in subsets.items():
        if len(combinations) > 1 and not any(combinations < other for other in subsets):
            yield design.loc[sorted(conditions)]


def _lay_out_conditions(design: pd.DataFrame, factors: Sequence[str]) -> PanelLayout:
    """A point for each condition, labelled by its departures from the first."""
    reference, *_ = rows = encode_rows(design, factors)
    groups: dict[Any, list[int]] = {}
    for condition, row in zip(design.index, rows, strict=True):
        changes = {name: value for name, value, base in zip(factors, row, reference, strict=True) if value != base}
        groups.setdefault(format_setting(changes) or "Reference", []).append(condition)
    return PanelLayout("condition", groups)


def choose_panels(design: pd.DataFrame) -> tuple[list[PanelLayout], str]:
    """Panels in which the points of a line differ in one factor only, and the note that explains them.

    Up to two factors are shown in full; more, one at a time.
    """
    factors = list_independent_factors(design)
    x = choose_x_factor(design, factors)
    others = [name for name in factors if name != x]
    if len(others) <= 1 and count_levels(design, *others) <= MAX_PANEL_COUNT:
        return lay_out_panels(design, x, others), describe_confounding(design)
    subsets = [(name, subset) for name in factors for subset in iter_balanced_subsets(design, [name], factors)]
    shown_count = len({condition for _, subset in subsets for condition in subset.index})
    if not subsets or shown_count < len(design) <= MAX_CATEGORY_COUNT:
        reference = format_setting(design.iloc[0][factors].to_dict())
        return [_lay_out_conditions(design, list_varying_factors(design))], f"Reference: {reference}."
    layouts = [lay_out_panels(subset, name, [])[0] for name, subset in subsets]
    note = "A panel averages the conditions that differ in its factor alone."
    return layouts, join_sentences(note, describe_confounding(design))


def iter_crossed_pairs(design: pd.DataFrame) -> Iterator[tuple[tuple[str, str], pd.DataFrame]]:
    """Each pair of factors that is fully crossed somewhere, with the conditions in which it is."""
    factors = list_independent_factors(design)
    for pair in itertools.combinations(factors, 2):
        for subset in iter_balanced_subsets(design, pair, factors):
            counts = [count_levels(subset, name) for name in pair]
            if min(counts) > 1 and count_levels(subset, *pair) == counts[0] * counts[1]:
                yield pair, subset
