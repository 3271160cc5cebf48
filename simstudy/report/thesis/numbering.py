"""Matching a grid's conditions to the dissertation's numbered tables and figures."""

from collections.abc import Iterable, Sequence
from string import ascii_lowercase

lazy import pandas as pd

from simstudy.report.study.view import StudyView

CHEATER_COUNTS, EXPOSED_COUNTS = (10, 50, 100, 250), (3, 7, 13)
SIZE_FACTORS = ("n_cheaters", "share", "n_exposed", "exposed_share")


def select_leaks(view: StudyView) -> pd.DataFrame:
    """The conditions with cheaters and exposed items. A user's generator may have neither factor."""
    design = view.cheating_conditions
    if "n_cheaters" in design and "n_exposed" in design:
        return design[design["n_exposed"] > 0]
    return pd.DataFrame(columns=["n_cheaters", "n_exposed"])


def assign_numbers(levels: Iterable[float], thesis_levels: Sequence[int], first_number: int) -> dict[float, str]:
    """The dissertation's number for each level. Other levels take the numbers in order, then letters."""
    levels = sorted(set(levels))
    numbers = [str(first_number + index) for index in range(len(thesis_levels))]
    if set(levels) <= set(thesis_levels):
        return {value: numbers[thesis_levels.index(value)] for value in levels}
    return dict(zip(levels, numbers + [numbers[-1] + letter for letter in ascii_lowercase[1:]], strict=False))
