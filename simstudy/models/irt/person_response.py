"""Person response functions: how an examinee's success falls as items get harder."""

from dataclasses import dataclass

import numpy as np

from simstudy.core.arrays import Floats, safe_divide
from simstudy.models.irt.items import Items


@dataclass(frozen=True)
class PersonResponse:
    """Shares of the available points, as examinees × groups of items from easy to hard."""

    difficulty: Floats
    observed: Floats
    expected: Floats


def compute_person_response(responses: Floats, items: Items, theta: Floats) -> PersonResponse:
    """Items are grouped by how well an average examinee does on them; `difficulty` is a group's median b."""
    order = np.argsort(-items.expected(np.zeros(1))[:, 0] / items.max_scores, kind="stable")
    groups = np.array_split(order, min(len(items), np.clip(len(items) // 5, 3, 8)))
    expected = np.where(np.isnan(responses), np.nan, items.expected(np.nan_to_num(theta)).T)
    available = np.stack([~np.isnan(responses[:, group]) @ items.max_scores[group] for group in groups], 1)
    shares = (
        safe_divide(np.stack([np.nansum(x[:, group], 1) for group in groups], 1), available)
        for x in (responses, expected)
    )
    return PersonResponse(np.array([np.median(items.difficulty[group]) for group in groups]), *shares)
