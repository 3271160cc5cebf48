"""Which factors explain each detector's results: η² in an analysis of variance of the conditions' means."""

import itertools
from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from simstudy.core.arrays import Floats
from simstudy.report.study.factors import count_levels, describe_confounding, group_conditions, list_independent_factors
from simstudy.report.study.view import StudyView
from simstudy.report.text import format_decimal, format_noun, format_title, join_sentences
from simstudy.results.comparison import list_coverages
from simstudy.results.estimates import ROUNDING_ERROR
lazy from simstudy.report.tables import Table, create_table

type Term = tuple[str, ...]

MAX_PARAMETER_COUNT = 1000  # beyond it, least squares takes seconds and the interactions are left out
MIN_INTERACTION_SHARE = 0.02  # an interaction that explains less for every detector is counted under "Other"
RANK_TOLERANCE = 1e-8


def compute_variance_shares(design: pd.DataFrame, terms: Sequence[Term], values: Floats) -> Floats:
    """Terms × columns of `values`: the share of the variance that each term adds to those before it."""
    centred = values - values.mean(0)
    total = (centred**2).sum(0)
    basis, shares = np.full((len(design), 1), len(design) ** -0.5), []
    for term in terms:
        groups = group_conditions(design.reset_index(drop=True), term)
        indicators = np.zeros((len(design), len(groups)))
        for column, rows in enumerate(groups.values()):
            indicators[rows, column] = 1
        vectors, singular_values, _ = np.linalg.svd(indicators - basis @ (basis.T @ indicators), full_matrices=False)
        vectors = vectors[:, singular_values > RANK_TOLERANCE]
        basis = np.hstack([basis, vectors])
        shares.append(((vectors.T @ centred) ** 2).sum(0))
    return np.asarray(shares / np.where(total > ROUNDING_ERROR**2, total, np.nan))


def _list_terms(design: pd.DataFrame) -> list[Term]:
    factors = list_independent_factors(design)
    main_effects, interactions = (list[Term](itertools.combinations(factors, order)) for order in (1, 2))
    parameter_count = sum(count_levels(design, *term) for term in interactions)
    return main_effects + (interactions if parameter_count <= MAX_PARAMETER_COUNT else [])


def tabulate_effects(view: StudyView, measure: str, cutoff: str | None, alpha: float | None) -> pd.DataFrame:
    """A row for each detector and term, on the conditions in which the detector has a value."""
    means, errors, _ = view.get_sample(measure, cutoff, alpha).compute_means()
    terms, records = _list_terms(view.design[~np.isnan(means).all(1)]), []
    for conditions, _, detectors in list_coverages(~np.isnan(means)) if terms else ():
        values = means[np.ix_(conditions, detectors)]
        shares = compute_variance_shares(view.design.iloc[conditions], terms, values)
        for column, index in enumerate(detectors):
            total_variance = values[:, column].var(ddof=int(len(conditions) > 1))
            noise = (
                (errors[conditions, index] ** 2).mean() / total_variance
                if total_variance > ROUNDING_ERROR**2
                else np.nan
            )
            summary = {"n_conditions": len(conditions), "sd": total_variance**0.5, "noise": np.minimum(noise, 1)}
            records += [
                {"index": index, "detector": view.labels[index], "term": " × ".join(term), "eta_squared": share}
                | summary
                for term, share in zip(terms, shares[:, column], strict=True)
            ]
    return (
        pd.DataFrame(records).sort_values("index", kind="stable").drop(columns="index") if records else pd.DataFrame()
    )


def build_effects_table(
    view: StudyView, measure: str, cutoff: str | None = None, alpha: float | None = None, name: str = "effects"
) -> Table | None:
    if (data := tabulate_effects(view, measure, cutoff, alpha)).empty:
        return None
    shares = data.pivot(index="detector", columns="term", values="eta_squared")
    shares = shares.loc[data["detector"].unique(), data["term"].unique()]
    shares = shares.loc[:, [" × " not in term or shares[term].max() >= MIN_INTERACTION_SHARE for term in shares]]
    summary = data.groupby("detector", sort=False).first()
    shares = shares.rename(columns=_format_term).assign(
        Other=1 - shares.sum(axis=1, min_count=1), Noise=summary["noise"]
    )
    cells = shares.map(format_decimal, digits=2).assign(SD=summary["sd"].map(format_decimal))
    cells = cells.assign(Conditions=summary["n_conditions"].astype(str)).rename_axis(index="Detector", columns=None)
    subject = f"the {format_noun(measure)}"
    if measure != "auc":
        subject += f" ({cutoff or view.comparison_cutoff} cutoff, α = {alpha or view.alphas[0]:g})"
    note = join_sentences(
        f"η²: the share of the variance of {subject} between conditions that a term adds to those on its left.",
        "In a fully crossed design their order does not matter. Other: the remaining interactions.",
        "Noise: the share that Monte Carlo error contributes to all terms together. SD: between conditions.",
        describe_confounding(view.design if measure == "type1_error" else view.cheating_conditions),
        view.note,
    )
    title = f"Factors that explain the {format_noun(measure)}{view.level_suffix}"
    return create_table(cells, name=name, title=title, note=note, data=data.round(4))


def _format_term(term: str) -> str:
    first, *others = term.split(" × ")
    return " × ".join([format_title(first), *map(format_noun, others)])
