"""Settings of a pretraining run, and how a recipe's settings follow the choice of method."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, SerializeAsAny, field_validator
from pydantic.fields import FieldInfo

from orray.config import flatten
from orray.data.plan import Sampling
from orray.engine.job import LoopConfig
from orray.errors import OrrayError, suggestion
from orray.methods.base import Setting
from orray.methods.catalogue import DEFAULT, METHODS
from orray.methods.pretext import Pretext, PretextConfig
from orray.models.encoders import check_encoder
from orray.pipelines import placement
from orray.pipelines.probe import POOL
from orray.pipelines.training import RunConfig


class PretrainConfig(LoopConfig, RunConfig):
    method: SerializeAsAny[PretextConfig] = DEFAULT
    probe: int = Field(0, ge=0, le=POOL)
    """Score the encoder at each checkpoint, by a classifier with this many labels a class."""

    @field_validator("method", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        return METHODS[given["name"]].model_validate(given)

    @classmethod
    def parse(cls, *layers: Mapping[str, Any]) -> Self:
        """A layer's section `methods.NAME` applies, over the rest of that layer, if NAME is the method."""
        flat = [flatten(layer) for layer in layers]
        named = [layer.get("method.name", layer.get("method")) for layer in flat]
        name = _known(next((each for each in reversed(named) if each is not None), DEFAULT.name))
        chosen: list[dict[str, Any]] = []
        for layer, meant in zip(flat, named, strict=True):
            common: dict[str, Any] = {}
            own: dict[str, Any] = {}
            for key, value in layer.items():
                section, _, rest = key.partition(".")
                owner, _, setting = rest.partition(".")
                if section == "methods":
                    if not setting:
                        raise OrrayError(f"{key} must hold settings, as in 'methods.swav.steps: 100'.")
                    own |= {setting: value} if _known(owner) == name else {}
                elif section != "method" or meant in (None, name):  # Not those of a method since replaced.
                    common[key] = value
            chosen += [common, own]
        for key in (key for layer in chosen for key in layer if key.startswith("method.")):
            if name not in (owners := _owners(key.removeprefix("method."))) and owners:
                raise OrrayError(f"{key} is a setting of --method {' or '.join(owners)}, not of {name}.")
        return super().parse(*chosen, {"method.name": name})

    @classmethod
    def dotted_fields(cls) -> dict[str, FieldInfo]:
        """With every method's settings, each under its first description."""
        fields = super().dotted_fields()
        fields["method.name"] = FieldInfo(description=f"The objective: {', '.join(METHODS)}.")
        for method in METHODS.values():
            for key, field in method.model_fields.items():
                if field.description and f"method.{key}" not in fields:
                    purpose = f"{field.description} For {', '.join(_owners(key))}."
                    fields[f"method.{key}"] = FieldInfo(annotation=field.annotation, description=purpose)
        return fields

    @property
    def channels(self) -> int:
        return self.method.channels

    @property
    def whole_samples(self) -> Sampling:
        """What the encoder takes, whatever else the method reads while it trains."""
        return Sampling(self.method.streams, self.views.frames, self.views.stride)

    def check(self) -> None:
        self.check_batch(self.batch_size)
        placement.check_lasting(self.out)
        if self.method.takes not in (None, kind := "clips" if self.views.frames > 1 else "frames"):
            recipe = "frames-small" if kind == "clips" else "video-small"
            raise OrrayError(
                f"--method {self.method.name} learns from {self.method.takes}, not {kind}. "
                f"Use --recipe {recipe}."
            )
        check_encoder(self.encoder.name, self.views.size, self.views.frames)

    def build(self, setting: Setting) -> Pretext:
        return self.method.build(self.encoder, self.views, setting)


def _known(name: object) -> str:
    if str(name) not in METHODS:
        listed = f" The methods are {', '.join(METHODS)}."
        raise OrrayError(f"There is no method {name!r}.{suggestion(str(name), METHODS) or listed}")
    return str(name)


def _owners(setting: str) -> list[str]:
    return [name for name, method in METHODS.items() if setting in method.model_fields]
