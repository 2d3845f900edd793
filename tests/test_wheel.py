"""The package as it is installed, away from its source. .ci/run puts the wheel in $ORRAY_WHEEL."""

import os
import subprocess
import sys

import pytest

import orray

pytestmark = [pytest.mark.slow, pytest.mark.skipif("ORRAY_WHEEL" not in os.environ, reason="needs a wheel")]


def test_the_wheel_goes_from_a_simulation_to_a_bundle_in_an_empty_folder(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.environ["ORRAY_WHEEL"]}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    assert python("-c", "import orray; print(orray.__file__)").startswith(os.environ["ORRAY_WHEEL"])
    for command in (
        "simulate tof --out data --cases 5 --seconds 20 --size 18 --engine local",
        "pretrain --recipe video-small --data data --out first --steps 2 --engine local",
        "finetune --data data --init first --out second --frozen true --temporal.steps 2 --engine local",
        "predict --model second --data data --out timelines",
        "export --model second --out bundle",
    ):
        python("-m", "orray", *command.split())
    assert (tmp_path / "timelines/timeline.html").exists()
    assert orray.load(tmp_path / "bundle").classes
