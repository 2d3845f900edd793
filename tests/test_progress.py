"""Progress pretraining: whole videos in lanes, with nothing known of a video's length or future."""

import numpy as np
import pytest
import torch
import torchvision

import orray
from orray.data.dataset import Dataset
from orray.data.playlist import Playlist, Video
from orray.engine.feed import to_device
from orray.engine.run import Run
from orray.methods.base import Setting
from orray.methods.progress import DRAWS
from orray.models.encoders import build_encoder
from orray.models.weights import load_weights
from orray.pipelines.pretrain_config import PretrainConfig
from orray.temporal.elapsed import remaining_by_elapsed
from tests.helpers import TINY_PROGRESS, losses, write_recipe, write_videos
from tests.test_workers import CPU, assert_same_run, train_on


def videos_of(uri, rate=2):
    dataset = Dataset.open(uri)
    return [Video.of(uri, recording, rate) for recording in dataset.select(("video",))]


def method_of(**settings):
    config = PretrainConfig.parse(TINY_PROGRESS, {"data": "data", "out": "out"}, settings)
    torch.manual_seed(0)
    return config.build(Setting(1, range(1), 1, 1))


def test_a_video_is_seen_by_time_whatever_its_frame_rate(tmp_path):
    (video,) = videos_of(write_videos(tmp_path, [26], fps=5).uri)
    assert video.rows().tolist() == [0, 2, 5, 7, 10, 12, 15, 17, 20, 22, 25]
    np.testing.assert_allclose(video.remaining, 1 - video.time / 5, atol=1e-6)


def test_each_lane_plays_every_video_whole_and_in_order(videos):
    playlist = Playlist(all_ := videos_of(videos), 16, 1, 3, seed=0)
    played = {lane: [] for lane in range(3)}
    for window in playlist.windows(range(3 * playlist.steps.sum()), range(3)):
        for lane, plays in played.items():
            inside = np.isfinite(window["remaining"][0, lane])
            if window["opens"][0, lane]:
                plays.append([])
            if plays:
                plays[-1] += zip(
                    window["time"][0, lane][inside], window["remaining"][0, lane][inside], strict=True
                )
    for plays in played.values():
        assert {len(play) for play in plays[:-1]} == {video.length for video in all_}
        for time, remaining in (np.transpose(play) for play in plays[:-1]):
            np.testing.assert_allclose(remaining, 1 - time / time[-1], atol=1e-6)


@pytest.mark.parametrize("cell", ["gru", "lstm", "none"])
def test_a_guess_depends_on_no_later_frame_and_not_on_where_windows_fall(videos, cell):
    method = method_of(**{"method.cell": cell, "encoder.norm": "batch"}).train()
    video = videos_of(videos)[0]
    frames = to_device(video.frames(video.rows()[None]), CPU)

    def part(start, stop):
        return {name: values[:, start:stop] for name, values in frames.items()}

    whole = method.play([frames])
    assert np.ptp(whole) > 0
    np.testing.assert_allclose(method.play([part(0, 7)]), whole[:7], atol=1e-6)
    np.testing.assert_allclose(method.play([part(0, 7), part(7, None)]), whole, atol=1e-6)


def test_training_carries_the_state_from_window_to_window(videos):
    plain = {"method.tint": 0, "method.glance": 0, "views.min_area": 1, "views.flip": False}
    method, video = method_of(**plain), videos_of(videos)[0]
    playlist = Playlist([video], 16, DRAWS, 1, seed=0)
    first = next(step for step in range(9) if playlist.place(step, 0)[1] == 0)
    method.carried += 1  # What the video before left behind.
    total = 0
    for window in playlist.windows(range(first, first + playlist.steps[0]), range(1)):
        batch = to_device({name: values[0] for name, values in window.items()}, CPU)
        batch["draws"][:] = 0.5  # The whole frame, unstretched.
        total += 16 * method(batch, 0)["loss"].item()
    guess = method.play([to_device(video.frames(video.rows()[None]), CPU)])
    assert total == pytest.approx(np.abs(guess - video.remaining).sum(), rel=1e-4)


