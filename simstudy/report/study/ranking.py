"""The ranking of the detectors of one level, as a table and as a figure."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from simstudy.core.arrays import Floats
from simstudy.report.study.charts import describe_cutoff, estimate_points, list_detection_measures
from simstudy.report.study.factors import count_levels, list_independent_factors
from simstudy.report.study.lines import INTERVAL_NOTE, get_error_lengths
from simstudy.report.study.view import StudyView
from simstudy.report.style import COLOURS, GUIDE_STYLE, apply_style, create_empty_figure
from simstudy.report.text import ERROR_NOTE, format_estimate, format_setting, format_title, join_sentences, join_words
from simstudy.results.comparison import Coverage
from simstudy.results.format import Status
lazy from simstudy.report.tables import Table, create_table

REFERENCE_DETECTOR_COUNT = 3  # the best, which are shown again beside the detectors that apply to fewer conditions


class Ranking(NamedTuple):
    """For each measure, `values` is (estimate, lower bound, upper bound) × rows. A heading's row is NaN."""

    title: str
    note: str
    row_labels: list[str]
    values: dict[str, Floats]
    alpha: float


def _iter_sections(view: StudyView) -> Iterator[tuple[str, Coverage]]:
    """Each set of conditions, described, with the detectors to show for it."""
    for coverage in view.coverages:
        is_limited = np.isin(coverage.detectors, coverage.limited_detectors)
        shown = coverage.detectors[is_limited | ((~is_limited).cumsum() <= REFERENCE_DETECTOR_COUNT)]
        design, total = view.design.iloc[coverage.conditions], len(view.cheating_conditions)
        fixed = [name for name in list_independent_factors(view.cheating_conditions) if count_levels(design, name) == 1]
        setting = format_setting(design.iloc[0][fixed].to_dict())
        heading = f"All {total}" if len(design) == total else f"{len(design)} of {total}"
        yield heading + f" ({setting})" * bool(setting), coverage._replace(detectors=shown)


def _describe_ranking(view: StudyView) -> str:
    unranked = set(range(len(view.labels))).difference(*(each.detectors.tolist() for each in view.coverages))
    return join_sentences(
        "Means over the conditions with cheaters, best AUC first.",
        "Detectors with results in fewer conditions are ranked apart, on those." * (len(view.coverages) > 1),
        view.note,
        "In the order, a failure counts as an AUC of 0." * (view.labels != view.plain_labels),
        f"No results: {join_words(view.labels[index] for index in sorted(unranked))}." * bool(unranked),
    )


def build_ranking(view: StudyView) -> Ranking | None:
    if not view.coverages:
        return None
    samples = {name: view.get_sample(name) for name in ("auc", *list_detection_measures(view.comparison_cutoff))}
    labels, parts = list[str](), {name: list[Floats]() for name in samples}
    for heading, (conditions, detectors, _) in _iter_sections(view):
        has_heading = len(view.coverages) > 1
        labels += [f"Conditions: {heading}"] * has_heading + [view.labels[index] for index in detectors]
        for name, sample in samples.items():
            parts[name] += [
                np.full((3, int(has_heading)), np.nan),
                estimate_points(sample, [conditions.tolist()])[:, 0, detectors],
            ]
    title = f"AUC, and detection {describe_cutoff(view.comparison_cutoff, view.alphas[0])}{view.level_suffix}"
    values = {name: np.hstack(arrays) for name, arrays in parts.items()}
    return Ranking(title, _describe_ranking(view), labels, values, view.alphas[0])


@apply_style
def draw_ranking(ranking: Ranking) -> Figure:
    note = join_sentences(INTERVAL_NOTE, "Dashed: chance.", ranking.note)
    rows = np.arange(len(ranking.row_labels))
    figure = create_empty_figure(ranking.title, note, 7.5, 1.2 + 0.21 * len(rows))
    axes = figure.subplots(1, len(ranking.values), sharey=True)
    for ax, (measure, values) in zip(axes, ranking.values.items(), strict=True):
        chance = 0.5 if measure == "auc" else ranking.alpha
        ax.errorbar(values[0], rows, xerr=get_error_lengths(values), fmt="o", color=COLOURS[0], clip_on=False)
        ax.axvline(chance, **GUIDE_STYLE)
        right = min(1.12 * np.nanmax(values, initial=chance), 1) if measure == "type1_error" else 1
        ax.set(xlabel=format_title(measure), xlim=(max(np.nanmin(values, initial=chance) - 0.05, 0), right))
    axes[0].set_yticks(rows, ranking.row_labels)
    axes[0].set_ylim(len(rows) - 0.5, -0.5)
    for label, estimate in zip(axes[0].get_yticklabels(), ranking.values["auc"][0], strict=True):
        label.set_fontweight("bold" if np.isnan(estimate) else "normal")
    return figure


def build_ranking_table(view: StudyView, name: str = "ranking") -> Table | None:
    """With each detector's difference from the first, paired by data set."""
    if not view.coverages:
        return None
    error_cutoff = view.choose_cutoff("nominal", view.comparison_cutoff)
    auc, detection = view.get_sample("auc"), view.get_sample("detection_rate")
    has_failed, sections, records = view.results["status"].values == Status.FAILED, [], list[pd.DataFrame]()
    for heading, (conditions, detectors, _) in _iter_sections(view):
        samples = {
            "AUC": auc,
            "Δ AUC": auc.subtract(auc.select(detectors[:1])),
            "Detection": detection,
            "Δ detection": detection.subtract(detection.select(detectors[:1])),
            f"Type I error, {error_cutoff}": view.get_sample("type1_error", error_cutoff),
        }
        labels = {"Conditions": heading, "Detector": [view.plain_labels[index] for index in detectors]}
        failed_counts, cells = has_failed[conditions].sum((0, 1))[detectors], {}
        for column, sample in samples.items():
            means, errors, _ = (values[0, detectors] for values in sample.average([conditions.tolist()]))
            means[0] = np.nan if column.startswith("Δ") else means[0]
            cells[column] = list(map(format_estimate, means, errors, strict=True))
            numbers = {"measure": column, "estimate": means, "mcse": errors, "n_failed": failed_counts}
            records.append(pd.DataFrame(labels | numbers).dropna(subset="estimate").rename(columns=str.lower))
        sections.append(
            pd.DataFrame(labels | cells | ({"Failures": failed_counts.astype(str)} if has_failed.any() else {}))
        )
    note = join_sentences(
        _describe_ranking(view),
        f"Detection is {describe_cutoff(view.comparison_cutoff, view.alphas[0])}.",
        "Δ is the difference from the first, paired by data set.",
        ERROR_NOTE,
    )
    table, title = (
        pd.concat(sections).set_index(["Conditions", "Detector"]),
        f"Ranking of the detectors{view.level_suffix}",
    )
    return create_table(table, name=name, title=title, note=note, data=pd.concat(records))
