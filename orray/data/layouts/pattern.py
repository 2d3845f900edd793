"""A path with fields, such as {case}/{camera}/{stream}/{frame}.png, and the streams that its files are."""

import re
from collections.abc import Mapping

from orray.data.sheets import TABLE_ENDINGS
from orray.data.takes import VIDEO_ENDINGS
from orray.errors import OrrayError, suggestion

PER_SECOND = {"time": 1, "time_ms": 1e3, "time_us": 1e6, "time_ns": 1e9}
FIELDS = {
    **dict.fromkeys(("case", "camera", "stream", "split", "group", "label"), r"[^/]+?"),
    "frame": r"\d+",
    **dict.fromkeys(PER_SECOND, r"\d+(?:\.\d+)?"),
}
STREAMS = ("intensity", "depth", "mask", "video", "sensors", "labels", "skip")
ALIASES = {
    **{stream: stream for stream in STREAMS},
    **dict.fromkeys(("ir", "infrared", "amplitude", "grey", "gray"), "intensity"),
    **dict.fromkeys(("color", "colour", "rgb"), "colour"),  # Intensity, unless it is a video without depth.
    "masks": "mask",
}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """`*` is any text within a name, and a field that is used twice must have one value."""
    parts, used = [], set()
    for place, token in enumerate(
        re.split(r"(\{[^{}]*\}|\*)", pattern.replace("\\", "/").removeprefix("./"))
    ):
        name = token[1:-1]
        if place % 2 == 0:
            parts.append(re.escape(token))
        elif token == "*":
            parts.append(f"(?P<any{place}>[^/]*?)")
        elif name not in FIELDS:
            raise OrrayError(
                f"The pattern has {token}, which is none of {', '.join(FIELDS)}.{suggestion(name, FIELDS)}"
            )
        else:
            parts.append(f"(?P={name})" if name in used else f"(?P<{name}>{FIELDS[name]})")
            used.add(name)
    if "case" not in used:
        raise OrrayError(
            "The pattern has no {case}. For a single case, name the folder above it as the source."
        )
    if len(clocks := sorted(used & {"frame", *PER_SECOND})) > 1:
        raise OrrayError(f"The pattern has both {{{clocks[0]}}} and {{{clocks[1]}}}. Put * for one of them.")
    return re.compile("".join(parts), re.IGNORECASE)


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
