"""The dissertation's Tables 3–8. One that the grid cannot support is left out."""

from collections.abc import Iterator, Sequence

lazy import pandas as pd

from simstudy.report.study.factors import list_varying_factors
from simstudy.report.study.pivot import TableRequest, describe_rates, format_cells, pivot_cells
from simstudy.report.study.view import StudyView
from simstudy.report.tables import Table, create_table
from simstudy.report.text import format_decimal, format_setting
from simstudy.report.thesis.loadings import get_aligned_loadings
from simstudy.report.thesis.numbering import EXPOSED_COUNTS, assign_numbers, select_leaks
from simstudy.results.summary import strata, summarize

LOADINGS = frozendict(one_factor="One factor", factor_1="F1", factor_2="F2")
LOADING_DIGITS = 3  # their Monte Carlo error is about .001
ROTATION_NOTE = "F1 and F2 are the two-factor loadings: aligned, averaged, then rotated by varimax, with ability first."
MAX_DETECTOR_COLUMN_COUNT = 3


def _select_rows(table: pd.DataFrame, design: pd.DataFrame) -> pd.DataFrame:
    """The rows of a summary that belong to the conditions of `design`."""
    return table.merge(design.drop_duplicates(), on=list(design.columns))


def _build_rate_table(
    view: StudyView, rows: pd.DataFrame, factors: Sequence[str], column: str, *, name: str, title: str
) -> Table:
    """The nominal cutoff stands alone only if every detector has one: rates at different cutoffs do not compare."""
    nominal = rows[rows["cutoff"] == "nominal"]
    rows = nominal if set(nominal["detector"]) == set(rows["detector"]) else rows
    row_keys = [*factors, *(key for key in ("cutoff", "alpha") if rows[key].nunique() > 1)]
    has_detector_columns = column == "measure" and len(view.labels) <= MAX_DETECTOR_COLUMN_COUNT
    keys = (row_keys, ["detector", column]) if has_detector_columns else ([*row_keys, "detector"], [column])
    labelled = rows.assign(
        detector=rows["detector"].map(dict(zip(view.detector_names, view.plain_labels, strict=True)))
    )
    request = TableRequest(*keys, ["type1_error"], rows["cutoff"].unique().tolist(), view.alphas)
    counts = ["n_valid", "n_failed"] if column == "measure" else []
    data = rows[[*factors, "detector", "cutoff", "alpha", column, "estimate", "mcse", *counts]]
    cells = pivot_cells(labelled, format_cells(rows), *keys)
    return create_table(cells, name=name, title=title, note=describe_rates(view, request, rows), data=data)


def _iter_rate_tables(view: StudyView) -> Iterator[Table]:
    """Tables 5 and 3."""
    summary = summarize(view.common_results)
    rows = _select_rows(summary.query("measure in ['detection_rate', 'type1_error']"), view.cheating_conditions)
    if len(rows):
        shown = {*list_varying_factors(view.cheating_conditions), "n_cheaters", "n_exposed"}
        factors = [name for name in view.design if name in shown]
        yield _build_rate_table(view, rows, factors, "measure", name="table5", title="Detection rates and Type I error")
    if len(rows := _select_rows(strata(view.common_results), view.null_conditions)):
        overall = _select_rows(summary, view.null_conditions).assign(stratum="all")
        rows = pd.concat([rows.assign(n_failed=0), overall], ignore_index=True)
        title = "Type I error by true ability, with no cheaters"
        yield _build_rate_table(
            view, rows, list_varying_factors(view.null_conditions), "stratum", name="table3", title=title
        )


def _tabulate_mean_loadings(view: StudyView, design: pd.DataFrame) -> pd.DataFrame:
    parts = [pd.DataFrame()]
    for condition, factors in design.iterrows():
        if (loadings := get_aligned_loadings(view, condition)) is not None:
            exposed = view.get_exposed_items(condition)
            items = {"item": list(exposed), "exposed": list(map(int, exposed.values()))}
            parts.append(pd.DataFrame({**factors, **items, **dict(zip(LOADINGS, loadings.mean(0).T, strict=True))}))
    return pd.concat(parts, ignore_index=True)


def _build_loading_table(view: StudyView, rows: pd.DataFrame, columns: list[str], *, name: str, title: str) -> Table:
    factors = [name for name in list_varying_factors(rows[view.design.columns]) if name not in ("n_cheaters", "share")]
    data = rows[[*factors, *columns, "item", "exposed", *LOADINGS]]
    cells = data.assign(item=data["item"] + data["exposed"].map({0: "", 1: " *"})).rename(columns=dict(LOADINGS))
    cells = cells.melt([*factors, *columns, "item"], list(LOADINGS.values()), "loading")
    texts = [format_decimal(value, 2) for value in cells["value"]]
    table = pivot_cells(cells, texts, [*factors, "item"], [*columns, "loading"])
    data = data.assign(**{key: data[key].round(LOADING_DIGITS) + 0.0 for key in LOADINGS})  # + 0.0 turns −0 into 0
    return create_table(table, name=name, title=title, note=ROTATION_NOTE + " * Exposed." * bool(columns), data=data)


def _iter_loading_tables(view: StudyView) -> Iterator[Table]:
    """Tables 4 and 6–8."""
    if len(rows := _tabulate_mean_loadings(view, view.null_conditions)):
        yield _build_loading_table(view, rows, [], name="table4", title="Mean factor loadings, with no cheaters")
    design = select_leaks(view)
    for exposed_count, number in assign_numbers(design["n_exposed"], EXPOSED_COUNTS, 6).items():
        if len(rows := _tabulate_mean_loadings(view, design[design["n_exposed"] == exposed_count])):
            title = f"Mean factor loadings. {format_setting({'n_exposed': exposed_count})}"
            yield _build_loading_table(view, rows, ["n_cheaters"], name=f"table{number}", title=title)


def iter_thesis_tables(view: StudyView) -> Iterator[Table]:
    """The main result comes first."""
    yield from _iter_rate_tables(view)
    yield from _iter_loading_tables(view)
