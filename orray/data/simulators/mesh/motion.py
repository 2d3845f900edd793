"""The joint angles with which one person acts out a script."""

import math

import numpy as np

from .body import JOINTS, Body, pair
from .noise import Noise
from .script import Script

SIDES = np.array([[1], [-1]])  # Left and right mirror each other in yaw and roll.
PELVIS = 0
SPINE = [JOINTS.index(name) for name in ("spine1", "spine2", "spine3")]
HEAD = [JOINTS.index(name) for name in ("neck", "head")]
HIPS, KNEES, ANKLES = map(pair, ("hip", "knee", "ankle"))
SHOULDERS, ELBOWS, WRISTS = map(pair, ("shoulder", "elbow", "wrist"))


class Motion:
    """One person's style."""

    def __init__(self, rng: np.random.Generator, body: Body, script: Script) -> None:
        self.script = script
        self.posture = rng.normal(0, 0.025, (3, len(JOINTS), 1))
        self.stride = body.size * rng.uniform(0.9, 1.15)  # Metres in two steps.
        self.leg = 0.85 * body.size
        self.swing, self.twist = rng.uniform(0.5, 1.3), rng.uniform(0.3, 0.55)
        self.hands = rng.uniform(0.7, 1.3) * np.array([[0.5], [1]])[:: -1 if rng.random() < 0.1 else 1]
        self.tempo = rng.uniform(0.8, 1.8)  # Of repeated movements, in hertz.
        self.reaching, self.rhythm = Noise(rng, self.tempo, 12), Noise(rng, 0.4, 2)
        self.shifting, self.glancing = Noise(rng, rng.uniform(0.15, 0.35), 2), Noise(rng, 0.8, 2)

    def at(self, times: np.ndarray, everyone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Yaw, pitch and roll (3, J, N), and the pelvis's place (N,), given `everyone`'s places (P, N)."""
        x, y, heading, walked = self.script.route(times)
        arms, (lean, busy), attention = np.split(self.script.bearing(times), [8, 10])
        angles = np.repeat(self.posture.astype(np.float32), len(times), axis=2)
        yaw, pitch, roll = angles
        yaw[PELVIS] += heading % math.tau
        pitch[SPINE] += lean / len(SPINE)

        # The legs keep pace with the ground, and each arm swings against its leg unless it is held up.
        pace = (self.script.route(times, 1)[3] / 0.4).clip(0, 1)
        phase = math.tau * walked / self.stride + np.array([[0], [math.pi]])
        forward = pace * np.arcsin(0.97 * np.sin(phase))  # Nearly a zigzag, so a planted foot stays put.
        lifted = pace * np.cos(phase + 0.3).clip(0) ** 2
        pitch[HIPS] -= self.stride / (math.tau * self.leg) * forward + 0.25 * lifted
        pitch[KNEES] += 0.08 + 0.85 * lifted
        pitch[ANKLES] -= 0.1 * forward
        yaw[PELVIS] -= 0.05 * forward[0]
        yaw[SPINE] += 0.03 * forward[0]

        inward, raised, sideways, bent = arms.reshape(2, 4, -1).swapaxes(0, 1)
        raised = raised - 0.2 * self.swing * forward * np.cos(bent).clip(0)
        reach = busy * self.hands * self.reaching.smooth(times).reshape(6, 2, -1)
        strength, slip = self.rhythm.smooth(times)
        stitch = busy * self.hands * strength.clip(0, 1.5) * np.sin(math.tau * self.tempo * times + slip)
        yaw[SHOULDERS] -= SIDES * (inward + 0.16 * reach[0])
        pitch[SHOULDERS] -= raised + 0.13 * reach[1]
        roll[SHOULDERS] -= SIDES * (math.pi / 2 - sideways - 0.06 * reach[2])
        yaw[ELBOWS] -= SIDES * (bent + 0.18 * reach[3] + 0.12 * stitch).clip(0, 2.5)
        pitch[WRISTS] += 0.25 * reach[4] + 0.35 * stitch
        roll[WRISTS] += 0.2 * reach[5]

        # Trunk and head share the turn to a peer. With none to watch, the eyes drop to the hands.
        towards = (everyone - (x + 1j * y)) * np.exp(-1j * heading)
        side = np.angle(towards)
        # Someone right behind, or brushing past, is let go, so the head never whips round.
        in_reach = (math.pi - np.abs(side)).clip(0, 1.4) / 1.4 * (np.abs(towards) / 1.2).clip(0, 1) ** 2
        turn = (attention * side * in_reach).sum(0)
        across, down = 0.06 * self.glancing.smooth(times)
        yaw[SPINE] += self.twist * turn / len(SPINE)
        yaw[HEAD] += (1 - self.twist) * turn / len(HEAD) + across
        pitch[HEAD] += 0.04 + (1 - attention.sum(0)) * (0.07 + 0.6 * lean) + down

        # The weight moves from foot to foot: the hips slide over legs that stay put, and one knee gives.
        shift, rock = 0.035 * np.tanh(self.shifting.smooth(times)) * (1 - pace)
        roll[PELVIS] += shift
        roll[HIPS] -= 2 * shift
        roll[SPINE] -= shift / 2
        pitch[HIPS] += rock / 2
        pitch[KNEES] += 4 * (-SIDES * shift).clip(0)
        return angles, x + 1j * y + 0.8 * (rock / 2 + 1j * shift) * np.exp(1j * heading)
