"""For the programs that run in a peer's own environment, which lacks our helpers."""

import hashlib

import numpy as np


def described(tensor):
    """As ../checkpoints.py describes a stored tensor."""
    array = np.asarray(tensor)
    return [array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
