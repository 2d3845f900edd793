"""Each method learns something true of the data that it was never told."""

import numpy as np
import pytest
from torch.utils.flop_counter import FlopCounterMode

import orray
from orray.config import read_recipe
from orray.data.shards import Rows
from orray.methods.base import Setting
from orray.methods.catalogue import METHODS
from orray.pipelines.pretrain_config import PretrainConfig
from tests.helpers import TINY_METHODS, write_pairs
from tests.test_methods import noise_batch

QUICK = {"encoder.norm": "batch", "optimizer.name": "adamw", "optimizer.lr": 0.003, "engine": "local"}
QUICK |= {"batch_size": 24, "steps": 150, "checkpoint_every": 1000, "log_every": 30}
SIDE = 24


def trained(data, out, method, **settings):
    return orray.pretrain(data, out, **TINY_METHODS[method] | QUICK | settings)["metrics"]


def as_rows(rows, relief):
    depth = (2000 - 300 * relief).astype(np.uint16)
    return Rows(
        np.array(rows, float), {"intensity": list((3000 - depth).astype(np.uint16)), "depth": list(depth)}
    )


def trolley(number, rows):
    """A bar crosses the room at a pixel a frame."""
    noise = np.random.default_rng(number).normal(0, 0.05, (len(rows), SIDE, SIDE))
    return as_rows(rows, np.exp(-((np.arange(SIDE) - np.array(rows)[:, None, None] - 4) ** 2) / 8) + noise)


def gratings(number, rows):
    """Faint stripes in one of four directions by row, at a random phase, under strong smooth clutter."""
    random, (y, x) = np.random.default_rng([number, rows[0]]), np.indices((SIDE, SIDE))
    angle, phase = np.array(rows)[:, None, None] % 4 * np.pi / 4, random.uniform(0, 7, (len(rows), 1, 1))
    stripes = np.sin(0.9 * (x * np.cos(angle) + y * np.sin(angle)) + phase)
    return as_rows(rows, 0.5 * stripes + random.normal(0, 0.5, stripes.shape))


def separation(features):
    """The share of the features' variance that lies between the four directions."""
    features = (features - features.mean(0)) / (features.std(0) + 1e-6)
    return features.reshape(-1, 4, features.shape[1]).mean(0).var(0).sum() / features.var(0).sum()


@pytest.mark.parametrize(("method", "classes"), [("pace", 5), ("order", 6)])
def test_time_is_read_from_a_moving_bar(tmp_path, method, classes):
    data = write_pairs(tmp_path / "data", [16] * 30, trolley).uri
    metrics = trained(data, tmp_path / "run", method, **{"views.min_area": 0.9, "batch_size": 12})
    assert metrics["accuracy"] > 3.5 / classes


@pytest.mark.parametrize("method", ["contrast", "coclr", "sela", "deepcluster", "swav"])
def test_features_come_to_tell_the_directions_of_unseen_stripes(tmp_path, method):
    data, unseen = write_pairs(tmp_path / "data", [80] * 4, gratings).uri, gratings(99, range(200)).streams
    found = []
    for steps in (1, 150):
        trained(data, out := tmp_path / str(steps), method, steps=steps, **{"views.min_area": 0.7})
        found.append(separation(orray.load(out).embed(unseen["intensity"], unseen["depth"])))
    assert found[1] > 2.5 * found[0]


def test_the_autoencoder_fills_in_a_slope_and_pairs_its_modalities(pairs, tmp_path):
    metrics = trained(pairs, tmp_path, "mae", steps=200, **{"method.contrast": 1, "method.masked": 0.5})
    assert metrics["reconstruction"] < 0.3  # Guessing the mean gives 0.6.
    assert metrics["contrast"] < 0.8 * np.log(24)
    assert metrics["matching"] < 0.8 * np.log(2)


def arithmetic(recipe, method):
    """Operations of a whole run, in which only CoCLR's stages differ."""
    config = PretrainConfig.parse(read_recipe(recipe), {"data": "data", "out": "out", "method": method})
    model = config.build(Setting(2, range(2), 10, 10))
    batch = noise_batch(config.method.sampling(config.views), 2, 16)
    steps = (0, 3, 5, 6, 9) if method == "coclr" else (0,)
    with FlopCounterMode(display=False) as counter:
        for step in steps:
            model(batch, step)["loss"].backward()
    return counter.get_total_flops() / len(steps) * config.batch_size * config.steps


@pytest.mark.parametrize(("recipe", "kind"), [("frames-small", "frames"), ("video-small", "clips")])
def test_a_small_recipe_gives_every_method_the_same_arithmetic(recipe, kind):
    methods = [
        name for name, method in METHODS.items() if method.track == "tof" and method.takes in (None, kind)
    ]
    counts = {name: arithmetic(recipe, name) for name in methods}
    ratios = {name: count / counts["crossmodal"] for name, count in counts.items()}
    assert ratios.pop("contrast") < 0.8  # The rest is left for Muon's own arithmetic.
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.05)
