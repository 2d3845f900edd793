"""Recipes as people type them."""

import pytest

from orray import OrrayError
from orray.config import dump_yaml, parse_yaml
from orray.pipelines.pretrain_config import PretrainConfig


def parse(text):
    return PretrainConfig.parse({"data": "data", "out": "out"}, parse_yaml(text.encode(), "recipe"))


def test_scalars_mean_what_they_look_like():
    config = parse("steps: 0100\nout: 2027-01-04\nviews: {flip: no}\noptimizer: {lr: 1e-3}")
    assert (config.steps, config.views.flip, config.optimizer.lr) == (100, False, 0.001)
    assert config.out.endswith("/2027-01-04")


def test_text_stays_text_in_a_stored_config():
    settings = {"names": ["1e-3", "007", "12", "true", "", "a: b"], "values": [1e-6, 1e20, 3, None, True]}
    assert parse_yaml(dump_yaml(settings), "config") == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimizer.lr: 0.1\noptimizer: {lr: 5}", "'optimizer.lr' is given twice"),
        ("batch-size: 4\nbatch_size: 8", "'batch_size' is given twice"),
        ("steps: yes", "steps cannot be 'yes'"),
        ("steps: 1:30", "steps cannot be '1:30'"),
        ("data:", "None is not a path"),
    ],
)
def test_an_ambiguous_recipe_is_refused(text, message):
    with pytest.raises(OrrayError, match=message):
        parse(text)


def test_aliases_and_merges_within_the_limits_are_read():
    assert parse_yaml(b"a: &one {x: [1, 2]}\nb: {<<: *one, y: 3}", "recipe") == {
        "a.x": [1, 2],
        "b.x": [1, 2],
        "b.y": 3,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 100_000, "nested more than 32 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases"),
        ("a: &a {b: *a}", "aliases"),
        (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 50}]", "aliases"),
        ("#" * 300_000, "limit of 256 KiB"),
    ],
    ids=["deep", "doubling", "endless", "long text", "large"],
)
def test_a_recipe_past_the_limits_is_refused(text, message):
    with pytest.raises(OrrayError, match=message):
        parse(text)
