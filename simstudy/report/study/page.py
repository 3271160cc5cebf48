"""report.html of a study."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from simstudy.report.page import write_page
from simstudy.report.study.view import MAX_LINE_COUNT, StudyView
from simstudy.report.text import format_title, format_value
from simstudy.results.format import Status
from simstudy.results.summary import iter_notices

SETTING_KEYS = ("seed", "alphas", "cutoffs", "item_parameters", "fitted_model", "priors", "estimator", "target_mcse")


def _tabulate_settings(view: StudyView) -> pd.DataFrame:
    factors = view.design.drop(columns=list(SETTING_KEYS), errors="ignore")
    rows = {f"grid.{name}": ", ".join(map(format_value, factors[name].dropna().unique().tolist())) for name in factors}
    rows |= {
        key: ", ".join(map(str, np.atleast_1d(view.config[key])))
        for key in SETTING_KEYS
        if view.config[key] is not None
    }
    return pd.DataFrame([row for row in rows.items() if row[1]], columns=["Key", "Values"])


def _tabulate_statuses(view: StudyView) -> pd.DataFrame:
    status = view.results["status"].values
    statuses = Status.DONE, Status.FAILED, Status.NOT_APPLICABLE
    counts = {format_title(each.name.lower()): (status == each).sum((0, 1)) for each in statuses}
    unscored = np.nansum(view.results["unscored"].values, (0, 1)) / np.maximum(counts["Done"], 1)
    return pd.DataFrame(
        {"Detector": view.plain_labels, **counts, "Units with no value": [f"{u:.2%}" for u in unscored]}
    )


def write_study_page(path: Path, view: StudyView, level_views: Mapping[str, StudyView], **content: Any) -> None:
    """`level_views` has the view of each level, by the suffix of its figures' and tables' names."""
    write_page(
        "study",
        path,
        view=view,
        level_views=level_views,
        max_line_count=MAX_LINE_COUNT,
        settings=_tabulate_settings(view),
        statuses=_tabulate_statuses(view),
        notices=list(iter_notices(view.results)),
        versions=json.loads(view.results.attrs["versions"]),
        **content,
    )
