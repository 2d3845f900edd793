"""The settings of `orray ingest`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from orray.config import Config, Engine, Listed, Uri
from orray.data.bodies.people import SUFFIXES
from orray.data.decoding import Decoding
from orray.data.depth import DepthUnit
from orray.data.label_format import LabelFormat
from orray.data.layouts.pattern import STREAMS
from orray.data.skeletons import SKELETONS, UNNAMED
from orray.errors import OrrayError

FOLDERS = ("4d-or", "mm-or", "mvor", "cholec80")
LAYOUTS = ("manifest", *FOLDERS, "jigsaws", "utd-mhad", "utkinect", *SUFFIXES)
BY_CAMERA = ("depth_scale", "offset")
BY_NAME = ("streams", *BY_CAMERA)
# A dataset keeps these for its later ingests.
REMEMBERED = (
    "size",
    "fps",
    "frame_rate",
    "depth_scale",
    "depth_range",
    "offset",
    "skeleton",
    "unit",
    "up",
    "draw",
)
# Settings that only some layouts leave open.
_ONLY_WITH = {
    "pattern": ("manifest",),
    "labels": ("manifest", *FOLDERS, *SUFFIXES),
    "fps": ("manifest", *FOLDERS, "jigsaws", *SUFFIXES),
    "frame_rate": ("manifest", "mvor"),
    "offset": ("manifest", *FOLDERS, *SUFFIXES),
    "skeleton": ("manifest",),
    "unit": ("manifest",),
    "up": ("manifest", "smpl"),
}


def _by_name(value: Any) -> dict[str, Any]:
    """From `north=0.25,south=1`. A value without a name is for all others."""
    if isinstance(value, Mapping | list):
        return dict(value)
    pairs = [
        (name.strip(), own.strip()) for name, _, own in (it.rpartition("=") for it in str(value).split(","))
    ]
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"{value!r} gives two values for one name. Write decimals with a point")
    return dict(pairs)


ByName = BeforeValidator(_by_name)


class IngestConfig(Config):
    source: Uri
    """A manifest, its folder, or one video; with a pattern or a layout, the folder of the files."""
    out: Uri
    """Where the dataset goes. One that is there already is brought up to date."""
    layout: Literal[*LAYOUTS] = "manifest"  # type: ignore[valid-type]
    """How the source is laid out."""
    pattern: str | None = None
    """In place of a manifest, the files' paths with fields, as in {case}/{camera}/{stream}/{frame}.png."""
    streams: Annotated[dict[str, Literal[*STREAMS]], ByName] | None = None  # type: ignore[valid-type]
    """What the pattern's files hold: depth, or by their {stream}, as in ab=intensity,confidence=skip."""
    labels: Uri | None = None
    """A table with the columns case, start, end and label. It replaces the labels of the cases in it."""
    label: LabelFormat = LabelFormat()
    size: int = Field(256, ge=16)
    """Larger images and videos shrink to this short side, in pixels."""
    fps: PositiveFloat | None = None
    """Thins videos and folders to this rate; also the rate of whatever states none (tracks: 30)."""
    frame_rate: PositiveFloat | None = None
    """The rate of numbered image files and of rows without times, if it is not --fps."""
    offset: Annotated[dict[str, float], ByName] | None = None
    """Seconds to add to a camera's times, as in north=1.5,op7/south=-2."""
    depth_scale: Annotated[dict[str, PositiveFloat], ByName] | None = None
    """Millimetres in one unit of the depth files, if not 1: 0.25, or by camera, as in north=0.25."""
    depth_range: Annotated[tuple[float, float], Listed] = DepthUnit().plausible
    """Depth is refused if it is all nearer than the first, or mostly beyond the second, in mm."""
    skeleton: Literal[UNNAMED, *SKELETONS] = UNNAMED  # type: ignore[valid-type]
    """The order of the joints in .npy files."""
    unit: Literal["m", "cm", "mm"] = "m"
    """The unit of the joints in .npy files."""
    up: Literal["unknown", "y", "minus-y", "z"] = "unknown"
    """The axis that points up in .npy and .npz files."""
    draw: Literal["labelled", "all"] = "labelled"
    """The cases from which validation and test cases are drawn. Use all if labels are still to come."""
    replace: Annotated[tuple[str, ...], Listed] | None = None
    """Stored cases to overwrite with what the source now gives, separated by commas."""
    add: bool = False
    """With true, joins a source to a dataset with which it has no case in common."""
    engine: Engine = "ray"

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.size, self.fps, self.depth_scale or {}, self.depth_range)

    def kept(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The `stored` settings that still hold. A value for one camera leaves the others theirs."""
        kept = {name: value for name, value in stored.items() if name not in self.model_fields_set}
        for name in BY_CAMERA:
            if (own := getattr(self, name)) and "" not in own and stored.get(name, {}).keys() - own.keys():
                kept[name] = stored[name] | own
        return kept

    def remembered(self, stored: dict[str, Any], whole: bool) -> dict[str, Any]:
        """For the next ingest: these settings if they give the `whole` dataset, or else those by name."""
        own = self.model_dump(mode="json", include=set(REMEMBERED), exclude_defaults=True)
        named = {name: {key: it for key, it in own.get(name, {}).items() if key} for name in BY_CAMERA}
        return (
            own if whole else stored | {name: stored.get(name, {}) | it for name, it in named.items() if it}
        )

    def check_layout(self) -> None:
        for flag, layouts in _ONLY_WITH.items():
            if self.layout not in layouts and getattr(self, flag) != IngestConfig.model_fields[flag].default:
                fix = "Ingest it, then use `orray relabel`." if flag == "labels" else "Leave it out."
                if flag == "frame_rate" and self.layout in SUFFIXES:
                    fix = "Give the rate of tracks with --fps."
                raise OrrayError(
                    f"--{flag.replace('_', '-')} does not go with the layout {self.layout}. {fix}"
                )
        if self.streams and not self.pattern:
            raise OrrayError("--streams goes with --pattern.")


def parse_flags[C: Config](kind: type[C], settings: dict[str, Any], **given: Any) -> C:
    """For any settings that have ingest's among them."""
    # As pairs, since a mapping would be taken for a section of settings.
    pairs = {name: [*settings[name].items()] for name in BY_NAME if isinstance(settings.get(name), Mapping)}
    return kind.parse(settings | pairs, given)
