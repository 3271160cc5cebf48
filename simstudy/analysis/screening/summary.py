"""Each examinee's evidence in words."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
lazy import pandas as pd

from simstudy.core.arrays import Bools
from simstudy.errors import format_names
from simstudy.models.review import Review

MAX_UNUSUAL_SHARE = 0.05
MAX_PARTNER_COUNT = 3
ORDINARY_SUMMARY = "Nothing unusual."
SHARE_SENTENCES = frozendict(
    latent_speed="Among the fastest {}.",
    knn_similarity="Among the {} whose answers are most like others'.",
    edi="Among the {} who gained most by changing answers.",
    mixture="Among the {} whose scores look most like prior knowledge of items.",
)


def format_share(share: float) -> str:
    """Rounded up to one digit, so that the statement is true.

    Example:
        >>> format_share(0.00061), format_share(0.02)
        ('0.07%', '2%')
    """
    unit = 10 ** math.floor(math.log10(share * 100))
    return f"{math.ceil(round(share * 100 / unit, 6)) * unit:g}%"


def list_partners(pairs: pd.DataFrame | None) -> dict[object, list[object]]:
    """For each id in a flagged pair, the other ids, the strongest match first."""
    partners = defaultdict(list)
    for first, second in (
        [] if pairs is None else pairs.loc[pairs["flagged"] == 1, ["id_1", "id_2"]].to_numpy().tolist()
    ):
        partners[first].append(second)
        partners[second].append(first)
    return partners


def summarise_evidence(
    ids: pd.Index, review: Review, pairs: pd.DataFrame | None, findings: Mapping[str, Bools]
) -> list[str]:
    """`findings` has further sentences, each with the examinees of whom it is true. They come first."""
    sentences: list[list[str]] = [[] for _ in ids]
    for sentence, rows in findings.items():
        for row in np.flatnonzero(rows):
            sentences[row].append(sentence)
    partners = list_partners(pairs)
    for row in np.flatnonzero(ids.to_flat_index().isin(list(partners))):
        names = format_names(partners[ids[row]], MAX_PARTNER_COUNT)
        sentences[row].append(f"Possible copying: in a pair with {names}, whose answers match beyond chance.")
    for name, shares in review.shares.items():
        for row in np.flatnonzero(shares <= MAX_UNUSUAL_SHARE):
            sentences[row].append(SHARE_SENTENCES[name].format(format_share(shares[row])))
    return [" ".join(each) or ORDINARY_SUMMARY for each in sentences]
