"""Random generators named by their purpose, so that no model's draws depend on what was trained before or beside it."""

import hashlib

import numpy as np


def create_seed(*purpose: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()[:7])


def create_generator(*purpose: object) -> np.random.Generator:
    return np.random.default_rng(create_seed(*purpose))
