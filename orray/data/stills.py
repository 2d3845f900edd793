"""Opens image files and .npy arrays: one frame each, or a stack of them."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

from orray import storage
from orray.errors import OrrayError

MAX_PIXELS = 64_000_000
DEEP_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
# Pillow would hand others, such as PostScript, to outside programs.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP", "GIF", "JPEG2000")
STACK_ENDINGS = (".npy", ".tif", ".tiff")


def check_pixels(uri: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise OrrayError(f"{uri} is {width}x{height}; the limit is {MAX_PIXELS:,} pixels.")


def count_frames(uri: str) -> int:
    if not uri.lower().endswith(STACK_ENDINGS):
        return 1
    with storage.reading(uri) as file, blamed(uri):
        return _header(uri, file)[0][0] if _is_array(uri) else getattr(_open(uri, file), "n_frames", 1)


@contextmanager
def opened(uri: str, page: int | None) -> Iterator[Image.Image]:
    """A file's only frame, or a `page` of a stack. It is not yet decoded, unless it is an array."""
    if page is None and not _is_array(uri):
        content = storage.read(uri)  # One request, however the decoder reads.
        with blamed(uri):
            image = _open(uri, io.BytesIO(content))
            if image.format == "PNG":
                _check_chunks(memoryview(content))
            if image.format != "MPO":  # A photograph with its previews.
                _check_single(uri, getattr(image, "n_frames", 1))
        yield image
        return
    with storage.reading(uri) as file:
        with blamed(uri):
            image = _array(uri, file, page) if _is_array(uri) else _open(uri, file, page)
        yield image


@contextmanager
def blamed(uri: str) -> Iterator[None]:
    try:
        yield
    except OrrayError:
        raise
    except UnidentifiedImageError:
        raise OrrayError(f"{uri} is not an image in a known format.") from None
    except Image.DecompressionBombError:
        raise OrrayError(f"{uri} is too large; the limit is {MAX_PIXELS:,} pixels.") from None
    except Exception as error:  # Decoders raise whatever damage leads them to.
        raise OrrayError(f"{uri} cannot be decoded: {error}. Replace it, or take it out.") from None


def _is_array(uri: str) -> bool:
    return uri.lower().endswith(".npy")


def _check_chunks(png: memoryview) -> None:
    """Pillow decodes without the checksums, and a flipped bit may give other pixels."""
    start, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        if zlib.crc32(png[start + 4 : end]).to_bytes(4) != png[end : end + 4]:
            raise ValueError("it is cut short, or fails its checksum")
        start = end + 4


def _check_single(uri: str, frames: int) -> None:
    if frames > 1:
        raise OrrayError(f"{uri} holds {frames} frames. A stack, in TIFF or .npy, needs a camera to itself.")


def _open(uri: str, file: IO[bytes], page: int | None = None) -> Image.Image:
    image = Image.open(file, formats=FORMATS)
    if page:
        image.seek(page)
    check_pixels(uri, *image.size)
    if image.mode not in DEEP_MODES and any(";16" in str(tile.args) for tile in image.tile):
        raise OrrayError(f"{uri} has several 16-bit channels. Save it with one.")
    return image


def _header(uri: str, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape as (frames, height, width, channels), whether it is in Fortran's order, and the type."""
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    stored, fortran, dtype = read(file)
    shape = stored if len(stored) > 2 and stored[-1] in (1, 3, 4) else (*stored, 1)
    shape = (1, *shape) if len(shape) == 3 else shape
    if len(shape) != 4 or not all(shape) or dtype.kind not in "buif" or (shape[3] > 1 and dtype != np.uint8):
        raise OrrayError(
            f"{uri} holds {dtype} in the shape {stored}. Save numbers as [frames x] height x width, "
            "or 8-bit colour with the channels last."
        )
    check_pixels(uri, shape[2], shape[1])
    if fortran and shape[0] > 1:
        raise OrrayError(f"{uri} is a stack in Fortran's order. Save it through numpy.ascontiguousarray.")
    return shape, fortran, dtype


def _array(uri: str, file: IO[bytes], page: int | None) -> Image.Image:
    (frames, *shape), fortran, dtype = _header(uri, file)
    if page is None:
        _check_single(uri, frames)
    length = math.prod(shape) * dtype.itemsize
    file.seek((page or 0) * length, io.SEEK_CUR)
    if len(content := file.read(length)) < length:
        raise EOFError("it is cut short")
    values = np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")
    if dtype not in (np.bool_, np.uint8, np.uint16):
        values = values.astype(np.float32)  # Exact for all that 16 bits can hold.
    return Image.fromarray(values if shape[2] > 1 else values[..., 0])
