"""The flags of `copy_ratio` at a false discovery rate of 5%, with and without the second test for structure."""

import numpy as np

from simstudy.generate.exams import generate_exam
from simstudy.models.pairs.scan import FALSE_DISCOVERY_RATE
from simstudy.models.pairs.search import compute_q_values
from simstudy.plugins.answers import answer_model, pair_scan, pair_search
from simstudy.plugins.fits import Fits

KEYS = {"items": "random", "n_items": 60, "n_examinees": 500, "n_options": 4}
HONEST_EXAM_COUNT, COPYING_EXAM_COUNT = 100, 10
STRUCTURES = (
    {},
    {"testlet_size": 5, "testlet_sd": 1},
    {"testlet_size": 10, "testlet_sd": 1.5},
    {"n_multipart": 12},
    {"second_share": 0.4, "second_correlation": 0.3},
    {"stop_share": 0.1},
)


def list_flagged_pairs(seed, keys):
    """The exam, the pairs that the ratio alone flags, and those that are flagged in the end."""
    exam = generate_exam(np.random.default_rng(seed), **KEYS, **keys)
    fits, options = Fits(exam.responses, "3pl"), exam.exam.fields["options"]
    search = pair_search(pair_scan(fits, options), answer_model(fits, options))
    masks = compute_q_values(search.log_ratio, search.pair_count) <= FALSE_DISCOVERY_RATE, search.flagged
    return exam, *({*zip(search.first[mask], search.second[mask], strict=True)} for mask in masks)


def iter_rows(runner):
    yield f"of {HONEST_EXAM_COUNT} honest exams, those with a flagged pair", "ratio alone", "with the second test"
    for keys in STRUCTURES:
        counts = sum(
            np.array([*map(bool, list_flagged_pairs(seed, keys)[1:])], int) for seed in range(HONEST_EXAM_COUNT)
        )
        yield str(keys), *map(str, counts)
    yield f"true and false pairs flagged, of {20 * COPYING_EXAM_COUNT} planted", "ratio alone", "with the second test"
    for share in (0.6, 0.8):
        for structure in STRUCTURES[:2]:
            behaviour = {"name": "answer_copying", "parameters": {"share": share}}
            counts = np.zeros((2, 2), int)
            for seed in range(COPYING_EXAM_COUNT):
                exam, *flagged = list_flagged_pairs(seed, {"n_cheaters": 20, "behaviour": behaviour} | structure)
                planted = {*map(tuple, np.sort(exam.pairs))}
                counts += [(len(pairs & planted), len(pairs - planted)) for pairs in flagged]
            yield f"share={share} {structure}", *(f"{true}, {false}" for true, false in counts)
