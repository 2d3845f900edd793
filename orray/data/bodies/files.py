"""The tracks in a file of any kind, which is told from its content."""

import io
import zlib
from collections.abc import Callable
from typing import Any
from zipfile import BadZipFile

import numpy as np

from orray import storage
from orray.data.bodies import meshes
from orray.data.bodies.pickles import load_pickle
from orray.data.bodies.plain import Conventions, read_plain
from orray.data.bodies.track import Track, seen_rows
from orray.errors import OrrayError

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, EOFError, BadZipFile, zlib.error)
# The tools that write a dict of dicts, each by the first of these keys that the inner ones have.
_PICKLED = {
    "tid": ("PHALP output", meshes.read_phalp),
    "trans": ("WHAM output", meshes.read_wham),
    "trans_world": ("WHAM output", meshes.read_wham),
    "pose": ("VIBE output", meshes.read_vibe),
}


def read_tracks(uri: str, rate: Callable[[], float], conventions: Conventions) -> dict[str, Track]:
    """By id, or under "" where the file has none. `rate` is asked only if the file states no frame rate."""
    content = storage.read(uri)
    kind = "tracks"
    try:
        if content.startswith(b"\x93NUMPY"):
            kind = "joint positions"
            tracks = read_plain(_load_numpy(content), rate(), conventions)
        elif content.startswith(b"PK"):
            kind = "SMPL parameters"
            saved = _load_numpy(content)
            tracks = meshes.read_smpl(saved, meshes.stated_rate(saved) or rate(), conventions.up)
        elif saved := load_pickle(uri, content):
            kind, read = _writer(saved)
            tracks = read(saved, rate())
        else:
            tracks = {}
        tracks = {person: seen_rows(track) for person, track in tracks.items()}
    except _MALFORMED as error:
        raise OrrayError(f"Cannot read {uri} as {kind}: {_reason(error)}.") from None
    if not (tracks := {person: track for person, track in tracks.items() if len(track.times)}):
        raise OrrayError(f"{uri} has no frame in which a person is seen. Leave it out.")
    return tracks


def _load_numpy(content: bytes) -> Any:
    return np.load(io.BytesIO(content), allow_pickle=False)


def _writer(saved: Any) -> tuple[str, Callable[[Any, float], dict[str, Track]]]:
    first = next(iter(saved.values())) if isinstance(saved, dict) else None
    for key, writer in _PICKLED.items():
        if isinstance(first, dict) and key in first:
            return writer
    raise ValueError("it is not the output of PHALP, 4D-Humans, VIBE or WHAM. Save plain joints as .npy")


def _reason(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error}"
    if "allow_pickle" in str(error):  # NumPy's advice would be to run the file's code.
        return "it holds Python objects, and loading them could run code. Save arrays of numbers"
    return str(error).rstrip(".")
