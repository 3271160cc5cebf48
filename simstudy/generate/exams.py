"""The shipped generator: from its keys to recipes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from simstudy.core.constants import GRADED_MODELS
from simstudy.errors import unknown_name_error
from simstudy.generate.banks import RANDOM_BANKS, load_bank
from simstudy.generate.behaviours import load_behaviours
from simstudy.generate.cheating import DesignRecipe
from simstudy.generate.collusion import resolve_options
from simstudy.generate.design import DESIGN_KEYS, Design
from simstudy.generate.real import RealExam, RealRecipe, load_real_exam
from simstudy.generate.recipe import Block, iter_combinations
from simstudy.generate.rules import require, resolve_cheaters, resolve_real_test, resolve_simulated_test
from simstudy.generate.sampling import ModelRecipe
from simstudy.generate.simulated import SimulatedExam


def generate_exam(rng: np.random.Generator, **keys: Any) -> SimulatedExam:
    """One exam from the shipped generator, for a generator of your own to build on.

    Each grid key takes one value. The defaults are a grid's, but for `n_cheaters=0` and `n_exposed=7`.

    Example:
        >>> generate_exam(np.random.default_rng(1), n_cheaters=50, n_examinees=500).responses.shape
        (500, 25)
    """
    if unknown := [name for name in keys if name not in DESIGN_KEYS]:
        raise unknown_name_error("key of generate_exam:", unknown[0], DESIGN_KEYS)
    block = {name: [DESIGN_KEYS[name].rule(name, value)] for name, value in keys.items() if value is not None}
    return next(iter_recipes(block | {"baseline": [False]})).draw_exam(rng)


def iter_recipes(block: Block) -> Iterator[DesignRecipe]:
    """A recipe for each combination of the keys, after its baseline. An impossible combination is refused."""
    behaviours = load_behaviours(block.get("behaviour") or [Design.behaviour])
    load_bank_once, real_exams = cache(load_bank), dict[str, RealExam]()
    for values in iter_combinations({**block, "behaviour": behaviours}):
        design = Design(**values)
        if design.exam:
            require(
                design.items == Design.items or "listed" in (block.get("exposure") or ()),
                "With grid.exam, grid.items only lists the exposed items: it needs grid.exposure=listed.",
            )
            source = repr((design.exam, design.exam_key, design.exam_times, design.exam_options, design.model))
            real = real_exams[source] = real_exams.get(source) or load_real_exam(design)
            bank = real.create_bank(design)
            recipe: DesignRecipe = RealRecipe(resolve_real_test(design, bank, len(real.theta)), bank, real)
        else:
            recipe = ModelRecipe(*resolve_simulated_test(design, load_bank_once))
        has_options = isinstance(recipe, RealRecipe) and "options" in recipe.real.exam.fields
        resolved = resolve_options(recipe.design, is_graded=recipe.bank.model in GRADED_MODELS, has_options=has_options)
        recipe = replace(recipe, design=resolved)
        _check_levels(design, recipe, block)
        if design.baseline:
            yield replace(recipe, design=resolve_cheaters(recipe.design.replace(n_cheaters=0, share=None), recipe.bank))
        yield replace(recipe, design=resolve_cheaters(recipe.design, recipe.bank))


def _check_levels(design: Design, recipe: DesignRecipe, block: Block) -> None:
    """Refuse a key that has no effect here, unless another level of the block gives it one."""
    has_random_bank = any(label in RANDOM_BANKS for label in block.get("items") or ())
    require(
        design.n_items in (None, recipe.design.n_items) or has_random_bank,
        f"grid.n_items={design.n_items} needs grid.items=random or even: "
        f"the bank {design.items} has {recipe.design.n_items} items.",
    )
    require(
        not design.testlet_sd or max(block.get("testlet_size") or [1]) > 1,
        "grid.testlet_sd needs a grid.testlet_size of 2 or more.",
    )
