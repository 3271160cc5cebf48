"""The tables of pairs and of groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy from scipy import special

from simstudy.core.arrays import Ints
from simstudy.models.review import PairReview, flag_discoveries

INTERVAL_TAIL = 0.025


def build_pair_table(pairs: PairReview | None, ids: pd.Index, input_rows: Ints, fdr: float) -> pd.DataFrame:
    """The strongest pairs first, each with the earlier input row as `id_1`. `input_rows` has each examinee's."""
    if pairs is None:
        return pd.DataFrame(columns=["id_1", "id_2", "copy_ratio", "flagged"])
    search, labels = pairs.search, np.asarray(ids.to_flat_index())
    first, second = np.sort(input_rows[np.stack([search.first, search.second])], 0)
    flagged = pairs.flag_pairs(fdr).astype(int)
    return pd.DataFrame(
        {"id_1": labels[first], "id_2": labels[second], "copy_ratio": search.log_ratio, "flagged": flagged}
    )


def build_group_table(
    groups: NDArray[Any], persons: pd.DataFrame, changes: pd.DataFrame | None, fdr: float
) -> pd.DataFrame:
    """Each group's rate of flags with its exact 95% interval (Clopper and Pearson, 1934), and its changed answers.

    `flagged` is the test for tampering. Flagged groups come first, then those whose rate is surely highest.
    """
    by_group = persons.groupby(groups)
    sizes, counts = by_group.size(), by_group["flagged"].sum()
    table = pd.DataFrame({"examinee_count": sizes, "flagged_count": counts, "flagged_rate": counts / sizes})
    table["rate_low"] = np.where(counts > 0, special.betaincinv(counts, sizes - counts + 1, INTERVAL_TAIL), 0)
    table["rate_high"] = np.where(counts < sizes, special.betaincinv(counts + 1, sizes - counts, 1 - INTERVAL_TAIL), 1)
    table["mean_score"] = by_group["total_score"].mean()
    table["flagged"] = 0
    if changes is not None:
        table = table.join(changes)
        table["flagged"] = flag_discoveries(table["edi_group_p"].to_numpy(), fdr).astype(int) * (fdr > 0)
    return table.sort_values(["flagged", "rate_low"], ascending=False, kind="stable").reset_index(names="group")
