"""One simulated case: each person's labels, and any stretch of their track on demand."""

import math

import numpy as np

from orray.data.bodies.track import Track

from .body import TO_ROOM, Body, pair, rotations
from .motion import Motion
from .script import PEOPLE, Script
from .tracker import Tracker

PELVIS_HEIGHT, SOLE = 0.95, 0.02  # Metres.


class Case:
    """Case number `index` of the dataset `seed`: `PEOPLE` people, new to this case, for `seconds`."""

    def __init__(self, seed: int, index: int, seconds: float, fps: float) -> None:
        rng = np.random.default_rng([seed, index])
        self.seconds, self.fps = seconds, fps
        turn, corner = rng.uniform(0, math.tau, 2)
        self.camera = np.array([4 * math.cos(corner), 4 * math.sin(corner), 2.5])
        self.bodies = [Body(rng) for _ in range(PEOPLE)]
        self.scripts = [Script(rng, person, seconds, turn) for person in range(PEOPLE)]
        self._motions = [Motion(rng, *person) for person in zip(self.bodies, self.scripts, strict=True)]
        self._trackers = [Tracker(rng, self.camera, fps) for _ in range(PEOPLE)]

    def seen(self, person: int) -> np.ndarray:
        """The times (N,) of the frames in which the person is not hidden."""
        times = np.arange(math.ceil(self.seconds * self.fps)) / self.fps
        return times[self._trackers[person].sees(times)]

    def track(self, person: int, times: np.ndarray, noisy: bool = True) -> Track:
        """The person at `times` (N,), as tracked or as they really move."""
        x, y = np.stack([script.route(times)[:2] for script in self.scripts], axis=1)
        angles, place = self._motions[person].at(times, x + 1j * y)
        root = np.stack([place.real, place.imag, np.full(len(times), PELVIS_HEIGHT)])
        if noisy:
            twitch, shift = self._trackers[person].errors(times, root)
            angles += twitch
            root += shift
        poses = rotations(angles)
        poses[0] = poses[0, TO_ROOM]
        joints = self.bodies[person].joints(poses)
        root[2] += SOLE - PELVIS_HEIGHT - joints[pair("foot"), 2].min(0)  # The lower foot is on the floor.
        joints += root
        joints, poses, root = (np.moveaxis(array, -1, 0) for array in (joints, poses, root))
        return Track(
            times=times,
            fps=self.fps,
            skeleton="smpl",
            frame="room",
            up="z",
            joints=joints,
            poses=poses,
            root=root,
        )
