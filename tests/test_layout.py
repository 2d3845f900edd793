"""How workers share the nodes."""

import pytest

from orray.cluster.layout import Demand, Layout, plan_layout

EVERY_GPU = Demand(1, 24, True, scales=False)


@pytest.mark.parametrize(
    ("resources", "demand", "expected"),
    [
        ([{"CPU": 2}], Demand(1, 2, False), Layout(2, 1, False)),
        ([{"CPU": 2}], Demand(3, 3, False, crowds=True), Layout(3, 0.66, False)),
        ([{"CPU": 1.5}, {"CPU": 1.5}], Demand(2, 3, False), Layout(2, 1, False)),
        ([{"CPU": 1}, {"CPU": 0.5}], Demand(2, 3, False), None),
        ([{}, {"CPU": 16}, {"CPU": 4}], Demand(2, 3, False), Layout(3, 5.33, False)),
        ([{"CPU": 8}, {"CPU": 48, "GPU": 4}, {"CPU": 8, "GPU": 4}], EVERY_GPU, Layout(8, 2, True)),
        ([{"CPU": 96, "GPU": 8}] * 8, EVERY_GPU, Layout(24, 4, True)),
        ([{"CPU": 8, "GPU": 0.75}, {"CPU": 8, "GPU": 2}], Demand(2, 4, True), Layout(2, 4, True)),
        ([{"CPU": 4}], Demand(2, 4, True), None),
    ],
)
def test_workers_fit_the_nodes(resources, demand, expected):
    assert plan_layout(resources, demand) == expected
