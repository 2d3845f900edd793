"""Typed settings: the base class, YAML recipes, and errors that name the field at fault."""

import math
import re
from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import yaml

from orray import storage
from orray.errors import OrrayError, suggestion

MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES = 256 << 10, 32, 20_000

Uri = Annotated[str, pydantic.BeforeValidator(storage.resolve)]
Engine = Annotated[Literal["ray", "local"], pydantic.Field(description="Run on Ray, or in this one process.")]
Listed = pydantic.BeforeValidator(
    lambda value: value if isinstance(value, list | tuple) else [*map(str.strip, str(value).split(","))]
)
Patterns = Annotated[tuple[str, ...], Listed, pydantic.Field(min_length=1)]


class Config(pydantic.BaseModel):
    """Settings that refuse unknown fields. A field's docstring is the help of its flag."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def parse(cls, *layers: Mapping[str, Any]) -> Self:
        """Validate layers of settings, later ones winning. Keys may be nested or dotted."""
        nested: dict[str, Any] = {}
        fields = cls.dotted_fields()
        for layer in layers:
            flat = flatten(layer)
            # A length in epochs replaces one that an earlier layer gave in steps.
            unset = [key.removesuffix("epochs") + "steps" for key in flat if key.endswith("epochs")]
            for key, value in ({key: None for key in unset if key in fields} | flat).items():
                # `method: crossmodal` is short for `method.name: crossmodal`.
                *parents, leaf = (f"{key}.name" if f"{key}.name" in fields else key).split(".")
                section = nested
                for parent in parents:
                    if not isinstance(section.get(parent), dict):
                        section[parent] = {}
                    section = section[parent]
                section[leaf] = value
        try:
            return cls.model_validate(nested)
        except pydantic.ValidationError as error:
            raise OrrayError(" ".join(cls._explain(fault) for fault in error.errors())) from None

    @classmethod
    def dotted_fields(cls) -> dict[str, pydantic.fields.FieldInfo]:
        fields: dict[str, pydantic.fields.FieldInfo] = {}
        for name, field in cls.model_fields.items():
            section = field.annotation
            if isinstance(section, type) and issubclass(section, Config):
                fields |= {f"{name}.{key}": inner for key, inner in section.dotted_fields().items()}
            else:
                fields[name] = field
        return fields

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            return f"There is no setting {name!r}.{suggestion(name, cls.dotted_fields())}"
        if fault["type"] == "missing":
            return f"The setting {name!r} is required."
        if fault["type"] == "value_error":
            return f"In {name or 'these settings'}, {fault['ctx']['error']}."
        return f"{name} cannot be {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}."


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, with the hyphens of flags as underscores."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + str(key).replace("-", "_")
        more = flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if twice := sorted(flat.keys() & more.keys()):
            raise OrrayError(f"The setting {twice[0]!r} is given twice.")
        flat |= more
    return flat


def packaged(folder: str) -> dict[str, Traversable]:
    """The YAML files in one of the package's folders, by name."""
    return {path.name.removesuffix(".yaml"): path for path in (files("orray") / folder).iterdir()}


def read_recipe(recipe: storage.Location) -> dict[str, Any]:
    """The dotted settings of a packaged recipe, by name, or of a YAML file."""
    if str(recipe) in (known := packaged("recipes")):
        return parse_yaml(known[str(recipe)].read_bytes(), str(recipe))
    uri = storage.resolve(recipe)
    if not storage.exists(uri):
        raise OrrayError(
            f"The recipe {str(recipe)!r} is neither a file nor one of {', '.join(sorted(known))}."
        )
    return parse_yaml(storage.read(uri), uri)


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    # Not YAML 1.1's, to which 0100 is 64, 1:30 is 90, 1e-3 is text and 2027-01-04 is no name.
    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        first: dict[str, int] = {}
        for position, (key, _) in enumerate(node.value):
            if isinstance(key.value, str) and first.setdefault(key.value, position) != position:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} sets {key.value!r} a second time")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that the loader would take for something else."""


for _kind, _pattern in {
    "null": "|~|null",
    "bool": "true|false",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+e[-+]?\d+)",
    "merge": "<<",
}.items():
    for _side in (_StrictLoader, _Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?i)({_pattern})$"), None)


def dump_yaml(settings: Mapping[str, Any]) -> bytes:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False).encode()


def _check_size(content: bytes, name: str) -> None:
    """Counts values as they will be once aliases are expanded, without expanding them."""
    if len(content) > MAX_YAML_BYTES:
        raise OrrayError(f"{name} is over the limit of {MAX_YAML_BYTES >> 10} KiB for settings.")
    count = 0.0
    opened: list[tuple[str | None, float]] = []  # The anchor of each open level, and the count before it.
    sizes: dict[str | None, float] = {}
    for event in yaml.parse(content, _StrictLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = math.inf  # Until it closes, an alias of it never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100  # Long text weighs as several values.
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_YAML_DEPTH:
            raise OrrayError(f"{name} is nested more than {MAX_YAML_DEPTH} levels deep.")
        if count > MAX_YAML_VALUES:
            raise OrrayError(
                f"{name} has more than {MAX_YAML_VALUES:,} values once its aliases are expanded."
            )


def parse_yaml(content: bytes, name: str) -> dict[str, Any]:
    try:
        _check_size(content, name)
        settings = yaml.load(content, _StrictLoader)
        if not isinstance(settings, dict):
            raise OrrayError(f"{name} must hold lines of the form 'setting: value'.")
        return flatten(settings)
    except (yaml.YAMLError, RecursionError) as error:
        raise OrrayError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from None
