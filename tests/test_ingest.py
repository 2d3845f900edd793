"""Ingest of image files, and what any ingest does with its output folder."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from orray.cli import main
from orray.data import frames as frames_module
from orray.data.dataset import Dataset
from orray.data.shards import read_shard
from orray.errors import OrrayError
from orray.pipelines.ingest import ingest


def run(folder, manifest=None, out="out", **settings):
    if manifest is not None:
        (folder / "manifest.csv").write_text(manifest, encoding="utf-8", newline="")
    return ingest(folder, folder / out, engine="local", **settings)


def stored(dataset, stream, recording=None):
    """The times and values of a stream, from the given recording or the first that has it."""
    recording = recording or dataset.select((stream,))[0]
    shards = [read_shard(recording.shard_uri(dataset.uri, n), [stream]) for n in range(recording.shards)]
    return np.concatenate([rows.time for rows in shards]), [
        v for rows in shards for v in rows.streams[stream]
    ]


def spans(dataset):
    return [(it.case, it.camera, round(it.start, 6), round(it.end, 6), it.label) for it in dataset.labels()]


def noise(dtype, shape=(24, 32), seed=0):
    return np.random.default_rng(seed).integers(1, min(np.iinfo(dtype).max, 30_000), shape, dtype)


def save(path, values):
    Image.fromarray(values).save(path)


def ingest_image(folder, stream, values, name="image.png", **settings):
    save(folder / name, values)
    save(folder / "grey.png", np.zeros(values.shape[:2], np.uint8))
    cells = {"intensity": "grey.png", stream: name}
    dataset = run(folder, f"case,{','.join(cells)}\na,{','.join(cells.values())}", **settings)
    return stored(dataset, stream)[1][0]


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture
def three_cases(tmp_path):
    for seed, case in enumerate("abc"):
        save(tmp_path / f"{case}.png", noise(np.uint16, seed=seed))
    (tmp_path / "manifest.csv").write_text("case,depth\na,a.png\nb,b.png\nc,c.png\n")
    return tmp_path


@pytest.mark.parametrize(
    ("stream", "dtype", "name"),
    [
        ("intensity", np.uint8, "i.png"),
        ("intensity", np.uint16, "i.png"),
        ("depth", np.uint16, "d.png"),
        ("depth", np.uint16, "d.tiff"),
        ("mask", np.uint8, "m.png"),
    ],
)
def test_pixels_are_bit_exact(tmp_path, stream, dtype, name):
    values = noise(dtype)
    np.testing.assert_array_equal(ingest_image(tmp_path, stream, values, name), values, strict=True)


def test_big_endian_depth_keeps_its_values(tmp_path):
    values = noise(np.uint16)
    np.testing.assert_array_equal(ingest_image(tmp_path, "depth", values.astype(">u2"), "d.tiff"), values)


def test_a_one_bit_mask_holds_zero_and_one(tmp_path):
    values = noise(np.uint8) > 127
    np.testing.assert_array_equal(
        ingest_image(tmp_path, "mask", values), values.astype(np.uint8), strict=True
    )


def test_shrinking_never_averages_depth(tmp_path):
    values = np.random.default_rng(0).choice(np.array([0, 65535, 1000, 3000], np.uint16), (48, 64))
    depth = ingest_image(tmp_path, "depth", values, size=18)
    assert depth.shape == (18, 24)
    assert np.unique(depth).tolist() == [0, 1000, 3000]


def test_shrinking_never_averages_classes(tmp_path):
    values = np.random.default_rng(0).choice(np.array([0, 9, 255], np.uint8), (48, 64))
    assert np.unique(ingest_image(tmp_path, "mask", values, size=18)).tolist() == [0, 9, 255]


def test_shrinking_averages_intensity_in_16_bits(tmp_path):
    stripes = np.tile(np.array([20000, 40000], np.uint16), (32, 16))
    np.testing.assert_array_equal(
        ingest_image(tmp_path, "intensity", stripes, size=16), np.full((16, 16), 30000)
    )


def test_metres_are_refused_even_beside_a_far_pixel(tmp_path):
    with pytest.raises(OrrayError, match="--depth-scale 1000"):
        ingest_image(tmp_path, "depth", np.float32([[0.5, 2.4, 4.9, 65.535]]), "d.tiff")


@pytest.mark.parametrize(
    ("values", "scale", "millimetres"),
    [
        (np.array([[0, 4000, 4003, 65535]], np.uint16), 0.25, [0, 1000, 1001, 0]),
        (np.array([[np.nan, 1.5, 0.0004, np.inf]], np.float32), 1000, [0, 1500, 0, 0]),
    ],
)
def test_depth_scale_gives_millimetres_and_keeps_no_reading(tmp_path, values, scale, millimetres):
    assert ingest_image(tmp_path, "depth", values, "d.tiff", depth_scale=scale).tolist() == [millimetres]


@pytest.mark.parametrize(
    ("stream", "values", "scale", "message"),
    [
        ("depth", noise(np.uint8), 1, "is an 8-bit image"),
        ("depth", np.full((4, 4), 2.5, np.float32), 1, "use --depth-scale 1000"),
        ("depth", np.full((4, 4), 2500, np.uint16), 1000, "outside 0 to 65535"),
        ("mask", noise(np.uint8, (4, 4, 3)), 1, "is a colour image"),
    ],
)
def test_the_wrong_kind_of_image_is_named(tmp_path, stream, values, scale, message):
    with pytest.raises(OrrayError, match=rf"bad\.tiff.*{message}"):
        ingest_image(tmp_path, stream, values, "bad.tiff", depth_scale=scale)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("value", "message"), [(200, "no depth beyond 200 mm.*8-bit picture"), (40000, "around 40 m.*scale 0.1")]
)
def test_implausible_depth_is_refused_until_the_range_is_widened(tmp_path, value, message):
    with pytest.raises(OrrayError, match=rf"image\.png gives .*{message}.*--depth-range"):
        ingest_image(tmp_path, "depth", values := np.full((4, 4), value, np.uint16))
    np.testing.assert_array_equal(ingest_image(tmp_path, "depth", values, depth_range="50,50000"), values)


@pytest.mark.parametrize("name", ["stack.npy", "stack.tif"])
def test_a_stack_is_a_whole_recording_and_never_just_its_first_frame(tmp_path, name):
    np.save(tmp_path / "stack.npy", frames := noise(np.uint16, (5, 6, 8)))
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    times, found = stored(run(tmp_path, f"case,time,depth\na,10,{name}", fps=2), "depth")
    assert times.tolist() == [10, 10.5, 11, 11.5, 12]
    np.testing.assert_array_equal(found, frames, strict=True)
    with pytest.raises(OrrayError, match=f"{name} holds 5 frames"):
        run(tmp_path, f"case,depth\na,{name}\na,{name}", out="other")


def test_images_under_video_keep_their_colour(tmp_path):
    save(tmp_path / "a.png", values := noise(np.uint8, (6, 8, 3)))
    np.testing.assert_array_equal(stored(run(tmp_path, "case,video\na,a.png"), "video")[1], [values])


def test_images_of_a_frame_meet_at_the_smaller_size_but_must_share_a_view(tmp_path):
    save(tmp_path / "colour.png", np.full((48, 64, 3), 90, np.uint8))
    save(tmp_path / "depth.png", noise(np.uint16))
    save(tmp_path / "square.png", noise(np.uint16, (24, 24)))
    dataset = run(tmp_path, "case,intensity,depth\na,colour.png,depth.png")
    np.testing.assert_array_equal(stored(dataset, "intensity")[1][0], np.full((24, 32), 90))
    with pytest.raises(OrrayError, match=r"colour\.png is 64x48 but .*square\.png is 24x24"):
        run(tmp_path, "case,intensity,depth\na,colour.png,square.png", out="other")


def test_a_recording_may_not_mix_8_and_16_bits(tmp_path):
    save(tmp_path / "8.png", noise(np.uint8))
    save(tmp_path / "16.png", noise(np.uint16))
    with pytest.raises(OrrayError, match=r"8\.png has 8 bits a pixel but .*16\.png"):
        run(tmp_path, "case,intensity\na,8.png\na,16.png")


@pytest.mark.parametrize(("length", "message"), [(0, "is not an image"), (500, "cannot be decoded")])
def test_a_broken_image_is_named(three_cases, length, message):
    (three_cases / "b.png").write_bytes((three_cases / "b.png").read_bytes()[:length])
    with pytest.raises(OrrayError, match=rf"b\.png {message}"):
        run(three_cases)


def test_frames_are_sorted_across_shards_and_masks_may_be_sparse(tmp_path, monkeypatch):
    monkeypatch.setattr(frames_module, "rows_per_chunk", lambda _: 1)
    for row in range(40):
        save(tmp_path / f"{row}.png", np.full((4, 4), row, np.uint8))
    rows = [f"a,{row / 2},{row}.png,{'7.png' if row == 35 else ''}" for row in reversed(range(40))]
    dataset = run(tmp_path, "\n".join(["case,time,intensity,mask", *rows]))
    times, images = stored(dataset, "intensity")
    assert dataset.index.recordings[0].shards == 2
    assert [image[0, 0] for image in images] == (2 * times).tolist() == list(range(40))
    assert [row for row, mask in enumerate(stored(dataset, "mask")[1]) if mask is not None] == [35]


def test_frame_labels_become_intervals_that_stop_at_gaps(three_cases):
    labelled = [(0, "cut"), (1, "cut"), (2, "sew"), (3, ""), (4, "sew"), (20, "sew"), (21, "sew")]
    rows = [f"a,top,{time},{label},a.png" for time, label in labelled]
    assert spans(run(three_cases, "\n".join(["case,camera,time,label,depth", *rows]))) == [
        ("a", "top", 0, 2, "cut"),
        ("a", "top", 2, 3, "sew"),
        ("a", "top", 4, 5, "sew"),
        ("a", "top", 20, 22, "sew"),
    ]


@pytest.mark.parametrize(("fps", "times"), [(None, [0, 1]), (4, [0, 0.25])])
def test_frames_without_times_come_at_fps(three_cases, fps, times):
    assert stored(run(three_cases, "case,depth\na,a.png\na,b.png", fps=fps), "depth")[0].tolist() == times


@pytest.fixture
def loaded(monkeypatch):
    """The names of the files that shards were made from; the one in `loaded.interrupt_at` is Ctrl-C."""

    class Log(list):
        interrupt_at = None

    log, load = Log(), frames_module._load

    def watched(frames, *settings):
        if (name := Path(frames[0].paths["depth"]).name) == log.interrupt_at:
            log.interrupt_at = None
            raise KeyboardInterrupt
        log.append(name)
        return load(frames, *settings)

    monkeypatch.setattr(frames_module, "_load", watched)
    return log


def interrupt(folder, loaded):
    loaded.interrupt_at = "c.png"
    with pytest.raises(KeyboardInterrupt):
        run(folder)
    assert loaded == ["a.png", "b.png"]
    loaded.clear()


def test_a_restart_redoes_only_what_is_missing(three_cases, loaded):
    interrupt(three_cases, loaded)
    with pytest.raises(OrrayError, match="is unfinished"):
        Dataset.open(three_cases / "out")
    dataset = run(three_cases)
    assert loaded == ["c.png"]
    assert dataset.index == run(three_cases, out="unbroken").index


def test_a_restart_redoes_what_changed_and_drops_what_left_the_manifest(three_cases, loaded):
    interrupt(three_cases, loaded)
    save(three_cases / "b.png", changed := noise(np.uint16, (8, 8)))
    dataset = run(three_cases, "case,depth\nb,b.png\nc,c.png")
    assert loaded == ["b.png", "c.png"]
    np.testing.assert_array_equal(stored(dataset, "depth")[1][0], changed)
    assert len(list(three_cases.glob("out/shards/*/*"))) == 2


def test_repeating_writes_nothing_unless_a_shard_was_deleted(three_cases, loaded):
    dataset = run(three_cases)
    before = snapshot(three_cases)
    assert run(three_cases) == dataset
    assert snapshot(three_cases) == before
    Path(dataset.index.recordings[1].shard_uri(dataset.uri, 0)).unlink()
    assert run(three_cases) == dataset
    assert loaded == ["a.png", "b.png", "c.png", "b.png"]


@pytest.mark.parametrize("name", ["notes.txt", "labels.parquet", "index.json", "shards/mine.parquet"])
def test_a_foreign_out_is_refused_and_untouched(three_cases, name):
    (three_cases / "out" / name).parent.mkdir(parents=True)
    (three_cases / "out" / name).write_text("precious")
    before = snapshot(three_cases)
    with pytest.raises(OrrayError, match=re.escape(name)):
        run(three_cases)
    assert snapshot(three_cases) == before


@pytest.mark.parametrize("change", [{"size": 16}, {"depth_scale": 0.5}, {"manifest": "case,depth\na,b.png"}])
def test_a_different_dataset_at_out_is_refused_and_untouched(three_cases, change):
    run(three_cases)
    before = snapshot(three_cases / "out")
    with pytest.raises(OrrayError, match="made from other files or settings"):
        run(three_cases, **change)
    assert snapshot(three_cases / "out") == before


def test_the_command_reports_what_it_stored(three_cases, capsys):
    main(
        ["ingest", str(three_cases / "manifest.csv"), "--out", str(three_cases / "out"), "--engine", "local"]
    )
    assert "3 frames, 3 cases (3 train, 0 val, 0 test)" in capsys.readouterr().err
