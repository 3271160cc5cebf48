"""The sections of the screening report."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from simstudy.core.arrays import Bools, Floats, safe_divide
from simstudy.report.page import write_page
from simstudy.report.screening.content import ScreeningContent
from simstudy.report.screening.persons import count_pages, serialise_list, serialise_pages

LISTED_COUNT_RANGE = (25, 500)
MAX_TABLE_ROW_COUNT = 500
MAX_POINT_COUNT = 1500
MAX_CLUSTER_COUNT, MAX_NODE_COUNT = 24, 20


def _iter_listed(content: ScreeningContent) -> Iterator[dict[str, Any]]:
    """The start of the list: every flagged examinee, as far as it holds them."""
    flagged_ranks = content.ranks[content.persons["flagged"] == 1]
    rows = content.order[: np.clip(flagged_ranks.max(initial=0) + 10, *LISTED_COUNT_RANGE)]
    for row, record in zip(rows, content.persons.iloc[rows].to_dict("records"), strict=True):
        yield record | content.describe_person(row)


def _compute_shares(content: ScreeningContent, items: Bools) -> Floats:
    """Each examinee's share of the points on those of `items` that they answered."""
    responses = content.exam.responses[:, items]
    return safe_divide(np.nansum(responses, 1), ~np.isnan(responses) @ np.fmax.reduce(responses, 0, initial=1))


def _describe_leak(content: ScreeningContent) -> dict[str, Any] | None:
    if "leak_gain" not in content.persons:
        return None
    item_sets = {"exposed": content.exposed, "secure": ~content.exposed}
    shares = pd.DataFrame({name: _compute_shares(content, items) for name, items in item_sets.items()})
    rows, times = content.order[content.is_member[content.order]], content.exam.fields.get("times")
    table = content.persons.iloc[rows].assign(rank=content.ranks[rows])
    if "pass_depends_on_leak" in table:
        table = table.sort_values("pass_depends_on_leak", ascending=False, kind="stable")
    sides = {}
    for side, selected in ("group", content.members), ("rest", ~content.members):
        points = shares[selected].dropna()
        sides[side] = {
            "shares": shares[selected].mean(),
            "points": points[:: 1 + len(points) // MAX_POINT_COUNT].to_numpy(),
            "seconds": {
                name: pd.Series(times[np.ix_(selected, items)].ravel()).median()
                for name, items in item_sets.items()
                if times is not None
            },
        }
    return {"sides": sides, "table": table}


def _find_clusters(content: ScreeningContent) -> tuple[list[dict[str, Any]], pd.Series]:
    """The largest sets of examinees that flagged pairs connect, each laid out on a circle; and the sizes of all."""
    if (pairs := content.review.pairs) is None or not len(flagged := content.flagged_pairs):
        return [], pd.Series(dtype=int)
    edges = content.first_rows[np.stack([pairs.search.first[flagged], pairs.search.second[flagged]])]
    graph = sparse.coo_array((np.ones(len(flagged)), tuple(edges)), (len(content.ids),) * 2)
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    sizes = pd.Series(np.bincount(labels)).loc[pd.unique(labels[edges[0]])].sort_values(ascending=False, kind="stable")
    clusters = []
    for label, size in sizes.head(MAX_CLUSTER_COUNT).items():
        rows = content.order[labels[content.order] == label][:MAX_NODE_COUNT].tolist()
        angles = np.linspace(-np.pi, np.pi, len(rows), endpoint=False)
        points = dict(zip(rows, np.column_stack([np.cos(angles), np.sin(angles)]).round(3).tolist(), strict=True))
        lines = [(*points[first], *points[second]) for first, second in edges.T[np.isin(edges, rows).all(0)]]
        nodes = [content.describe_person(row) | {"point": point} for row, point in points.items()]
        clusters.append({"size": size, "nodes": nodes, "lines": lines})
    return clusters, sizes


def _iter_flagged_pairs(content: ScreeningContent) -> Iterator[dict[str, Any]]:
    if (pairs := content.review.pairs) is not None:
        for index in content.flagged_pairs[:MAX_TABLE_ROW_COUNT]:
            rows = [int(pairs.search.first[index]), int(pairs.search.second[index])]
            persons = [content.describe_person(row) for row in np.sort(content.first_rows[rows])]
            yield pairs.model.compare_pair(*rows) | {"persons": persons, "copy_ratio": pairs.search.log_ratio[index]}


def _count_detector_flags(content: ScreeningContent) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Detector": detector.name + " †" * detector.uses_privileged_input,
            "Its flags": content.persons[f"{detector.name}_flag"].sum(),
            "p < .05": f"{(content.persons[f'{detector.name}_p'] < 0.05).mean():.1%}",
            "No value": content.persons[detector.name].isna().sum(),
            "What it measures": detector.summary,
        }
        for detector in content.detectors
    )


def write_screening_page(content: ScreeningContent, path: Path) -> None:
    persons, is_paired = content.persons, np.append(content.review.mark_paired(content.fdr), False)[content.row_map]
    detector_flags = persons[[f"{detector.name}_flag" for detector in content.detectors]].any(axis=1)
    clusters, cluster_sizes = _find_clusters(content)
    write_page(
        "screening",
        path,
        content=content,
        flagged_count=persons["flagged"].sum(),
        member_count=content.is_member.sum(),
        paired_count=is_paired.sum(),
        both_count=(is_paired & content.is_member).sum(),
        misfit_count=(detector_flags > persons["flagged"]).sum(),
        listed=list(_iter_listed(content)),
        page_count=count_pages(content),
        leak=_describe_leak(content),
        clusters=clusters,
        cluster_sizes=cluster_sizes,
        flagged_pairs=list(_iter_flagged_pairs(content)),
        detector_counts=_count_detector_flags(content),
        list_json=serialise_list(content),
        pages_json=serialise_pages(content),
        max_row_count=MAX_TABLE_ROW_COUNT,
    )
