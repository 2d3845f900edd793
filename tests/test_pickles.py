"""Pickles give their data, and their code does not run."""

import io
import os
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path

import joblib
import numpy as np
import pytest

from orray.data.bodies.pickles import load_pickle
from orray.errors import OrrayError
from tests.test_ingest import run


def dumped(value, compress=0):
    joblib.dump(value, file := io.BytesIO(), compress=compress)
    return file.getvalue()


def boxed(*items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


WRITERS = {
    **{f"pickle {n}": lambda value, n=n: pickle.dumps(value, n) for n in (2, 3, 4, 5)},
    **{
        f"joblib {how}": lambda value, how=how: dumped(value, how)
        for how in (0, 3, "gzip", "bz2", "xz", "lzma")
    },
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_data_comes_back_as_it_was_saved(write):
    grid = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = [grid, grid, grid.T, grid[:, ::2], grid.astype(">f8"), grid > 3, grid[:0], np.array("neutral")]
    value = defaultdict(dict, {np.int64(3): OrderedDict(arrays=arrays, objects=boxed({"in": grid}, None))})
    loaded = load_pickle("file", write(value | {Path("a/b.jpg"): np.float32(0.5)}))
    assert list(loaded) == [3, "a/b.jpg"]
    assert loaded["a/b.jpg"] == 0.5
    for found, saved in zip(loaded[3]["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, saved)
    np.testing.assert_array_equal(loaded[3]["objects"][0]["in"], grid, strict=True)


def test_files_of_older_numpy_and_joblib_are_read():
    old = pickle.dumps(np.arange(3), 2).replace(b"numpy._core", b"numpy.core")
    assert load_pickle("file", old).tolist() == [0, 1, 2]
    pickler = joblib.numpy_pickle.NumpyPickler(file := io.BytesIO())
    unpadded = joblib.numpy_pickle.NumpyArrayWrapper(np.ndarray, (3,), "C", np.dtype(int))
    del unpadded.numpy_array_alignment_bytes
    pickler._create_array_wrapper = lambda _: unpadded
    pickler.dump([np.arange(3)])
    assert load_pickle("file", file.getvalue())[0].tolist() == [0, 1, 2]


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("wrap", [lambda call: {0: {"pose": call}}, boxed], ids=["dict", "object array"])
def test_code_in_a_pickle_does_not_run(tmp_path, write, wrap):
    marker = tmp_path / "marker.npy"
    for call in (Call(os.mkdir, str(marker)), Call(open, str(marker), "w"), Call(np.save, str(marker), 0)):
        (tmp_path / "a.pkl").write_bytes(write(wrap(call)))
        with pytest.raises(
            OrrayError, match=r"a\.pkl asks for '.*(mkdir|open|save)', and loading that could"
        ):
            run(tmp_path, "case,joints\na,a.pkl")
        assert not marker.exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_code_in_a_numpy_file_does_not_run(tmp_path, name):
    payload = boxed(Call(os.mkdir, str(tmp_path / "marker")))
    np.save(tmp_path / "a.npy", payload)
    np.savez(tmp_path / "a.npz", poses=payload)
    with pytest.raises(OrrayError, match="it holds Python objects"):
        run(tmp_path, f"case,joints\na,{name}")
    assert not (tmp_path / "marker").exists()


def test_bytes_never_become_objects_and_damage_is_named():
    pointers = pickle.dumps(Call(np.ndarray, (1,), np.dtype(object), bytes(8)))
    for content in (pointers, dumped(np.arange(999), 3)[:-20], dumped(np.arange(999))[:-20], b"", b"x,y\n"):
        with pytest.raises(OrrayError, match="file is damaged"):
            load_pickle("file", content)
