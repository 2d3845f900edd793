"""Joins a draft to the dataset that is already stored, or to none. What is stored stays unless named."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from orray import storage
from orray.data.corrections import View, check_spelt_alike, corrected, covered
from orray.data.dataset import Case, Dataset, Interval, Recording, digest
from orray.data.groups import by_case
from orray.data.ledger import Entry
from orray.data.splits import assign_splits
from orray.data.withdrawal import erase_withdrawn
from orray.data.writer import (
    Draft,
    Map,
    ShardJob,
    by_recording,
    commit,
    made,
    source_digest,
    try_job,
    write_job,
)
from orray.errors import OrrayError, some, suggestion


def _views(recordings: Iterable[Recording]) -> defaultdict[str, set[View]]:
    found = defaultdict(set)
    for each in recordings:
        found[each.case].add((each.camera, each.person))
    return found


class Revision:
    """`table` holds the labels of --labels, and `replacing` the cases that the draft may overwrite.

    With `draws_all`, new cases may be held out though they have no labels.
    """

    def __init__(
        self,
        before: Dataset,
        draft: Draft,
        table: list[Interval],
        replacing: Collection[str],
        draws_all: bool,
    ) -> None:
        self.before, self.draft, self.replacing = before, draft, replacing
        self.notes: list[str] = []
        self.extents = {case: extent for case, extent in draft.extents.items() if extent.zero is not None}
        for name in (name for name in replacing if name not in draft.cases):
            raise OrrayError(f"The source has no case {name!r} to --replace.{suggestion(name, draft.cases)}")
        self.recordings = {each.key: each for each in before.index.recordings}
        self.new: list[ShardJob] = []
        self.missing: list[ShardJob] = []  # Shards of stored recordings that have been deleted.
        self.doubtful: list[ShardJob] = []  # Of stored recordings whose files were moved, or changed.
        self._sort_jobs()
        self.entries = dict(before.index.ledger.entries)
        self.labels = self._merge_labels(table)
        self.cases = self._merge_cases(draws_all)
        check_spelt_alike("case", self.cases)
        check_spelt_alike("group", (case.group for case in self.cases.values()))
        check_spelt_alike("camera", (each.camera for each in self.recordings.values()))
        check_spelt_alike("label", (each.label for each in self.labels))

    @property
    def decodes(self) -> bool:
        return bool(self.new or self.missing or self.doubtful)

    def write(self, map_jobs: Map, **ledger: Any) -> Dataset:
        out = self.before.uri

        def run(function: Callable[[str, ShardJob], str], jobs: list[ShardJob]) -> Iterable[str]:
            return map_jobs(partial(function, out), jobs) if jobs else ()

        for recording in made(self.doubtful, run(try_job, self.doubtful)):
            if recording.content != self.recordings[recording.key].content:
                raise self._changed(recording, "other pixels or times")
            self.recordings[recording.key] = recording
        list(run(write_job, self.missing))
        self.recordings |= {each.key: each for each in made(self.new, run(write_job, self.new))}
        self._check_copies()
        dataset = commit(
            self.before,
            self.labels,
            cases=self.cases,
            recordings=list(self.recordings.values()),
            ledger=self.before.index.ledger.model_copy(update={"entries": self.entries} | ledger),
        )
        erase_withdrawn(dataset)
        return dataset

    def _sort_jobs(self) -> None:
        out = self.before.uri
        files, absent = set(storage.walk(out)), dict(self.recordings)
        for jobs in by_recording(self.draft.jobs):
            offered = jobs[0].recording
            if not (stored := absent.pop(offered.key, None)):
                self.new += jobs
                self.recordings[offered.key] = offered
                continue
            alike = stored.description == offered.description
            same = alike and stored.source == source_digest(jobs)
            overwrite = not same and offered.case in self.replacing
            if not alike and not overwrite:
                sizes = f"{offered.rows:,} rows of {' and '.join(offered.streams)}"
                raise self._changed(
                    stored, sizes if offered.rows != stored.rows else "other streams or sizes"
                )
            offered = offered.model_copy(update={"version": stored.version + overwrite})
            jobs = [replace(job, recording=offered) for job in jobs]
            if overwrite:
                self.new += jobs
            else:
                self.missing += [job for job in jobs if offered.shard_uri(out, job.shard) not in files]
                self.doubtful += [] if same else jobs
        for key in [key for key, each in absent.items() if each.case in self.replacing]:
            del self.recordings[key], absent[key]
        if absent:
            cases = some(each.case for each in absent.values())
            self.notes.append(f"Keeping what the source lacks of {cases}. `orray withdraw` removes a case.")

    def _check_copies(self) -> None:
        """Under two names, one recording could be both trained and tested on."""
        holders, shared = defaultdict(set), set()
        for each in (each for each in self.recordings.values() if each.kind != "sensors"):
            holders[each.content].add(each.case)
        for cases in holders.values():
            left, new = cases - self.draft.cases.keys(), cases - self.before.index.cases.keys()
            if left and new:
                raise OrrayError(
                    f"Case {min(new)!r} has the frames that {self.before.uri} holds as {min(left)!r}. "
                    "Give it that name again, so that it keeps its split, or choose another --out."
                )
            if len({self.cases[case].split for case in cases}) > 1:
                shared |= cases
        if shared:
            self.notes.append(
                f"Cases of different splits have the very same frames, which flatters scores: "
                f"{some(shared)}. `orray withdraw` removes a copy."
            )

    def _changed(self, stored: Recording, now: str) -> OrrayError:
        camera = f", camera {stored.camera!r}," if stored.camera else ""
        return OrrayError(
            f"{self.before.uri} holds case {stored.case!r}{camera} made from other files or settings: the "
            f"source now gives {now}. To overwrite it, name it in --replace. Or choose another --out."
        )

    def _merge_labels(self, table: list[Interval]) -> list[Interval]:
        """Labels that were offered before are not news, and so do not undo a later correction."""
        stored, own, listed = by_case(self.before.labels()), by_case(self.draft.labels), by_case(table)
        recordings, index = by_case(self.recordings.values()), self.before.index
        held, offered = _views(index.recordings), _views(job.recording for job in self.draft.jobs)
        labels, changed, kept = [], [], []
        for case in sorted(recordings):
            last = self.entries.get(case, Entry(since=len(index.history)))
            self.entries[case] = entry = Entry(
                since=last.since,
                own=digest(sorted(own[case])) if own[case] else last.own,
                table=digest(sorted(listed[case])) if listed[case] else last.table,
                zero=self.extents[case].zero if case in self.extents else last.zero,
            )
            current = sorted(stored[case])
            if entry.own != last.own:
                # A camera that joins the case is no news of the others.
                known = sorted(each for each in own[case] if covered(held[case], each.camera, each.person))
                if known and digest(known) != last.own:
                    current = corrected(current, own[case], recordings[case], offered[case])
                else:
                    current = sorted({*current, *{*own[case]} - {*known}})
            if listed[case]:
                wanted = corrected(current, listed[case], recordings[case])
                if (entry.own, entry.table) != (last.own, last.table):
                    current = wanted
                elif wanted != current:
                    kept.append(case)
            if stored[case] and current != sorted(stored[case]):
                changed.append(case)
            labels += current
        if changed:
            self.notes.append(f"New labels for {some(changed)}. The old ones stay in {index.labels_file}.")
        if kept:
            self.notes.append(
                f"Keeping the labels of {some(kept)}, which are newer than this table. "
                "`orray relabel` applies it again."
            )
        return labels

    def _merge_cases(self, draws_all: bool) -> dict[str, Case]:
        stored, draft = self.before.index.cases, self.draft
        given = {name: case.split for name, case in draft.cases.items() if name not in draft.undecided}
        for name in (name for name in given if name in stored and stored[name].split != given[name]):
            raise OrrayError(
                f"Case {name!r} is in the {stored[name].split} split of {self.before.uri}, and cannot move "
                f"to {given[name]}: runs have relied on it. Put it back, or choose another --out."
            )
        groups = {name: case.group for name, case in stored.items()}
        groups |= {name: case.group or groups.get(name, "") for name, case in draft.cases.items()}
        masked = {each.case for each in self.recordings.values() if "mask" in each.streams}
        annotated = set(groups) if draws_all else masked | {label.case for label in self.labels}
        if groups and not (annotated or given or stored):
            self.notes.append(
                "No case has labels, so all will train, for good. To hold some out for labels that are "
                "still to come, ingest into a new --out with --draw all."
            )
        if stored and (added := draft.cases.keys() - stored.keys()):
            self.notes.append(f"Adding {some(added)}.")
        return assign_splits(groups, given, annotated, {name: case.split for name, case in stored.items()})
