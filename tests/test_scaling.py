"""The scaling model against sums done by hand, and its page against its output."""

import json
import re
import shlex
from pathlib import Path

import pytest
import torchvision
from torch import nn

from benchmarks import scaling
from benchmarks.scaling import Link

PAGE = Path(__file__).parent.parent / "docs/scaling.md"


@pytest.mark.parametrize(("gpus", "expected"), [(1, 0), (2, 1 + 1), (4, 2 + 1.5), (16, 2 + 20 + 18.75)])
def test_the_time_of_100_calls_and_100_megabytes(gpus, expected):
    assert scaling.milliseconds(100, 1e8, gpus, 4, Link(10, 100), Link(100, 10)) == pytest.approx(expected)


def test_the_counts_are_those_of_torchvisions_resnet():
    counts = json.loads(scaling.COUNTS.read_text())["cases"]["frames-contrast"]
    network = torchvision.models.resnet50()
    network.fc, network.conv1 = nn.Identity(), nn.Conv2d(1, 64, 7, bias=False)
    widths = [layer.num_features for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    sent = scaling.traffic(counts, gpus=8, batch=512)
    assert sent["gradients"] == [1, sum(weight.nbytes for weight in network.parameters())]
    assert sent["norm"] == (2 * len(widths), 4 * sum(8 * (2 * width + 1) + 2 * width for width in widths))
    assert sent["gather"] == (2, 2 * 4 * (2 * 512 * 2048))


def test_the_page_shows_what_its_commands_print(capsys):
    page = PAGE.read_text()
    for flags in re.findall(r"^python -m benchmarks\.scaling(.*)", page, re.MULTILINE):
        scaling.main(shlex.split(flags))
    printed, shown = (set(re.findall(r"(?m)(?:^\|.*\n)+", text)) for text in (capsys.readouterr().out, page))
    assert printed and printed == shown
