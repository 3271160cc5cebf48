"""The dissertation's Figures 12–27. One that the grid cannot support is left out."""

import json
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from simstudy.core.arrays import Floats
from simstudy.report.study.charts import (
    build_stacks,
    build_strata_chart,
    create_panel,
    describe_cutoff,
    estimate_points,
)
from simstudy.report.study.factors import (
    PanelLayout,
    count_levels,
    lay_out_panels,
    list_independent_factors,
    list_varying_factors,
)
from simstudy.report.study.lines import Chart, Panel, draw_chart, get_error_lengths
from simstudy.report.study.view import MAX_LINE_COUNT, StudyView
from simstudy.report.style import COLOURS, GUIDE_STYLE, Drawing, add_legend, apply_style, create_figure, get_line_style
from simstudy.report.text import format_decimal, format_noun, format_setting, format_title, format_value, join_sentences
from simstudy.report.thesis import STRATA_FIGURE_NAME
from simstudy.report.thesis.loadings import get_aligned_loadings
from simstudy.report.thesis.numbering import CHEATER_COUNTS, EXPOSED_COUNTS, SIZE_FACTORS, assign_numbers, select_leaks
from simstudy.results.estimates import get_sample

MAX_PANEL_COUNT = 6
MEASURES = ("detection_rate", "type1_error")
LOADING_BIN_WIDTH = 0.02
ITEM_OF_INTEREST = 11  # item 12, in the dissertation


class Role(NamedTuple):
    """One of the dissertation's two detectors, which declares the `tag`."""

    tag: str
    reference: str
    null_figure: int


ROLES = (Role("thesis_baseline", "N(0, 1)", 25), Role("thesis_proposal", "χ²(1)", 24))


def _lay_out(design: pd.DataFrame, x: str) -> list[PanelLayout]:
    """A panel for each setting of the factors that the dissertation does not vary; none if they are too many."""
    others = [name for name in list_varying_factors(design) if name not in SIZE_FACTORS]
    is_drawable = count_levels(design, x) > 1 and count_levels(design, *others) <= MAX_PANEL_COUNT
    return lay_out_panels(design, x, others) if is_drawable else []


def _build_factor_chart(view: StudyView, detector: int, x: str, line_factor: str) -> Chart | None:
    """One detector, with a line for each level of `line_factor`."""
    design, alpha = select_leaks(view), view.alphas[0]
    levels = sorted(set(design[line_factor]))
    samples = {measure: view.get_sample(measure, "nominal").select(detector) for measure in MEASURES}
    level_indices = design[line_factor].map(levels.index)

    def build_panel(measure: str, layout: PanelLayout) -> Panel:
        values = np.full((3, len(layout.groups), len(levels)), np.nan)
        for tick, conditions in enumerate(layout.groups.values()):
            points = estimate_points(samples[measure], [[condition] for condition in conditions])
            values[:, tick, level_indices[conditions].to_numpy()] = points
        return create_panel(measure, layout, values)

    stacks = [[build_panel(measure, layout) for measure in MEASURES] for layout in _lay_out(design, x)]
    if len(levels) > MAX_LINE_COUNT or all(np.isnan(stack[0].values).all() for stack in stacks):
        return None
    title = f"Detection by {view.labels[detector]} {describe_cutoff('nominal', alpha)}, by {format_noun(x)}"
    return Chart(title, "", stacks, list(map(format_value, levels)), format_title(line_factor), alpha)


def _iter_detection_drawings(view: StudyView) -> Iterator[Drawing]:
    """Figures 13–23."""
    design, alpha, best = select_leaks(view), view.alphas[0], view.select_best()
    if design.empty or "nominal" not in view.cutoffs:
        return
    for first_number, x, line_factor in (13, "n_exposed", "n_cheaters"), (15, "n_cheaters", "n_exposed"):
        for number, role in enumerate(ROLES, first_number):
            detector = view.find_tagged_detector(role.tag)
            if detector is not None and (chart := _build_factor_chart(view, detector, x, line_factor)):
                yield Drawing(f"figure{number}", partial(draw_chart, chart))
    for fixed, x, levels, first_number in (
        ("n_cheaters", "n_exposed", CHEATER_COUNTS, 17),
        ("n_exposed", "n_cheaters", EXPOSED_COUNTS, 21),
    ):
        for value, label in assign_numbers(design[fixed], levels, first_number).items():
            if stacks := build_stacks(best, _lay_out(design[design[fixed] == value], x), MEASURES, "nominal", alpha):
                title = f"Detection {describe_cutoff('nominal', alpha)}, with {value} {format_noun(fixed)}"
                yield Drawing(
                    f"figure{label}",
                    partial(draw_chart, Chart(title, best.note, stacks, best.labels, "Detector", alpha)),
                )


class NullHistogram(NamedTuple):
    """`shares` is (estimate, lower bound, upper bound) × bins, and `cdf` the reference distribution's at `edges`."""

    detector: str
    reference: str
    edges: Floats
    cdf: Floats
    shares: Floats
    alpha: float
    note: str


