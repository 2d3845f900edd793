"""`orray ingest`: decode images, videos, sensor tables and tracked people into a dataset, once."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.bodies.kinect import draft_utd_mhad, draft_utkinect
from orray.data.bodies.people import SUFFIXES, People, folder_manifest
from orray.data.bodies.plain import Conventions
from orray.data.bodies.track import Up
from orray.data.dataset import Dataset
from orray.data.ingest import draft_manifest
from orray.data.jigsaws import draft_jigsaws
from orray.data.manifest import find_manifest, read_manifest
from orray.data.skeletons import SKELETONS, UNNAMED
from orray.data.writer import Draft, is_written, write_dataset
from orray.errors import OrrayError
from orray.pipelines.placement import check_lasting, mapper
from orray.pipelines.progress import say

# Settings that only some layouts leave open.
_ONLY_WITH = {
    "labels": ("manifest", *SUFFIXES),
    "fps": ("manifest", "jigsaws", *SUFFIXES),
    "skeleton": ("manifest",),
    "unit": ("manifest",),
    "up": ("manifest", "smpl"),
}
_UP: dict[str, Up] = {"unknown": "", "y": "y", "minus-y": "-y", "z": "z"}  # -y would be taken for a flag.


class IngestConfig(Config):
    source: Uri
    """The manifest or the folder that holds manifest.csv; with another layout, its folder or file."""
    out: Uri
    """Where the dataset goes."""
    layout: Literal["manifest", "jigsaws", "utd-mhad", "utkinect", "phalp", "vibe", "wham", "smpl"] = (
        "manifest"
    )
    """How the source is laid out."""
    labels: Uri | None = None
    """A table of labels with the columns case, start, end and label, and person for tracked people."""
    size: int = Field(256, ge=16)
    """Larger images and videos shrink to this short side, in pixels."""
    fps: PositiveFloat | None = None
    """Thins videos to this rate; also the rate of tables and tracks that state none (tracks: 30)."""
    depth_scale: PositiveFloat = 1
    """Millimetres in one unit of the depth files."""
    skeleton: Literal[UNNAMED, *SKELETONS] = UNNAMED  # type: ignore[valid-type]
    """The order of the joints in .npy files."""
    unit: Literal["m", "cm", "mm"] = "m"
    """The unit of the joints in .npy files."""
    up: Literal["unknown", "y", "minus-y", "z"] = "unknown"
    """The axis that points up in .npy and .npz files."""
    engine: Engine = "ray"


def ingest(source: storage.Location, out: storage.Location, **settings: Any) -> Dataset:
    """Make a dataset from a manifest or a known layout. Repeating the call finishes an interrupted one."""
    config = IngestConfig.parse(settings, {"source": source, "out": out})
    draft = _draft(config)
    return store(draft, config.out, config.engine, draft.inputs)


def _draft(config: IngestConfig) -> Draft:
    for flag, layouts in _ONLY_WITH.items():
        if config.layout not in layouts and getattr(config, flag) != IngestConfig.model_fields[flag].default:
            raise OrrayError(
                f"--{flag} goes with a manifest. The layout {config.layout} settles that itself."
            )
    match config.layout:
        case "jigsaws":
            return draft_jigsaws(config.source, config.size, config.fps, say)
        case "utd-mhad":
            return draft_utd_mhad(config.source)
        case "utkinect":
            return draft_utkinect(config.source)
        case "manifest":
            manifest = read_manifest(find_manifest(config.source), config.fps)
        case _:
            manifest = folder_manifest(config.source, config.layout)
    if manifest.ignored:
        say(f"Ignoring the column(s) {', '.join(map(repr, manifest.ignored))}.")
    people = People(manifest, config.fps, Conventions(config.skeleton, config.unit, _UP[config.up]))
    draft = draft_manifest(manifest, people, config.size, config.depth_scale, config.fps, config.labels)
    for note in people.notes.values():
        say(note)
    return draft


def store(draft: Draft, out: str, engine: str, inputs: Sequence[str] = ()) -> Dataset:
    check_lasting(out)
    if is_written(draft, out):
        dataset = Dataset.open(out)
    else:
        with mapper(engine, out, inputs) as map_jobs:
            dataset = write_dataset(draft, out, map_jobs)
    say(str(dataset))
    return dataset
