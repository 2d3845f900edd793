"""Randomness that is a function of time, so that any stretch of a track can be made on its own."""

import numpy as np

BLOCK = 512


class Noise:
    """`width` independent standard normal signals, with a fresh value `rate` times a second."""

    def __init__(self, rng: np.random.Generator, rate: float, width: int = 1) -> None:
        self.seed, self.rate, self.width = int(rng.integers(2**63)), rate, width

    def held(self, times: np.ndarray) -> np.ndarray:
        """Values (width, N) that jump, at `times` (N,) of 0 or more."""
        return self._draws((times * self.rate).astype(int))

    def smooth(self, times: np.ndarray) -> np.ndarray:
        """Values (width, N) that glide from one draw to the next."""
        part, whole = np.modf(times * self.rate)
        before, after = np.split(self._draws(np.r_[whole, whole + 1].astype(int)), 2, axis=1)
        return before + (after - before) * (part**2 * (3 - 2 * part)).astype(np.float32)

    def _draws(self, numbers: np.ndarray) -> np.ndarray:
        blocks, which = np.unique(numbers // BLOCK, return_inverse=True)
        generators = (np.random.default_rng([self.seed, block]) for block in blocks)
        table = np.hstack([rng.standard_normal((self.width, BLOCK), np.float32) for rng in generators])
        return table.take(which * BLOCK + numbers % BLOCK, axis=1)