@apply_style
def _draw_null_histogram(histogram: NullHistogram) -> Figure:
    edges, cdf, shares = histogram.edges, histogram.cdf, histogram.shares
    is_impossible = (cdf[0] == 0) & (edges[:-1] < 0)
    note = join_sentences(
        f"Both are densities in the same bins, which miss {1 - shares[0].sum():.1%} of the scores.",
        "Bars: 95% Monte Carlo intervals.",
        f"Hatched: the {shares[0, is_impossible].sum():.0%} of scores below 0, which {histogram.reference} cannot "
        "have. Each model divides the residuals by its own uniquenesses, so the difference can be negative."
        * bool(is_impossible.any()),
        histogram.note,
    )
    figure, (ax,) = create_figure(f"Distribution of {histogram.detector}, with no cheaters", note=note)
    widths, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    density = shares / widths
    bars = ax.bar(
        middles,
        density[0],
        widths,
        yerr=get_error_lengths(density) * (density[0] > 0),
        color="#9CC7E2",
        edgecolor="white",
    )
    for index in np.flatnonzero(is_impossible):
        bars[index].set_hatch("////")
    bars[-1].set_label("simulated")
    first = is_impossible.sum()
    ax.stairs((np.diff(cdf) / widths)[first:], edges[first:], color="black", linewidth=1.2, label=histogram.reference)
    ax.axvline(np.interp(1 - histogram.alpha, cdf, edges), label=f"cutoff, α = {histogram.alpha:g}", **GUIDE_STYLE)
    ax.set(xlabel=histogram.detector, ylabel="Density")
    add_legend(figure)
    return figure


def _iter_null_drawings(view: StudyView) -> Iterator[Drawing]:
    """Figures 24 and 25, from the first condition with no cheaters."""
    design = view.null_conditions
    for role in ROLES if len(design) and "histogram" in view.results else ():
        if (detector := view.find_tagged_detector(role.tag)) is None:
            continue
        shares = estimate_points(get_sample(view.results, "histogram").select(detector), [design.index[:1]])[:, 0]
        if not np.isnan(shares).any():
            reference = json.loads(view.results["reference"].values[detector])
            edges, cdf = np.array(reference["edges"]), np.array(reference["cdf"])
            note = format_setting(design.iloc[0][list_independent_factors(design)].to_dict())
            if "nominal" in view.cutoffs:
                error = view.get_sample("type1_error", "nominal").compute_means()[0][design.index[0], detector]
                note = join_sentences(f"The Type I error at the cutoff is {format_decimal(error)}.", note)
            histogram = NullHistogram(view.labels[detector], role.reference, edges, cdf, shares, view.alphas[0], note)
            yield Drawing(f"figure{role.null_figure}", partial(_draw_null_histogram, histogram))


@apply_style
def _draw_loadings(loadings: Floats, title: str, note: str) -> Figure:
    figure, (ax,) = create_figure(title, note=f"Two-factor solutions are aligned, then rotated by varimax. {note}")
    scaled = loadings / LOADING_BIN_WIDTH
    bins = np.arange(np.floor(scaled.min()) - 1, scaled.max() + 2) * LOADING_BIN_WIDTH
    for index, label in enumerate(("one factor", "first of two", "second of two")):
        counts, style = np.histogram(loadings[:, index], bins)[0], get_line_style(index)
        ax.stairs(counts, bins, fill=True, color=COLOURS[index], alpha=0.15)
        ax.stairs(counts, bins, label=label, color=COLOURS[index], linestyle=style["linestyle"], linewidth=1.4)
    ax.set(xlabel="Loading", ylabel="Replications")
    ax.locator_params("y", integer=True)
    add_legend(figure, "Factor")
    return figure


def _iter_loading_drawings(view: StudyView) -> Iterator[Drawing]:
    """Figures 26 and 27: the conditions nearest to 7 exposed items with 50, then 10, cheaters."""
    if (design := select_leaks(view)).empty:
        return
    others = [name for name in list_independent_factors(design) if name not in SIZE_FACTORS]
    design = design[design["n_exposed"] == min(design["n_exposed"], key=lambda count: abs(count - 7))]
    for number, cheater_count in (26, 50), (27, 10):
        if design.empty:
            return
        index = (design["n_cheaters"] - cheater_count).abs().idxmin()
        condition = design.loc[index]
        design = design[design["n_cheaters"] != condition["n_cheaters"]]
        if (loadings := get_aligned_loadings(view, index)) is not None:
            exposed = view.get_exposed_items(index)
            item = min(np.flatnonzero(list(exposed.values())), key=lambda j: abs(j - ITEM_OF_INTEREST))
            sizes = f"{condition['n_exposed']} exposed items and {condition['n_cheaters']} cheaters"
            title, note = (
                f"Loadings of {list(exposed)[item]}, with {sizes}",
                format_setting(condition[others].to_dict()),
            )
            yield Drawing(f"figure{number}", partial(_draw_loadings, loadings[:, item], title, note))


def iter_thesis_drawings(view: StudyView) -> Iterator[Drawing]:
    if len(view.null_conditions) and (chart := build_strata_chart(view.select_best(), view.alphas[0])):
        yield Drawing(STRATA_FIGURE_NAME, partial(draw_chart, chart))
    for iter_drawings in (_iter_detection_drawings, _iter_null_drawings, _iter_loading_drawings):
        yield from iter_drawings(view)
