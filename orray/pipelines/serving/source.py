"""What `--data` names: a dataset, or raw files, which are read as the model's training data was."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from orray import storage
from orray.config import Config
from orray.data.dataset import Dataset, Index
from orray.data.groups import by_case, grouped
from orray.data.ingest import draft_manifest
from orray.data.layouts.folders import add_recording
from orray.data.sheets import TABLE_ENDINGS
from orray.data.table import Table
from orray.data.takes import VIDEO_ENDINGS, Manifest
from orray.data.writer import Draft, ShardJob, by_recording
from orray.errors import OrrayError
from orray.pipelines.ingest import draft_source
from orray.pipelines.ingest_config import REMEMBERED, IngestConfig
from orray.pipelines.progress import say
from orray.pipelines.serving.cases import Case

RAY_CASES = 32
AutoEngine = Annotated[
    Literal["auto", "ray", "local"],
    Field(description=f"Run on Ray, or in this one process. With auto, on Ray from {RAY_CASES} cases on."),
]
_FLAGS: dict[str, Any] = {
    name: (Annotated[field.rebuild_annotation() | None, Field(description=field.description)], None)
    for name, field in IngestConfig.model_fields.items()
    if name in ("layout", "pattern", "streams", *REMEMBERED) and name != "draw"
}
# Ingest's own flags. One that is not given is as it was for the training data.
RawConfig: Any = create_model("RawConfig", __base__=Config, **_FLAGS)


@dataclass(frozen=True)
class Source:
    """Of raw files, `dataset` is the one that ingest would make. Every node must be able to read `inputs`."""

    dataset: Dataset
    cases: list[Case]
    inputs: Sequence[str]

    @classmethod
    def open(cls, uri: str, flags: dict[str, Any], trained: dict[str, Any], streams: Sequence[str]) -> Source:
        """`trained` are the ingest settings of a model that takes these `streams`."""
        if any(storage.exists(storage.join(uri, name)) for name in ("index.json", "shards")):
            if flags:
                flag = next(iter(flags)).replace("_", "-")
                raise OrrayError(f"--{flag} is for raw files, and {uri} is a dataset. Leave it out.")
            return cls.of(Dataset.open(uri), inputs=[Dataset.index_uri(uri)])
        draft = _draft(uri, flags, trained, streams)
        recordings = [own[0].recording for own in by_recording(draft.jobs)]
        index = Index(fingerprint=draft.source, cases=draft.cases, recordings=recordings)
        return cls.of(Dataset(uri, index), draft.jobs, draft.inputs)

    @classmethod
    def of(cls, dataset: Dataset, jobs: Sequence[ShardJob] = (), inputs: Sequence[str] = ()) -> Source:
        own = grouped(jobs, lambda job: job.recording.case)
        cases = [
            Case(
                name, Dataset(dataset.uri, Index(fingerprint="", cases={}, recordings=recordings)), own[name]
            )
            for name, recordings in sorted(by_case(dataset.index.recordings).items())
        ]
        return cls(dataset, cases, inputs)


def engine_for(asked: str, cases: Sequence[Case]) -> str:
    """Fewer cases are mostly done before Ray has started."""
    return asked if asked != "auto" else "ray" if len(cases) >= RAY_CASES else "local"


def _draft(uri: str, flags: dict[str, Any], trained: dict[str, Any], streams: Sequence[str]) -> Draft:
    if not storage.exists(uri):
        raise OrrayError(
            f"{uri} does not exist. Give --data a dataset, a manifest, a folder or one recording."
        )
    asked = IngestConfig.model_validate(flags | {"source": uri, "out": "/"})
    asked.check_layout()
    if kept := {name: value for name, value in asked.kept(trained).items() if value}:
        say(f"As for the training data: {', '.join(f'{name} {value}' for name, value in kept.items())}.")
    config = IngestConfig.model_validate(dict(asked) | kept)
    if not (stream := _lone_stream(config, streams)):
        return draft_source(config, asked, Dataset.empty(uri))[0]
    add_recording(manifest := Manifest(uri), stream)
    manifest.shift(asked.offset or {})
    return draft_manifest(manifest, (), config.decoding, config.frame_rate, config.label)


def _lone_stream(config: IngestConfig, streams: Sequence[str]) -> str | None:
    """What the source holds, if it is one recording."""
    name = config.source.lower()
    if config.layout != "manifest" or config.pattern:
        return None
    if name.endswith(VIDEO_ENDINGS):
        return next((stream for stream in streams if stream in ("intensity", "depth")), "video")
    if (
        name.endswith(TABLE_ENDINGS)
        and "case" not in Table.read(config.source, "case", required=False).columns
    ):
        return "sensors" if "sensors" in streams else None
    return None
