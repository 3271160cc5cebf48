"""Distractor files: the known parameters of each item's wrong options."""

import math
from collections.abc import Mapping

import numpy as np
lazy import pandas as pd

from simstudy.data.exam import Exam
from simstudy.data.items import MAX_SLOPE, read_item_table
from simstudy.data.matrix import Label, parse_label
from simstudy.data.sheet import Source
from simstudy.errors import InputError
from simstudy.models.options.distractors import Distractors


def read_distractors(source: Source, exam: Exam, option_numbers: Mapping[Label, float] | None) -> Distractors:
    """Read `item,option,slope,intercept`. It must have every wrong option that was chosen, and may have more items."""
    if option_numbers is None:
        raise InputError("--distractors describes options, so the responses must hold options, with --key.")
    sheet = read_item_table(source, "distractors")
    items = pd.Index(exam.item_names).get_indexer(sheet.get_texts(sheet.require_column("item")))
    sheet, items = sheet.select_rows(items >= 0), items[items >= 0]
    cells = sheet.select_columns([sheet.require_column(title) for title in ("slope", "intercept")])
    slopes, intercepts = (values := cells.parse_cells()).T
    cells.refuse_cells(~(np.abs(values) < MAX_SLOPE), f"is not a number within ±{MAX_SLOPE}.")
    # An option that nobody chose gets a number after all the others.
    numbers, cells = dict(option_numbers), sheet.select_columns([sheet.require_column("option")])
    first_unused = np.nanmax(list(numbers.values())) + 1
    options = cells.parse_cells(lambda text: numbers.setdefault(parse_label(text), first_unused + len(numbers)))[:, 0]
    for invalid, cause in (
        (np.isnan(options), "is not an option."),
        (options == exam.fields["key"][items], "is the item's key, not a distractor."),
        (pd.MultiIndex.from_arrays([items, options]).duplicated(), "is listed twice for this item."),
    ):
        cells.refuse_cells(invalid[:, None], cause)
    for j, name in enumerate(exam.item_names):
        chosen = np.where(exam.responses[:, j] == 0, exam.fields["options"][:, j], math.nan)
        if len(unlisted := np.setdiff1d(chosen[~np.isnan(chosen)], options[items == j])):
            label = next(label for label, number in numbers.items() if number == unlisted[0])
            text = label.upper() if isinstance(label, str) else f"{label:g}"
            raise InputError(f"{sheet.name} has no row for the option {text} of {name}, which examinees chose.")
    return Distractors.from_rows(items, options, slopes, intercepts, len(exam.item_names))
