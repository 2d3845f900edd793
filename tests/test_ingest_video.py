"""Ingest of videos: their pixels and times, seeking, and damage."""

from fractions import Fraction

import av
import numpy as np
import pytest

from orray.data import video as video_module
from orray.data.decoding import Decoding
from orray.data.takes import Take
from orray.errors import OrrayError
from tests.test_ingest import noise, run, spans, stored

B_FRAMES = "keyint=22:scenecut=0:bframes=3:b-adapt=0"


def picture(number):
    """Blocks that slide a pixel a frame, so that no two frames are alike."""
    blocks = np.random.default_rng(0).integers(0, 256, (8, 60, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return np.ascontiguousarray(blocks[:, number : number + 48])


def write_video(path, stamps=range(100), codec="libx264", options=None, rate=30, muxing=None, turn=0):
    """One frame at each stamp, counted in 1/`rate` seconds."""
    if options is None:
        options = {"x264-params": B_FRAMES} if codec == "libx264" else {}
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        if turn:
            stream.set_display_rotation(turn)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = 48, 32, 1
        encoder.pix_fmt = "bgr0" if codec == "ffv1" else "yuv420p"
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_grey(path, frames, stamps=None, codec="ffv1", pixels="gray16le"):
    """At ten frames a second. FFV1 from level 3 on has checksums."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, options={"level": "3"} if codec == "ffv1" else {})
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = frames[0].shape, pixels
        for stamp, values in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(values, format=pixels)
            frame.pts, frame.time_base = stamp, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def played(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24", interpolation="AREA") for frame in container.decode(video=0)]


@pytest.fixture(autouse=True)
def shards_of_32_frames(monkeypatch):
    monkeypatch.setattr(video_module, "rows_per_chunk", lambda _: 1)


def test_a_lossless_video_is_stored_bit_exact_as_rgb(tmp_path):
    write_video(tmp_path / "v.mkv", range(40), "ffv1")
    dataset = run(tmp_path, "case,camera,video\na,top,v.mkv")
    (recording,) = dataset.index.recordings
    assert (recording.kind, recording.camera, recording.streams) == ("images", "top", ("video",))
    np.testing.assert_array_equal(
        stored(dataset, "video")[1], np.stack([*map(picture, range(40))]), strict=True
    )


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *((f"v.{ending}", "libx264", None) for ending in ("mp4", "mkv", "avi", "ts")),
        ("open.mp4", "libx264", {"x264-params": f"{B_FRAMES}:open-gop=1"}),
        ("v.avi", "mpeg4", {"g": "12", "bf": "2"}),
        ("v.mpg", "mpeg2video", {"g": "12", "bf": "2"}),
    ],
)
def test_shards_made_by_seeking_equal_one_pass_from_the_start(tmp_path, name, codec, options):
    write_video(tmp_path / name, codec=codec, options=options)
    times, frames = stored(run(tmp_path, f"case,video\na,{name}"), "video")
    np.testing.assert_allclose(times, np.arange(100) / 30, atol=1e-3)
    np.testing.assert_array_equal(frames, played(tmp_path / name))


def test_a_late_shard_does_not_need_the_start_of_the_video(tmp_path):
    write_video(path := tmp_path / "v.mp4", range(160))
    expected, content = played(path), path.read_bytes()
    jobs = video_module.video_jobs([Take(0, "video", "a", "", 0, str(path), "")], Decoding(256), [])[0]
    path.write_bytes(content[:2000] + bytes(2000) + content[4000:])
    with pytest.raises(OrrayError, match="is damaged"):
        [job.load() for job in jobs[:2]]
    np.testing.assert_array_equal(jobs[-1].load().streams["video"], expected[128:])
    np.testing.assert_array_equal(jobs[-1].load(rows=[3, 9]).streams["video"], [expected[131], expected[137]])


def test_frames_keep_their_presentation_times_from_the_offset_on(tmp_path):
    write_video(tmp_path / "v.mkv", [50, 51, 52, 60, 61, 90], rate=10)
    dataset = run(tmp_path, "case,time,label,video\na,100,docking,v.mkv")
    np.testing.assert_allclose(stored(dataset, "video")[0], [100, 100.1, 100.2, 101, 101.1, 104])
    assert spans(dataset) == [("a", "", 100, 104.1, "docking")]


def test_frames_that_a_trimmed_file_hides_are_left_out(tmp_path):
    write_video(tmp_path / "v.mp4", range(-5, 60))
    times, frames = stored(run(tmp_path, "case,video\na,v.mp4"), "video")
    np.testing.assert_allclose(times, np.arange(60) / 30)
    np.testing.assert_array_equal(frames, played(tmp_path / "v.mp4"))


@pytest.mark.parametrize(
    ("stamps", "fps", "kept"),
    [
        (range(100), 3, range(0, 100, 10)),
        (range(100), 15, range(0, 100, 2)),
        (range(40), 30, range(40)),
        (range(10), 60, range(10)),
        ([0, 1, 2, 3, 30, 31, 100], 1, [0, 4, 6]),
    ],
)
def test_fps_thins_by_time(tmp_path, stamps, fps, kept):
    write_video(tmp_path / "v.mkv", stamps)
    times, frames = stored(run(tmp_path, "case,video\na,v.mkv", fps=fps), "video")
    np.testing.assert_allclose(times, np.array(stamps)[kept] / 30, atol=1e-3)
    np.testing.assert_array_equal(frames, np.array(played(tmp_path / "v.mkv"))[kept])


def test_frames_shrink_to_the_short_side(tmp_path):
    write_video(tmp_path / "v.mkv", [0], "ffv1")
    (frame,) = stored(run(tmp_path, "case,video\na,v.mkv", size=16), "video")[1]
    assert frame.shape == (16, 24, 3)
    assert np.abs(frame - picture(0).reshape(16, 2, 24, 2, 3).mean((1, 3))).mean() < 3


def test_a_video_filmed_on_its_side_is_turned_upright(tmp_path):
    write_video(tmp_path / "v.mp4", range(2), turn=90)
    frames = stored(run(tmp_path, "case,video\na,v.mp4"), "video")[1]
    np.testing.assert_array_equal(frames[0], played(tmp_path / "v.mp4")[0].transpose(1, 0, 2)[::-1])


def test_another_fps_is_another_dataset(tmp_path):
    write_video(tmp_path / "v.mp4", range(30))
    run(tmp_path, "case,video\na,v.mp4", fps=5)
    with pytest.raises(OrrayError, match="other files or settings"):
        run(tmp_path, fps=5.5)


@pytest.mark.parametrize("damage", ["cut", "hole", "empty"])
@pytest.mark.parametrize("name", ["v.mp4", "faststart.mp4", "v.mkv", "v.avi"])
def test_a_corrupt_video_is_named_and_never_cut_short(tmp_path, name, damage):
    write_video(path := tmp_path / name, muxing={"movflags": "faststart"} if "fast" in name else None)
    content = path.read_bytes()
    start = content[: len(content) * 6 // 10]
    hole = start + bytes(1000) + content[len(start) + 1000 :]
    path.write_bytes({"cut": start, "hole": hole, "empty": b""}[damage])
    with pytest.raises(OrrayError, match=f"{name} is (damaged|empty)"):
        run(tmp_path, f"case,video\na,{name}")
    assert not (tmp_path / "out" / "index.json").exists()


def test_a_stream_without_times_is_refused(tmp_path):
    write_video(tmp_path / "v.h264", range(10))
    with pytest.raises(OrrayError, match=r"v\.h264 has frames without times"):
        run(tmp_path, "case,video\na,v.h264")


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "v.mp4", range(10))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile v.mp4\n")
    with pytest.raises(OrrayError, match=r"list\.mp4 is damaged, or is not a video"):
        run(tmp_path, "case,video\na,list.mp4")


def test_videos_of_intensity_and_depth_make_one_recording_despite_a_dropped_frame(tmp_path, capsys):
    frames = noise(np.uint16, (40, 10, 14))
    frames[0, 0, 0] = 65535
    kept = [number for number in range(40) if number != 7]
    write_grey(tmp_path / "ir.mkv", frames)
    write_grey(tmp_path / "depth.mkv", frames[kept], kept)
    dataset = run(tmp_path, "case,time,intensity,depth,depth_scale\na,5,ir.mkv,depth.mkv,0.5")
    times, intensity = stored(dataset, "intensity")
    np.testing.assert_allclose(times, 5 + np.array(kept) / 10)
    np.testing.assert_array_equal(intensity, frames[kept], strict=True)
    np.testing.assert_array_equal(stored(dataset, "depth")[1], np.rint(frames[kept] % 65535 / 2))
    assert "ir.mkv at 5.70 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("column", "name", "message"),
    [("depth", "8.mp4", "is an 8-bit or colour video"), ("video", "16.mkv", "Give it as depth or intensity")],
)
def test_a_video_that_would_lose_its_measurements_is_refused(tmp_path, column, name, message):
    write_video(tmp_path / "8.mp4", range(2))
    write_grey(tmp_path / "16.mkv", noise(np.uint16, (2, 8, 8)))
    with pytest.raises(OrrayError, match=f"{name} .*{message}"):
        run(tmp_path, f"case,{column}\na,{name}")
