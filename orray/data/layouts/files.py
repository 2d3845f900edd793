"""The files under a source, and a camera's files as frames."""

import os
import posixpath
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orray import storage
from orray.data.pairing import half_period, paired, partners, thinned
from orray.data.takes import Frame, Manifest
from orray.errors import OrrayError

_LITTER = re.compile(r"(^|/)(\.|__MACOSX/|~\$|Thumbs\.db$|desktop\.ini$)")


class File(NamedTuple):
    uri: str
    stamp: str


def natural(text: str) -> list[str | int]:
    """A sort key by which frame2 comes before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", text))]


def files_under(source: str) -> dict[str, File]:
    """By path from `source`, without what operating systems leave behind."""
    listing, files, pending = cache(storage.listing), {}, storage.walk(source)
    if pending == [source] and not os.path.isdir(source):
        raise OrrayError(f"{source} is a file. With a pattern or this layout, name the folder.")
    while pending:
        folder, name = posixpath.split(uri := pending.pop())
        if _LITTER.search(path := uri.removeprefix(f"{source}/")) or not name:
            continue
        if not os.path.isdir(uri):
            files[path] = File(uri, listing(folder).get(name, ""))
        elif not Path(folder).resolve().is_relative_to(Path(uri).resolve()):  # A link, but no loop.
            pending += [storage.join(uri, inside) for inside in listing(uri)]
    return dict(sorted(files.items()))


def add_frames(
    manifest: Manifest,
    camera: tuple[str, str],
    streams: dict[str, dict[float, File]],
    exact: bool = True,
    fps: float | None = None,
    labels: dict[str, str] | None = None,
) -> None:
    """From each stream's files by time, and `labels` by URI. Times that are not `exact` pair by nearness."""
    files = {name: [own[time] for time in sorted(own)] for name, own in streams.items() if own}
    times = {name: np.array(sorted(streams[name])) for name in sorted(files, reverse=True)}
    masks = times.pop("mask", None)
    if not times:
        raise OrrayError(f"{files['mask'][0].uri} is a mask, but its camera has no images.")
    reach = 0 if exact else half_period(times)
    places = paired(times, reach, lambda name, place: files[name][place].uri, manifest.notes)
    lead = next(iter(times))
    instants = times[lead][places[lead]]
    kept = thinned(instants, fps)
    if masks is not None:
        places["mask"] = partners(instants, masks, reach)
        kept = np.union1d(kept, np.flatnonzero(places["mask"] >= 0))  # Masks are too dear to thin.
        if len(lone := np.setdiff1d(np.arange(len(masks)), places["mask"])):
            example = files["mask"][lone[0]].uri
            manifest.notes.append(f"Leaving out {len(lone):,} mask(s) with no frame, such as {example}.")
    for row in kept:
        own = {name: files[name][found[row]] for name, found in places.items() if found[row] >= 0}
        paths, stamp = (
            {name: file.uri for name, file in own.items()},
            " ".join(it.stamp for it in own.values()),
        )
        manifest.frames[camera].append(
            Frame(float(instants[row]), 0, (labels or {}).get(paths[lead], ""), paths, stamp)
        )
