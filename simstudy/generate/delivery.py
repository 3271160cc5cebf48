"""Which items each examinee is shown: fixed forms, or an adaptive test."""

import numpy as np

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.generate.banks import space_evenly
from simstudy.generate.design import Design
from simstudy.models.irt.items import Items
lazy from simstudy.generate.kernels import route_examinees

# The interim posterior is tabulated every 0.2, which gives its mean closely; the items' information, every 0.1.
POSTERIOR_NODES = np.linspace(-4, 4, 41)
INFORMATION_NODES = np.linspace(-4, 4, 81)
DIFFERENCE_STEP = 1e-4


def assemble_forms(design: Design, item_count: int) -> tuple[list[Ints], Bools]:
    """Each form's items, in bank order, and the `administered` field.

    The anchors are evenly spaced, and the other items go to the forms in turn. Row r takes form r mod `n_forms`.
    """
    anchors = space_evenly(design.n_anchors, item_count)
    others = np.setdiff1d(np.arange(item_count), anchors)
    forms = [np.union1d(anchors, others[form :: design.n_forms]) for form in range(design.n_forms)]
    administered = np.zeros((design.n_examinees, item_count), bool, order="F")
    for form, columns in enumerate(forms):
        administered[form :: design.n_forms, columns] = True
    return forms, administered


def compute_information(items: Items, theta: Floats) -> Floats:
    """Fisher information, items × abilities: Σ P′² / P over the scores. A central difference serves every model."""
    above, below = items.probabilities(theta + DIFFERENCE_STEP), items.probabilities(theta - DIFFERENCE_STEP)
    return np.asarray(((above - below) ** 2 / (above + below)).sum(0) / (2 * DIFFERENCE_STEP**2))


def select_adaptively(design: Design, items: Items, potential_responses: Floats, rng: np.random.Generator) -> Bools:
    """The items that an adaptive test administers, given what each examinee would answer to every item of the bank.

    The next item is a random one of the `n_candidates` most informative at the posterior mean (Kingsbury and Zara,
    1989), among those whose exposure rate so far is below `max_exposure_rate` (Revuelta and Ponsoda, 1998).
    """
    assert design.test_length is not None
    administered = np.zeros(potential_responses.shape, bool, order="F")
    route_examinees(
        potential_responses,
        np.ascontiguousarray(items.probabilities(POSTERIOR_NODES)),
        np.ascontiguousarray(np.argsort(-compute_information(items, INFORMATION_NODES).T, kind="stable")),
        np.exp(-0.5 * POSTERIOR_NODES**2),
        rng.integers(design.n_candidates, size=(len(potential_responses), design.test_length)),
        design.max_exposure_rate,
        administered,
    )
    return administered
