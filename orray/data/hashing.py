"""Randomness with no state: each value is a function of its coordinates alone."""

import numpy as np


def mix(*coordinates: int | np.ndarray) -> np.ndarray:
    """64 random bits for each point of the broadcast coordinates, by SplitMix64's finaliser."""
    bits = np.zeros(1, np.uint64)
    for coordinate in coordinates:
        bits = (bits ^ np.asarray(coordinate).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> 31
    return bits


def uniform(*coordinates: int | np.ndarray) -> np.ndarray:
    """Float32 values in [0, 1)."""
    return (mix(*coordinates) >> 40).astype(np.float32) / (1 << 24)


def permute(positions: np.ndarray, count: int, keys: np.ndarray) -> np.ndarray:
    """Where each position lands in its key's permutation of range(count), which is never built.

    A Feistel network permutes a power of four; what lands past `count` goes through it again.
    """
    half = max(2, -(-(count - 1).bit_length() // 2))
    mask = np.uint64((1 << half) - 1)
    positions, keys = np.broadcast_arrays(positions, keys)
    values: np.ndarray = positions.astype(np.uint64)
    pending = np.ones(values.shape, bool)
    while pending.any():
        left: np.ndarray = values[pending] >> half
        right: np.ndarray = values[pending] & mask
        key = keys[pending]
        for turn in range(6):
            left, right = right, left ^ (mix(turn, key, right) & mask)
        values[pending] = (left << half) | right
        pending = values >= count
    return values.astype(np.int64)


def dealt(deals: np.ndarray, count: int, *key: int) -> np.ndarray:
    """Which of `count` items each deal gets, if every epoch deals them all in a fresh order."""
    epoch, position = np.divmod(deals, count)
    return permute(position, count, mix(*key, epoch))
