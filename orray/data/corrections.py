"""Corrected labels take the place of stored ones."""

from collections.abc import Iterable, Mapping

from orray.data.dataset import Dataset, Interval, Recording
from orray.data.groups import by_case
from orray.data.label_format import LabelFormat
from orray.data.label_times import Extent
from orray.data.labels import read_intervals, typical_period
from orray.data.recordings import read_ends
from orray.data.spellings import Spellings
from orray.data.withdrawal import Withdrawn
from orray.errors import OrrayError

View = tuple[str, str]  # A camera and a person.


def corrected(
    stored: list[Interval], table: list[Interval], recordings: list[Recording], cleared: Iterable[View] = ()
) -> list[Interval]:
    """One case's labels. Cameras and people keep theirs unless they are in `table`, or `cleared`."""
    views = {(each.camera, each.person) for each in recordings}
    scenes = {(each.camera, each.person) for each in recordings if each.kind != "joints"}
    replaced = {*cleared, *(view for each in table for view in covered(views, each.camera, each.person))}
    labels = set(table)
    for label in stored:
        if (own := covered(views, label.camera, label.person)) and not own & replaced:
            labels.add(label)
        else:
            others = {view for view in own if not covered(views, *view) & replaced}
            if own & scenes - replaced and not others & scenes and all(each.person for each in table):
                raise OrrayError(
                    f"The label {label.label!r} of case {label.case!r} is of the scene and its people, "
                    "and these labels are of single people. Add the scene's to them, with an empty person."
                )
            labels |= {label._replace(camera=camera, person=person) for camera, person in others}
    return sorted(labels)


def covered(views: Iterable[View], camera: str, person: str) -> set[View]:
    """Those to which a label of this camera and person applies."""
    return {view for view in views if camera in ("", view[0]) and person in ("", view[1])}


def check_spelt_alike(kind: str, names: Iterable[str]) -> None:
    """Across sources and revisions, which no single table shows."""
    first: dict[str, str] = {}
    for name in sorted(set(names)):
        if (other := first.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise OrrayError(
                f"The dataset would have both the {kind} {other!r} and {name!r}. Spell it one way."
            )


def read_corrections(
    uri: str, dataset: Dataset, offered: Mapping[str, Extent], spellings: Spellings, form: LabelFormat
) -> list[Interval]:
    """A table of labels for stored cases, and for those that are `offered` by a source."""
    # The source's own extents count, or a repeated command would end open labels at the thinned frames' end.
    lacking = (each for each in dataset.index.recordings if not _is_offered(each, offered))
    extents, entries = _stored_extents(dataset.uri, lacking), dataset.index.ledger.entries
    extents |= {case: _joined(extent, extents.get(case, extent)) for case, extent in offered.items()}
    for case, extent in extents.items():
        if extent.zero is None and case in entries:
            extents[case] = extent._replace(zero=entries[case].zero)
    return read_intervals(uri, extents, spellings, form=form, skip=Withdrawn(dataset.index.ledger))


def _is_offered(recording: Recording, offered: Mapping[str, Extent]) -> bool:
    extent = offered.get(recording.case)
    return bool(extent and recording.camera in extent.cameras and recording.person in {"", *extent.people})


def _stored_extents(root: str, stored: Iterable[Recording]) -> dict[str, Extent]:
    extents = {}
    for case, recordings in by_case(stored).items():
        starts, ends = zip(*(_span(root, each) for each in recordings), strict=True)
        cameras = frozenset(each.camera for each in recordings)
        people = frozenset(each.person for each in recordings if each.kind == "joints")
        extents[case] = Extent(min(starts), max(ends), cameras, people)
    return extents


def _joined(first: Extent, second: Extent) -> Extent:
    return first._replace(
        start=min(first.start, second.start),
        end=max(first.end, second.end),
        cameras=first.cameras | second.cameras,
        people=first.people | second.people,
    )


def _span(root: str, recording: Recording) -> tuple[float, float]:
    first, last = read_ends(root, recording)
    return float(first[0]), last + typical_period(first, 1)
