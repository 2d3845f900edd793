"""Sequences of image files as recordings."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from orray.data.dataset import Recording, digest
from orray.data.decoding import Decoding
from orray.data.depth import DepthUnit
from orray.data.images import load_frame
from orray.data.shards import Rows, rows_per_chunk
from orray.data.stills import count_frames
from orray.data.takes import IMAGE_STREAMS, Frame
from orray.data.writer import ShardJob
from orray.errors import OrrayError

PROBED_RECORDINGS = 16


def unstacked(frames: list[Frame], rate: float) -> list[Frame]:
    """A camera's only files may each hold a stack of frames, which then follow one another at `rate`."""
    first = frames[0]
    counts = {count_frames(uri): uri for uri in first.paths.values()} if len(frames) == 1 else {1: ""}
    if len(counts) > 1:
        found = " but ".join(f"{uri} has {count}" for count, uri in counts.items())
        raise OrrayError(f"{found} frames. The stacks of a camera must be of one length.")
    if (pages := max(counts)) == 1:
        return frames
    return [first._replace(time=first.time + page / rate, page=page) for page in range(pages)]


def frame_jobs(recordings: Mapping[tuple[str, str], list[Frame]], decoding: Decoding) -> Iterator[ShardJob]:
    """The shards of recordings that are given by case and camera."""
    if not recordings:
        return
    ordered, size = sorted(recordings.items()), decoding.size
    # A few first frames size the chunks, and show a wrong kind of file before any real work starts.
    probes = ordered[:: -(-len(ordered) // PROBED_RECORDINGS)]
    decoded = [load_frame(own[0].paths, own[0].page, size, decoding.depth_unit(*key)) for key, own in probes]
    usual_rows = rows_per_chunk(max(sum(image.nbytes for image in frame.values()) for frame in decoded))
    for (case, camera), frames in ordered:
        present = {name for frame in frames for name in frame.paths}
        streams = tuple(name for name in (*IMAGE_STREAMS, "video") if name in present)
        chunk_rows, unit = (
            decoding.chunk_rows.get((case, camera), usual_rows),
            decoding.depth_unit(case, camera),
        )
        recording = Recording(
            case=case, camera=camera, streams=streams, rows=len(frames), chunk_rows=chunk_rows
        )
        for shard in range(recording.shards):
            part = [frames[row] for row in recording.shard_span(shard)]
            files = [(frame.time, frame.paths, frame.stamp) for frame in part]
            source = digest(files, streams, size, unit.scale, chunk_rows)
            load = partial(_load, part, streams, size, unit, shard == 0)
            yield ShardJob(recording, shard, source, load, [frame.time for frame in part])


def _load(
    frames: list[Frame],
    streams: tuple[str, ...],
    size: int,
    unit: DepthUnit,
    is_first: bool,
    rows: np.ndarray | None = None,
) -> Rows:
    frames = frames if rows is None else [frames[row] for row in rows]
    decoded = [load_frame(frame.paths, frame.page, size, unit) for frame in frames]
    if "intensity" in streams:
        # Stored side by side as 16 bits, the 8-bit frames would be black.
        files = {
            images["intensity"].itemsize: frame.paths["intensity"]
            for frame, images in zip(frames, decoded, strict=True)
        }
        if len(files) > 1:
            raise OrrayError(f"{files[1]} has 8 bits a pixel but {files[2]}, of the same recording, has 16.")
    if "depth" in streams and is_first:
        unit.check([images["depth"] for images in decoded], frames[0].paths["depth"])
    times = np.array([frame.time for frame in frames])
    return Rows(times, {name: [images.get(name) for images in decoded] for name in streams})