def test_gradients_from_some_frames_average_to_those_from_all(videos):
    window = next(Playlist(videos_of(videos)[:1], 64, DRAWS, 1, seed=0).windows(range(1), range(1)))
    batch = to_device({name: values[0] for name, values in window.items()}, CPU)
    assert batch["remaining"].shape == (1, 40)

    def gradient(frames, phase):
        method = method_of(**{"method.gradient_frames": frames, "method.window": 64})
        batch["draws"][:, -1] = phase
        method(batch, 0)["loss"].backward()
        return method.encoder[0].weight.grad

    sampled = torch.stack([gradient(10, (phase + 0.5) / 4) for phase in range(4)])
    torch.testing.assert_close(sampled.mean(0), gradient(40, 0), atol=1e-6, rtol=1e-3)
    assert not torch.allclose(sampled[0], sampled[1])


def test_no_predictor_of_elapsed_time_does_better_than_the_baseline():
    lengths = [5, 8, 8, 13, 21, 40]
    guess, rivals = remaining_by_elapsed(lengths, 50), np.linspace(0, 1, 501)
    for instant in range(40):
        truth = np.array([[1 - instant / (n - 1), 1 / n] for n in lengths if n > instant]).T
        errors = np.abs(np.r_[guess[instant], rivals][:, None] - truth[0]) @ truth[1]
        assert errors[0] <= errors.min() + 1e-12
    assert not guess[40:].any()


def test_it_learns_what_frames_show_and_time_does_not(progress_run):
    metrics = Run(progress_run).summary()["metrics"]
    assert metrics["mae"] < 0.6 * metrics["elapsed_mae"]
    assert "trial 7" not in Run(progress_run).origin()["cases"]


def test_three_workers_then_two_compute_what_one_does(videos, tmp_path):
    settings, out = TINY_PROGRESS | {"method.cell": "lstm"}, tmp_path / "run"
    orray.pretrain(videos, tmp_path / "alone", write_recipe(tmp_path, settings), engine="local")
    train_on(tmp_path, 3, videos, out, settings)
    (out / "checkpoints/step-00000020.pt").unlink()
    train_on(out, 2, videos, out, settings)
    assert_same_run(out, tmp_path / "alone")


def test_a_sweep_compares_models_by_their_error_over_folds(videos, tmp_path):
    recipe = {
        "probe": str(write_recipe(tmp_path, TINY_PROGRESS | {"steps": 2, "method.folds": 2})),
        "rows": [{"name": "CNN", "method.cell": "none"}],
        "search": [{"setting": "optimizer.name", "values": ["adam", "rmsprop"]}],
    }
    (tmp_path / "search").mkdir()
    found = orray.sweep(videos, tmp_path / "sweep", write_recipe(tmp_path / "search", recipe), engine="local")
    for trial in found["trials"]:
        folds = [Run(str(tmp_path / "sweep" / trial["run"] / f"folds/{n}")).last_row() for n in range(2)]
        assert trial["validation"] == pytest.approx(np.mean([fold["validation"] for fold in folds]))
    assert len({trial["validation"] for trial in found["trials"]}) == 2
    assert "remaining progress" in (tmp_path / "sweep/report/table.md").read_text()


def test_the_papers_recipe_trains(videos, tmp_path):
    small = {"views.size": 32, "init": "scratch", "method.window": 4, "steps": 2, "engine": "local"}
    orray.pretrain(videos, tmp_path, "progress", **small)
    assert np.isfinite(losses(tmp_path)).all()


def test_alexnet_takes_torchvisions_weights():
    published, (encoder, width) = torchvision.models.AlexNet().eval(), build_encoder("alexnet", 64, 3)
    load_weights(encoder, published.state_dict())
    images = torch.randn(2, 3, 64, 64)
    assert width == 4096
    torch.testing.assert_close(published.classifier[-1](encoder.eval()(images)), published(images))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method.folds": 9}, "cannot make 9 folds"),
        ({"probe": 3}, "no --probe"),
        ({"method.rate": 0.01}, "lasts under"),
    ],
)
def test_settings_that_the_videos_cannot_serve_are_refused(videos, tmp_path, settings, message):
    with pytest.raises(orray.OrrayError, match=message):
        orray.pretrain(videos, tmp_path, method="progress", engine="local", **settings)
