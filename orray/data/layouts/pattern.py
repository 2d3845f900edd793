"""A path with fields, such as {case}/{camera}/{stream}/{frame}.png, and the streams that its files are."""

import re
from collections.abc import Mapping

from orray.data.sheets import TABLE_ENDINGS
from orray.data.takes import VIDEO_ENDINGS
from orray.errors import OrrayError, suggestion

PER_SECOND = {"time": 1, "time_ms": 1e3, "time_us": 1e6, "time_ns": 1e9}
TEXTS = ("case", "camera", "stream", "split", "group", "label")
NUMBERS = {"frame": r"\d+", **dict.fromkeys(PER_SECOND, r"\d+(?:\.\d+)?")}
STREAMS = ("intensity", "depth", "mask", "video", "sensors", "labels", "skip")
ALIASES = {
    **{stream: stream for stream in STREAMS},
    **dict.fromkeys(("ir", "infrared", "amplitude", "grey", "gray"), "intensity"),
    **dict.fromkeys(("color", "colour", "rgb"), "colour"),  # Intensity, unless it is a video without depth.
    "masks": "mask",
}


class Pattern:
    """`streams` is what --streams says."""

    def __init__(self, text: str, streams: Mapping[str, str]) -> None:
        known = "|".join(map(re.escape, filter(None, [*streams, *ALIASES])))
        # Where a name has a field's separator in it, the shortest and the longest reading differ.
        self.readings = [
            [_compile(text, anything, stream or anything) for anything in ("[^/]+?", "[^/]+")]
            for stream in (known, None)
        ]
        self.fields = list(self.readings[0][0].groupindex)
        if "case" not in self.fields:
            raise OrrayError(
                "The pattern has no {case}. For one case, name the folder above it as the source."
            )
        if len(clocks := [name for name in self.fields if name in NUMBERS]) > 1:
            raise OrrayError(f"The pattern has both {{{clocks[0]}}} and {{{clocks[1]}}}. Put * for one.")

    def match(self, path: str) -> re.Match[str] | None:
        for readings in self.readings:
            short, long = (reading.fullmatch(path) for reading in readings)
            if short and long:
                for name in (name for name in self.fields if short[name] != long[name]):
                    raise OrrayError(
                        f"The {name} of {path} could be {short[name]!r} or {long[name]!r}. Give the field a "
                        f"regular expression, as in {{{name}:[^_]+}} or {{{name}:.+}}."
                    )
                return short
        return None


def _compile(pattern: str, anything: str, stream: str) -> re.Pattern[str]:
    """`*` is any text within a name, and a field that is used twice must have one value."""
    parts, used, fields = [], set(), (*TEXTS, *NUMBERS)
    usual = NUMBERS | {"stream": stream}
    for place, token in enumerate(re.split(r"(\{(?:[^{}]|\{[\d,]+\})*\}|\*)", pattern.removeprefix("./"))):
        name, _, own = token[1:-1].partition(":")
        if place % 2 == 0:
            parts.append(re.escape(token.replace("\\", "/")))
        elif token == "*":
            parts.append(f"(?P<any{place}>[^/]*?)")
        elif name not in fields or (own and name in NUMBERS):
            raise OrrayError(
                f"The pattern has {token}, which is none of {', '.join(fields)}.{suggestion(name, fields)}"
            )
        else:
            parts.append(
                f"(?P={name})" if name in used else f"(?P<{name}>{own or usual.get(name, anything)})"
            )
            used.add(name)
    try:
        return re.compile("".join(parts), re.IGNORECASE)
    except re.PatternError as error:
        raise OrrayError(f"A regular expression in the pattern is wrong: {error.msg}.") from None


def stream_of(uri: str, name: str, streams: Mapping[str, str]) -> str:
    """One of `ALIASES`' values, for a file whose {stream} is `name`. `streams` is what --streams says."""
    stream = streams.get(name) or ALIASES.get(name.lower()) or streams.get("")
    if not stream and uri.lower().endswith(VIDEO_ENDINGS) and not name:
        return "video"
    if not stream:
        example = f"{name}=depth" if name else "depth"
        raise OrrayError(
            f"What kind of file is {uri}? Say so with --streams, as in --streams {example}. "
            f"The kinds are {', '.join(STREAMS)}."
        )
    if stream != "skip" and uri.lower().endswith(TABLE_ENDINGS) != (stream in ("sensors", "labels")):
        raise OrrayError(f"{uri} is not the kind of file that holds {stream}. Check --pattern and --streams.")
    if stream == "mask" and uri.lower().endswith(VIDEO_ENDINGS):
        raise OrrayError(f"{uri} is a video, but masks must be images. Save each frame's as a PNG file.")
    return stream
