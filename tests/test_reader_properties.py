"""Seeded random files and rows: readers and shards give back what was saved, or name the file."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from orray.data.decoding import Decoding
from orray.data.depth import DepthUnit
from orray.data.images import load_frame
from orray.data.shards import Rows, read_shard, write_shard
from orray.data.takes import Take
from orray.data.video import video_jobs
from orray.errors import OrrayError
from tests.test_ingest_video import write_grey

SEEDS = range(4)


def random_file(random, folder, endings=(".png", ".tiff", ".npy")):
    ending = random.choice(endings)
    kinds = {".png": ["u1", "<u2"], ".tiff": ["u1", "<u2", ">u2", "<i4", "<f4"]}
    dtype = np.dtype(random.choice(kinds.get(ending, ["u1", "<u2", ">u2", "<i4", "<i8", "<f4", ">f8"])))
    values = random.integers(20, 256 if dtype == "u1" else 65535, random.integers(5, 40, 2)).astype(dtype)
    path = folder / f"frame{ending}"
    if ending == ".npy":
        np.save(path, values.copy(random.choice(["C", "F"])))
    else:
        packing = random.choice(["raw", "tiff_lzw", "tiff_adobe_deflate"]) if dtype != ">u2" else "raw"
        Image.fromarray(values).save(path, compression=str(packing))
    return path, values


def read(path, stream, size=4096):
    return load_frame({stream: str(path)}, None, size, DepthUnit())[stream]


@pytest.mark.parametrize("seed", SEEDS)
def test_images_come_back_bit_for_bit_and_shrink_to_their_own_values(tmp_path, seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        path, values = random_file(random, tmp_path)
        for stream in ("intensity", "mask", "depth")[: 2 + (values.itemsize > 1)]:
            np.testing.assert_array_equal(read(path, stream), values)
        small = read(path, "mask", size := random.integers(1, 5))
        assert min(small.shape) == size
        assert np.isin(small, values).all()


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow remarks on damaged TIFF tags.
@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_image_is_named_and_a_png_never_gives_wrong_pixels(tmp_path, seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        path, values = random_file(random, tmp_path)
        content, cut = bytearray(path.read_bytes()), random.random() < 0.5
        place = random.integers(len(content))
        content[place] ^= 1 << random.integers(8)
        path.write_bytes(content[:place] if cut else content)
        try:
            found = read(path, "intensity")
        except OrrayError as error:
            assert str(path) in str(error)
        else:
            if cut or path.suffix == ".png":  # The others have no checksum.
                np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize("size", [(1333, 1001), (640, 480), (2048, 1536)])
@pytest.mark.parametrize("stream", ["intensity", "video"])
def test_a_jpeg_shrinks_to_the_mean_of_its_pixels(tmp_path, size, stream):
    coarse = np.random.default_rng(0).integers(40, 216, (6, 8, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR).save(path := tmp_path / "a.jpg")
    found = read(path, stream, 96)
    expected = Image.open(path).convert("L" if stream == "intensity" else "RGB")
    assert np.abs(found - np.asarray(expected.resize((128, 96), Image.Resampling.BOX), int)).mean() < 2


@pytest.mark.parametrize("side", [9000, 2**30])
@pytest.mark.parametrize("ending", [".png", ".npy"])
def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path, side, ending):
    with (path := tmp_path / f"huge{ending}").open("wb") as file:
        if ending == ".npy":
            header = {"descr": "<u2", "fortran_order": False, "shape": (side, side)}
            np.lib.format.write_array_header_1_0(file, header)
        else:
            head = b"IHDR" + struct.pack(">2I5B", side, side, 16, 0, 0, 0, 0)
            file.write(
                b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + head + struct.pack(">2I", zlib.crc32(head), 0) + b"IDAT"
            )
    with pytest.raises(OrrayError, match=r"huge.*the limit is 64,000,000 pixels"):
        read(path, "depth")


def decoded(path):
    jobs = video_jobs([Take(0, "intensity", "a", "", 0, str(path), "")], Decoding(4096), [])[0]
    shards = [job.load() for job in jobs]
    return np.concatenate([it.time for it in shards]), [f for it in shards for f in it.streams["intensity"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_lossless_video_comes_back_bit_for_bit_or_is_named(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("orray.data.video.rows_per_chunk", lambda _: 1)
    random = np.random.default_rng(seed)
    codec, pixels, bits, ending = [
        ("ffv1", "gray16le", 16, "mkv"),
        ("ffv1", "gray12le", 12, "mkv"),
        ("ffv1", "gray", 8, "mkv"),
        ("png", "gray16be", 16, "mov"),
    ][seed % 4]
    stamps = np.cumsum([0, *random.choice([1, 1, 1, 4], random.integers(40, 80))])
    frames = random.integers(0, 2**bits, (len(stamps), *random.integers(9, 24, 2)), f"u{-(-bits // 8)}")
    write_grey(path := tmp_path / f"v.{ending}", frames, stamps.tolist(), codec, pixels)
    times, found = decoded(path)
    np.testing.assert_allclose(times, stamps / 10, atol=1e-3)
    np.testing.assert_array_equal(found, frames, strict=True)
    whole = path.read_bytes()
    for _ in range(8):
        content = bytearray(whole)
        content[random.integers(len(content) // 4, len(content) * 3 // 4)] ^= 1 << random.integers(8)
        path.write_bytes(content)
        try:
            found = decoded(path)[1]
        except OrrayError as error:
            assert str(path) in str(error)
        else:
            np.testing.assert_array_equal(found, frames)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_rows_survive_a_shard(tmp_path, seed):
    random = np.random.default_rng(seed)
    for _ in range(15):
        rows, chunk = random.integers(1, 40), int(random.integers(1, 9))
        shapes = random.integers(1, 12, (rows, 2))
        streams = {
            "depth": [random.integers(0, 65536, shape[::-1], np.uint16).T for shape in shapes],
            "video": [random.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes],
            "mask": [random.integers(0, 9, it, np.uint8) if random.random() < 0.3 else None for it in shapes],
            "joints": random.normal(size=(rows, *random.integers(1, 4, random.integers(1, 4)))).astype("f4"),
        }
        write_shard(uri := str(tmp_path / "shard"), Rows(times := random.random(rows), streams), chunk, "")
        chunks = np.unique(random.integers(0, -(-rows // chunk), 3)).tolist()
        wanted = [row for row in range(rows) if row // chunk in chunks]
        found = read_shard(uri, list(streams), chunks)
        np.testing.assert_array_equal(found.time, times[wanted])
        for name, stream in streams.items():
            for value, row in zip(found.streams[name], wanted, strict=True):
                np.testing.assert_array_equal(value, stream[row], strict=True)
