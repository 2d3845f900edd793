"""`orray ingest`: decode images, videos and sensor tables into a dataset, once."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from orray import storage
from orray.config import Config, Engine, Uri
from orray.data.bodies.kinect import draft_utd_mhad, draft_utkinect
from orray.data.dataset import Dataset
from orray.data.ingest import draft_manifest
from orray.data.jigsaws import draft_jigsaws
from orray.data.manifest import find_manifest, read_manifest
from orray.data.writer import Draft, is_written, write_dataset
from orray.errors import OrrayError
from orray.pipelines.placement import check_lasting, mapper
from orray.pipelines.progress import say


class IngestConfig(Config):
    source: Uri
    """The manifest or the folder that holds manifest.csv; with another layout, its folder."""
    out: Uri
    """Where the dataset goes."""
    layout: Literal["manifest", "jigsaws", "utd-mhad", "utkinect"] = "manifest"
    """How the source is laid out."""
    labels: Uri | None = None
    """A table of labels for a manifest's cases: case, start, end, label."""
    size: int = Field(256, ge=16)
    """Larger images and videos shrink to this short side, in pixels."""
    fps: PositiveFloat | None = None
    """Thins videos to this rate; also the rate of a table that has no time column."""
    depth_scale: PositiveFloat = 1
    """Millimetres in one unit of the depth files."""
    engine: Engine = "ray"


def ingest(source: storage.Location, out: storage.Location, **settings: Any) -> Dataset:
    """Make a dataset from a manifest or a known layout. Repeating the call finishes an interrupted one."""
    config = IngestConfig.parse(settings, {"source": source, "out": out})
    draft = _draft(config)
    return store(draft, config.out, config.engine, draft.inputs)


def _draft(config: IngestConfig) -> Draft:
    if config.layout == "jigsaws":
        if config.labels:
            raise OrrayError("--labels goes with a manifest. JIGSAWS has its labels in transcriptions/.")
        return draft_jigsaws(config.source, config.size, config.fps, say)
    if config.layout == "utd-mhad":
        return draft_utd_mhad(config.source)
    if config.layout == "utkinect":
        return draft_utkinect(config.source)
    manifest = read_manifest(find_manifest(config.source), config.fps)
    if manifest.ignored:
        say(f"Ignoring the column(s) {', '.join(map(repr, manifest.ignored))}.")
    return draft_manifest(manifest, config.size, config.depth_scale, config.fps, config.labels)


def store(draft: Draft, out: str, engine: str, inputs: Sequence[str] = ()) -> Dataset:
    check_lasting(out)
    if is_written(draft, out):
        dataset = Dataset.open(out)
    else:
        with mapper(engine, out, inputs) as map_jobs:
            dataset = write_dataset(draft, out, map_jobs)
    say(str(dataset))
    return dataset
