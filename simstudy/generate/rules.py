"""The values that a design derives from its keys, and the designs that cannot exist."""

import math
from collections.abc import Callable

from simstudy.data.limits import check_size
from simstudy.errors import InputError
from simstudy.generate.banks import RANDOM_BANKS, Bank, space_evenly
from simstudy.generate.design import DECLARATIONS, DEFAULT_EXAMINEE_COUNT, DEFAULT_ITEM_COUNT, LEAK, Design

STRUCTURE_KEYS = ("n_multipart", "stop_share", "second_share", "subgroup_share")
# These refer to the positions of items, which an adaptive test does not fix.
POSITIONAL_KEYS = ("testlet_sd", "n_multipart", "stop_share", "drift_share")


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def round_half_up(value: float) -> int:
    return math.floor(value + 0.5)


def resolve_simulated_test(design: Design, load_bank: Callable[[str, str, int], Bank]) -> tuple[Design, Bank]:
    """The design with its sizes, and the items that it can administer."""
    size = design.n_items or _count_used_items(design) or DEFAULT_ITEM_COUNT
    bank = load_bank(design.items, design.model, size if design.items in RANDOM_BANKS else 0)
    design = design.replace(n_examinees=design.n_examinees or DEFAULT_EXAMINEE_COUNT, n_items=len(bank.names))
    check_size(design.n_examinees, design.n_items, "grid.n_examinees × grid.n_items")
    if design.delivery == "forms" and design.test_length is None:
        unique_count = max(1, (design.n_items - design.n_anchors) // design.n_forms)
        design = design.replace(test_length=design.n_anchors + unique_count)
    if design.delivery == "adaptive":
        _check_adaptive_test(design)
    elif used_count := _count_used_items(design):
        require(
            used_count <= design.n_items,
            f"grid.test_length={design.test_length} needs {used_count} items"
            + f" for grid.n_forms={design.n_forms} and grid.n_anchors={design.n_anchors}" * (design.delivery == "forms")
            + f", but the bank {bank.label} has {design.n_items}.",
        )
        bank = bank.select(space_evenly(used_count, design.n_items))
    _check_structure(design, design.test_length or design.n_items)
    return design, bank


def _count_used_items(design: Design) -> int | None:
    """The number of different items on the fixed forms; None if the whole bank is used."""
    length = design.test_length
    if length is None or design.delivery != "forms":
        return length if design.delivery == "linear" else None
    require(design.n_anchors < length, f"grid.n_anchors={design.n_anchors} must be below grid.test_length={length}.")
    require(
        design.n_forms <= (design.n_examinees or DEFAULT_EXAMINEE_COUNT),
        f"grid.n_forms={design.n_forms} must not exceed grid.n_examinees.",
    )
    return design.n_anchors + design.n_forms * (length - design.n_anchors)


def _check_adaptive_test(design: Design) -> None:
    length, bank_size, rate = design.test_length or 0, design.n_items, design.max_exposure_rate
    require(length, "grid.delivery=adaptive needs grid.test_length.")
    require(
        length < bank_size,
        f"An adaptive test must be shorter than its bank, but grid.test_length={length} and the bank "
        f"{design.items} has {bank_size} items.",
    )
    # Fewer than length / rate items are ever at the limit, so this leaves a whole test eligible.
    require(
        rate == 1 or rate >= length / (bank_size - length),
        f"grid.max_exposure_rate={rate} can exhaust the bank: it must be 1, or at least "
        f"test_length / (n_items − test_length) = {length}/{bank_size - length}.",
    )
    for key in POSITIONAL_KEYS:
        require(not getattr(design, key), f"grid.{key} needs a fixed order of items, not grid.delivery=adaptive.")


def _check_structure(design: Design, length: int) -> None:
    require(
        design.n_multipart * design.n_parts <= length,
        f"grid.n_multipart={design.n_multipart} × grid.n_parts={design.n_parts} exceeds the test's {length} items.",
    )
    require(
        not design.subgroup_share or design.n_favoured <= length,
        f"grid.n_favoured={design.n_favoured} is more than the test's {length} items.",
    )
    require(
        not design.second_share or 0 < round(design.second_share * length) < length,
        f"grid.second_share={design.second_share} of {length} items leaves one of the two dimensions without items.",
    )


def resolve_real_test(design: Design, bank: Bank, examinee_count: int) -> Design:
    for key in ("ability", "testlet_sd", *STRUCTURE_KEYS, "delivery", "test_length"):
        require(
            getattr(design, key) == DECLARATIONS[key].unseeded,
            f"grid.{key} describes simulated responses, and cannot be combined with grid.exam.",
        )
    require(
        design.items == Design.items or bank.listed is not None,
        f"With grid.exam, grid.items only lists the exposed items, but {design.items} has no exposed column.",
    )
    require(
        design.n_items in (None, len(bank.names)),
        f"grid.n_items={design.n_items} cannot be combined with grid.exam, which has {len(bank.names)} items.",
    )
    require(
        (design.n_examinees or 0) <= examinee_count,
        f"grid.n_examinees={design.n_examinees} is more than the {examinee_count} examinees of {design.exam}.",
    )
    return design.replace(model=bank.model, n_examinees=design.n_examinees or examinee_count, n_items=len(bank.names))


def resolve_cheaters(design: Design, bank: Bank) -> Design:
    """The design with its numbers of cheaters and exposed items. With no cheaters it has no behaviour."""
    total, share = design.n_examinees, design.share
    count = design.n_cheaters if share is None else round_half_up(share * total)
    given = f"grid.n_cheaters={count}" if share is None else f"grid.share={share}"
    require(
        count < total, f"{given} leaves no honest examinee: there must be fewer cheaters than grid.n_examinees={total}."
    )
    require(count or not share, f"{given} of grid.n_examinees={total} is less than one examinee.")
    _check_groups(design, count)
    if not count:
        return design.replace(behaviour=None, n_cheaters=0, share=0.0, n_exposed=0, n_rings=1, exposure="hardest")
    behaviour = design.behaviour
    require(
        not (behaviour.positional and design.delivery == "adaptive"),
        f"The behaviour {behaviour.name} needs a fixed order of items, not grid.delivery=adaptive.",
    )
    require(
        not design.exam or (design.cheater_mean is None and not behaviour.ability),
        "The cheaters in grid.exam are a random sample of its examinees: their ability cannot be set.",
    )
    mean = behaviour.default_mean if design.cheater_mean is None else design.cheater_mean
    design = design.replace(n_cheaters=count, share=count / total, cheater_mean=mean)
    if LEAK.includes(design):
        return design.replace(n_exposed=_count_exposed_items(design, bank))
    return design.replace(n_exposed=0, n_rings=1, exposure="hardest")


def _check_groups(design: Design, cheater_count: int) -> None:
    if (size := design.group_size) is None:
        return
    total, limit = design.n_examinees, design.cheaters_per_group or size
    require(size < total, f"grid.group_size={size} must be below grid.n_examinees={total}.")
    require(limit <= size, f"grid.cheaters_per_group={limit} is more than grid.group_size={size}.")
    require(
        cheater_count <= total // size * limit + min(total % size, limit),
        f"{cheater_count} cheaters do not fit in {math.ceil(total / size)} groups at grid.cheaters_per_group={limit}.",
    )


def _count_exposed_items(design: Design, bank: Bank) -> int:
    """The number for each ring."""
    item_count, ring_count, share = len(bank.names), design.n_rings, design.exposed_share
    require(
        ring_count <= design.n_cheaters, f"grid.n_rings={ring_count} is more than the {design.n_cheaters} cheaters."
    )
    require(
        design.exposure != "most_administered" or design.delivery != "linear" or design.exam,
        "grid.exposure=most_administered needs grid.delivery=forms or adaptive: a linear test shows every item.",
    )
    if design.exposure == "listed":
        listed_count = 0 if bank.listed is None else int(bank.listed.sum())
        require(
            listed_count, f"grid.exposure=listed needs an item file with an exposed column; {bank.label} marks none."
        )
        require(
            listed_count % ring_count == 0,
            f"The {listed_count} exposed items of {bank.label} cannot be divided among grid.n_rings={ring_count}.",
        )
        return listed_count // ring_count
    count = design.n_exposed if share is None else round_half_up(share * item_count)
    given = f"grid.n_exposed={count}" if share is None else f"grid.exposed_share={share}"
    require(count or not share, f"{given} of {item_count} items is less than one item.")
    require(
        count * ring_count <= item_count,
        given + f" × grid.n_rings={ring_count}" * (ring_count > 1) + f" is more than the test's {item_count} items.",
    )
    return count
