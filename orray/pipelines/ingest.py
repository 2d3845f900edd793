"""`orray ingest`: decode images, videos, sensor tables and tracked people into a dataset, once."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from orray import storage
from orray.data.bodies.kinect import draft_utd_mhad, draft_utkinect
from orray.data.bodies.people import SUFFIXES, People, folder_manifest
from orray.data.bodies.plain import Conventions
from orray.data.bodies.track import Up
from orray.data.corrections import read_corrections
from orray.data.dataset import Dataset, digest
from orray.data.ingest import draft_manifest
from orray.data.jigsaws import draft_jigsaws
from orray.data.layouts.cholec80 import add_cholec80
from orray.data.layouts.folders import MVOR, add_matches, add_recording
from orray.data.layouts.rooms import add_4d_or, add_mm_or
from orray.data.manifest import find_manifest, read_manifest
from orray.data.revision import Revision
from orray.data.spellings import Spellings
from orray.data.takes import VIDEO_ENDINGS, Manifest
from orray.data.withdrawal import Withdrawn
from orray.data.writer import Draft, check_unused
from orray.engine import lease
from orray.engine.allocator import keep_freed_memory
from orray.errors import OrrayError, some, suggestion
from orray.pipelines.ingest_config import IngestConfig, parse_flags
from orray.pipelines.placement import check_lasting, mapper
from orray.pipelines.progress import say

_UP: dict[str, Up] = {"unknown": "", "y": "y", "minus-y": "-y", "z": "z"}  # -y would be taken for a flag.


def ingest(source: storage.Location, out: storage.Location, **settings: Any) -> Dataset:
    """Make a dataset, or bring one up to date. Repeating the call finishes an interrupted one."""
    config = parse_flags(IngestConfig, settings, source=source, out=out)
    config.check_layout()
    check_lasting(config.out)
    if not storage.exists(config.source):
        raise OrrayError(f"{config.source} does not exist.")
    before = _stored(config.out)
    ledger = before.index.ledger
    if kept := config.kept(ledger.settings):
        say(f"Keeping the dataset's own {', '.join(name.replace('_', '-') for name in kept)}.")
    asked, config = config, IngestConfig.model_validate(dict(config) | kept)

    draft, spellings = draft_source(config, asked, before)
    origin = digest(config.source)
    related = origin in ledger.origins or draft.cases.keys() & before.index.cases.keys()
    if before.simulated or (before.index.cases and not related and not config.add):
        fix = "" if before.simulated else " To add these cases to it, give --add true."
        raise OrrayError(f"{config.out} holds a dataset made from other files. Choose another --out.{fix}")
    table = (
        read_corrections(config.labels, before, draft.extents, spellings, config.label)
        if config.labels
        else []
    )
    revision = Revision(before, draft, table, config.replace or (), config.draw == "all")
    whole = {each.key for each in before.index.recordings} <= {job.recording.key for job in draft.jobs}
    placed = mapper(config.engine, config.out, draft.inputs) if revision.decodes else nullcontext(map)
    keep_freed_memory()
    with revising(before), placed as map_jobs:
        origins = sorted({*ledger.origins, origin})
        dataset = revision.write(
            map_jobs, origins=origins, settings=config.remembered(ledger.settings, whole)
        )
    for note in (*revision.notes, str(dataset)):
        say(note)
    return dataset


@contextmanager
def revising(before: Dataset) -> Iterator[None]:
    """Keep other commands from changing a dataset: the later index would undo the earlier."""
    with lease.holding(before.uri):
        if _stored(before.uri) != before:
            raise OrrayError(f"Another command has just changed {before.uri}. Repeat this one.")
        yield


def _stored(out: str) -> Dataset:
    if storage.exists(Dataset.index_uri(out)):
        return Dataset.open(out)
    check_unused(out)
    return Dataset.empty(out)


def draft_source(config: IngestConfig, asked: IngestConfig, before: Dataset) -> tuple[Draft, Spellings]:
    """`asked` lacks the settings that the dataset remembers, which may name cameras of another source."""
    chunk_rows = {
        (it.case, it.camera): it.chunk_rows for it in before.index.recordings if it.kind == "images"
    }
    decoding = replace(config.decoding, chunk_rows=chunk_rows)
    manifest, rate = Manifest(config.source, Withdrawn(before.index.ledger)), config.frame_rate or config.fps
    match config.layout:
        case "jigsaws":
            draft = _admitted(draft_jigsaws(config.source, decoding, say), manifest)
        case "utd-mhad":
            draft = _admitted(draft_utd_mhad(config.source), manifest)
        case "utkinect":
            draft = _admitted(draft_utkinect(config.source), manifest)
        case _:
            manifest = _filled(manifest, config, rate)
            names = manifest.camera_names() | {""}
            for name in sorted({*(asked.offset or ()), *(asked.depth_scale or ())} - names):
                if name.rpartition("/")[0] not in manifest.skipped:
                    raise OrrayError(f"{config.source} has no camera {name!r}.{suggestion(name, names)}")
            manifest.shift(config.offset or {})
            people = People(
                manifest,
                config.fps,
                config.frame_rate,
                Conventions(config.skeleton, config.unit, _UP[config.up]),
            )
            draft = draft_manifest(manifest, people, decoding, config.frame_rate, config.label)
            manifest.notes += people.notes.values()
    for note in manifest.notes:
        say(note)
    if manifest.skipped:
        say(f"Leaving out what was withdrawn: {some(manifest.skipped)}.")
    return draft, manifest.spellings


def _filled(manifest: Manifest, config: IngestConfig, rate: float | None) -> Manifest:
    match config.layout:
        case "4d-or":
            add_4d_or(manifest, config.fps)
        case "mm-or":
            add_mm_or(manifest, config.fps)
        case "cholec80":
            add_cholec80(manifest)
        case "mvor":
            add_matches(
                manifest, MVOR, {"color": "intensity", "depth": "depth", "": "skip"}, rate, config.fps
            )
        case layout if layout in SUFFIXES:
            return folder_manifest(config.source, layout, manifest.withdrawn)
        case _ if config.pattern:
            add_matches(manifest, config.pattern, config.streams or {}, rate, config.fps)
        case _ if config.source.lower().endswith(VIDEO_ENDINGS):
            add_recording(manifest, "video")
        case _:
            return read_manifest(find_manifest(config.source), rate, manifest.withdrawn)
    return manifest


def _admitted(draft: Draft, manifest: Manifest) -> Draft:
    """Without the withdrawn cases."""
    cases = {name: case for name, case in draft.cases.items() if manifest.admit(name)}
    labels = [label for label in draft.labels if label.case in cases]
    return replace(
        draft, cases=cases, labels=labels, jobs=[it for it in draft.jobs if it.recording.case in cases]
    )
