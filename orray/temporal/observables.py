"""Categorical observables that a model has learned: what `orray changepoints` hands to `orray hsmm`."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orray import storage
from orray.errors import OrrayError, check_version

FORMAT_VERSION = 1
OBSERVABLES = "observables.parquet"
MISSING = -1


class Series(NamedTuple):
    """Rising times (T,) in seconds, and integer values (T, K), each below its level count or MISSING."""

    time: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Observables:
    names: tuple[str, ...]
    levels: tuple[int, ...]
    series: dict[str, Series]  # By case.
    cases: tuple[str, ...]  # Those that the model, or the choice of its components, has seen.
    dataset: str  # Its fingerprint without the labels, which may come later.

    def write(self, folder: storage.Location) -> None:
        """One row an instant: case, time, and `values`, a list with one entry for each name."""
        about = {"names": self.names, "levels": self.levels, "cases": self.cases, "dataset": self.dataset}
        schema = pa.schema(
            {"case": pa.string(), "time": pa.float64(), "values": pa.list_(pa.int16())},
            {"orray": json.dumps({"format_version": FORMAT_VERSION} | about)},
        )
        uri = storage.join(storage.resolve(folder), OBSERVABLES)
        with storage.writing(uri) as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for case, (time, values) in self.series.items():
                if steps := len(time):  # A row group each.
                    columns = [[case] * steps, time, values.astype(np.int16).tolist()]
                    writer.write_table(pa.table(columns, schema=schema), row_group_size=steps)

    @classmethod
    def read(cls, folder: storage.Location) -> Observables:
        if not storage.exists(uri := storage.join(storage.resolve(folder), OBSERVABLES)):
            raise OrrayError(f"{folder} has no {OBSERVABLES}. Name the --out of `orray changepoints`.")
        with storage.reading(uri) as file:
            if b"orray" not in (metadata := pq.read_schema(file).metadata or {}):
                raise OrrayError(f"{uri} was not written by `orray changepoints`.")
            about = json.loads(metadata[b"orray"])
            check_version(uri, about["format_version"], FORMAT_VERSION)
            parquet, series = pq.ParquetFile(file), {}
            for table in map(parquet.read_row_group, range(parquet.num_row_groups)):
                values = table["values"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
                series[table["case"][0].as_py()] = Series(table["time"].to_numpy(), values)
        names, levels, cases = (tuple(about[key]) for key in ("names", "levels", "cases"))
        return cls(names, levels, series, cases, about["dataset"])
