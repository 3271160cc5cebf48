"""The compiled loop of an adaptive test. Examinees take it in turn, because exposure control links them."""

import numpy as np

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.core.compilation import compile_kernel


@compile_kernel()
def route_examinees(
    responses: Floats,
    probabilities: Floats,
    item_order: Ints,
    prior: Floats,
    ranks: Ints,
    max_exposure_rate: float,
    administered: Bools,
) -> None:
    """Fill `administered`, examinees × items.

    Args:
        probabilities: scores × items × nodes.
        item_order: the items from the most informative to the least, at equally spaced abilities over the same range.
        prior: the density at the nodes, which are equally spaced and centred on its mean.
        ranks: examinees × steps; the rank, among the eligible items, of the one to administer.
    """
    exposure_counts = np.zeros(responses.shape[1])
    last_examinee = np.full(responses.shape[1], -1)
    posterior, rows_per_node = np.empty_like(prior), (len(item_order) - 1) / (len(prior) - 1)
    for examinee in range(len(responses)):
        posterior[:], ability_row, total = prior, len(item_order) // 2, 1.0
        max_count = max_exposure_rate * (examinee + 1)
        for rank in ranks[examinee]:
            item, eligible_count = -1, 0
            for candidate in item_order[ability_row]:
                if last_examinee[candidate] != examinee and exposure_counts[candidate] < max_count:
                    item, eligible_count = candidate, eligible_count + 1
                    if eligible_count > rank:
                        break
            administered[examinee, item], last_examinee[item] = True, examinee
            exposure_counts[item] += 1
            score = responses[examinee, item]
            if np.isnan(score):
                continue
            likelihood, scale = probabilities[int(score), item], 1 / total  # rescaling prevents underflow
            total, moment = 0.0, 0.0
            for index in range(len(prior)):
                weight = posterior[index] * scale * likelihood[index]
                posterior[index] = weight
                total += weight
                moment += index * weight
            ability_row = int(rows_per_node * moment / total + 0.5)
