"""Random streams named by what they are for, so that no result depends on the order of the work."""

import hashlib

import numpy as np

SCHEME = 1


def create_rng(seed: int, *names: str | int) -> np.random.Generator:
    """The generator that belongs to a seed and a path of names, such as (condition, replication, purpose)."""
    digest = hashlib.sha256(repr((SCHEME, seed, *names)).encode()).digest()
    return np.random.Generator(np.random.SFC64(np.frombuffer(digest, "<u4")))
