"""The paper's Tables 1–8, each beside what local independence predicts.

The input tables have a column `exam`: 0 for the user's responses, and 1, 2, ... for simulated independent ones.
"""

from collections.abc import Iterator, Mapping

import numpy as np
lazy import pandas as pd
lazy from scipy import special

from simstudy.models.association import fit_trend

PAIR_COLUMNS = ["unit", "item_1", "item_2"]


def join_predictions(rows: pd.DataFrame, keys: list[str], values: list[str]) -> pd.DataFrame:
    """Each observed value, followed by its mean over the independent exams."""
    predicted = rows[rows["exam"] > 0].groupby(keys, sort=False)[values].mean().add_suffix("_predicted")
    table = rows[rows["exam"] == 0].join(predicted, on=keys).reset_index(drop=True)
    return table[keys + [name + suffix for name in values for suffix in ("", "_predicted")]]


def _count_fitting_groups(fits: pd.DataFrame) -> pd.DataFrame:
    """Of the groups that leave the model any degrees of freedom. A prediction is for the same number of groups."""
    fits = fits[fits["level"] != "all"]
    is_fit = {
        f"fit_at_{level}": (fits["p_value"] >= float(level)).where(fits["df"] > 0) for level in (".05", ".01", ".001")
    }
    by_model = fits.assign(**{name: fit.astype(float) for name, fit in is_fit.items()}).groupby(
        ["exam", "unit", "model"], sort=False
    )
    shares = by_model[list(is_fit)].mean().assign(groups=by_model["p_value"].count()).reset_index()
    table = join_predictions(shares, ["unit", "model"], ["groups", *is_fit]).drop(columns="groups_predicted")
    counts = table.filter(like="fit_at").fillna(0).mul(table["groups"], axis=0).round(2)
    return table.assign(**counts)


def _average_parameters(parameters: pd.DataFrame) -> pd.DataFrame:
    """Observed and predicted means cover the same pairs, and need at least half of a group's pairs."""
    observed = parameters[parameters["exam"] == 0]
    is_estimated = observed["corner"].notna()
    is_included = is_estimated & (is_estimated.groupby([observed["unit"], observed["level"]]).transform("mean") >= 0.5)
    rows = parameters.merge(observed[[*PAIR_COLUMNS, "level"]].assign(is_included=is_included))
    rows["corner"] = rows["corner"].where(rows["is_included"])
    return rows.groupby(["exam", "unit", "level"], sort=False)["corner"].mean().reset_index()


def _tabulate_negative_association(pairs: pd.DataFrame) -> pd.DataFrame:
    table = join_predictions(pairs, PAIR_COLUMNS, ["mh_z"])
    return table.assign(p_negative=special.ndtr(table["mh_z"].to_numpy(float)))


def _pivot_by_group(rows: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """A column for each group and the trend over them; a row `observed` and a row `predicted` for each key."""
    table = join_predictions(rows, [*keys, "level"], [value]).rename(
        columns={value: "observed", f"{value}_predicted": "predicted"}
    )
    long = table.melt([*keys, "level"], var_name="values", ignore_index=False).sort_index(kind="stable")
    wide = long.pivot(index=[*keys, "values"], columns="level", values="value")
    wide = wide.reindex(pd.MultiIndex.from_frame(long[[*keys, "values"]].drop_duplicates()))
    _, slope, slope_error = fit_trend(wide.columns.to_numpy(float), wide.to_numpy(float).T)
    return wide.rename(columns=str).rename_axis(columns=None).assign(slope=slope, slope_se=slope_error).reset_index()


def iter_paper_tables(long_tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, pd.DataFrame]]:
    within, across = (
        {name: rows[rows["scope"] == scope] for name, rows in long_tables.items()} for scope in ("within", "across")
    )
    parameters = within["parameters"]
    yield "table1", _count_fitting_groups(within["fits"])
    # With no higher interactions, the two constraints differ only by the coding: 0 and 1 against −1 and 1.
    yield (
        "table2",
        join_predictions(
            parameters.assign(sum_to_zero=parameters["corner"] / 4), [*PAIR_COLUMNS, "level"], ["corner", "sum_to_zero"]
        ),
    )
    yield "table3", _tabulate_negative_association(within["pairs"])
    yield "table4", _pivot_by_group(_average_parameters(parameters), ["unit"], "corner")
    yield "table5", _pivot_by_group(within["odds_ratios"], PAIR_COLUMNS, "odds_ratio")
    if len(across["pairs"]):
        yield "table6", _count_fitting_groups(across["fits"])
        yield "table7", _tabulate_negative_association(across["pairs"])
        yield "table8", _pivot_by_group(across["odds_ratios"], PAIR_COLUMNS, "odds_ratio")


def regress_on_deciles(estimates: pd.DataFrame) -> pd.DataFrame:
    """The regression of single-score estimates on decile estimates."""
    estimates = estimates.dropna().query("decile != single_score")  # a decile of one score is no check
    x, y = estimates["decile"].to_numpy(), estimates[["single_score"]].to_numpy()
    intercept, slope, slope_error = fit_trend(x, y)
    correlation = (
        estimates["decile"].corr(estimates["single_score"]) if len(x) > 2 and np.ptp(x) and np.ptp(y) else np.nan
    )
    return pd.DataFrame(
        {
            "estimates": len(x),
            "intercept": intercept,
            "slope": slope,
            "slope_se": slope_error,
            "correlation": correlation,
        }
    )
