"""The errors of mesh recovery from one camera. It fits a body, so it errs in pose and place, not in bones."""

import math

import numpy as np

from .body import JOINTS, pair
from .noise import Noise

JITTER, BIAS = math.radians(1.2), math.radians(2.5)  # Of each angle: from frame to frame, and over seconds.
SHAKE = 0.008  # Metres, in every direction.
DEPTH_JITTER, DEPTH_DRIFT = 0.004, 0.025  # Shares of the distance from the camera.
GLITCH, OCCLUSION = 2.6, 1.6  # Thresholds on standard normal noise.
ARMS = pair("shoulder") + pair("elbow")


class Tracker:
    def __init__(self, rng: np.random.Generator, camera: np.ndarray, fps: float) -> None:
        self.camera = camera
        angles = 3 * len(JOINTS)
        self.jitter, self.bias = Noise(rng, fps, angles + 4), Noise(rng, 0.5, angles)
        self.drift, self.glitches = Noise(rng, 0.3), Noise(rng, 5, 2 + len(ARMS))
        self.cover = Noise(rng, 0.6)

    def sees(self, times: np.ndarray) -> np.ndarray:
        """Whether the person is in view (N,). A track begins with a detection."""
        return (self.cover.smooth(times)[0] < OCCLUSION) | (times == 0)

    def errors(self, times: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to add to the angles (3, J, N), and to the `root` (3, N)."""
        # Halfway between draws, so that rounding never gives two frames the same one.
        shake, (depth,), jitter = np.split(self.jitter.held(times + 0.5 / self.jitter.rate), [3, 4])
        angles = (JITTER * jitter + BIAS * self.bias.smooth(times)).reshape(3, len(JOINTS), -1)
        # For a fifth of a second, the arms are misplaced, or front and back are confused.
        (chance, kind), arms = np.split(self.glitches.held(times), [2])
        angles[0, ARMS] += 0.7 * arms * (chance > GLITCH)
        angles[0, 0] += math.pi * ((chance > GLITCH) & (kind > 0.5))
        along = DEPTH_JITTER * depth + DEPTH_DRIFT * self.drift.smooth(times)
        return angles, SHAKE * shake + along * (root - self.camera[:, None])
