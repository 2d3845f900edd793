"""Reads pickle and joblib files as data: containers, numbers, text and NumPy arrays.

A pickle is a program that may call whatever it can import. Here it can import only the stand-ins of
`_ALLOWED`. Not even NumPy's constructors are among them, since those can be told to take bytes for pointers.
"""

import bz2
import gzip
import io
import lzma
import math
import pickle
import posixpath
import re
import zlib
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from orray.errors import OrrayError

# By their first bytes. joblib's `compress=3`, which PHALP uses, is zlib.
_COMPRESSIONS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00\x00": lzma.decompress,
}


def load_pickle(uri: str, content: bytes) -> Any:
    try:
        expand = next((expand for magic, expand in _COMPRESSIONS.items() if content.startswith(magic)), bytes)
        return _Unpickler(io.BytesIO(expand(content))).load()
    except _Forbidden as error:
        raise OrrayError(
            f"{uri} asks for {error}, and loading that could run code, so nothing in it was run. "
            "Save it with only dicts, lists, numbers, text and NumPy arrays."
        ) from None
    except Exception as error:  # Arbitrary bytes can raise nearly anything.
        raise OrrayError(f"{uri} is damaged, or is not a .npy, .npz, pickle or joblib file.") from error


class _Forbidden(Exception):
    pass


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufcSUO]\d+", code):
            raise _Forbidden(f"the NumPy type {code!r}")
        self.real = np.dtype("O" if code[0] == "O" else code)


class _JoblibArray:
    """Stands where joblib interrupts the pickle to write an array."""


def _from_bytes(data: bytes, dtype: _Dtype, shape: tuple[int, ...] = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(bytes(data), dtype.real).reshape(shape, order=order)


_NUMPY = {
    "multiarray._reconstruct": lambda *_: np.empty(0),
    "multiarray.scalar": lambda dtype, data: _from_bytes(data, dtype).item(),
    "numeric._frombuffer": _from_bytes,
}
_ALLOWED = {
    **{f"numpy.{core}.{name}": maker for core in ("core", "_core") for name, maker in _NUMPY.items()},
    "numpy.ndarray": None,  # Only ever an argument.
    "numpy.dtype": _Dtype,
    "joblib.numpy_pickle.NumpyArrayWrapper": _JoblibArray,
    "collections.defaultdict": lambda *_: {},
    "collections.OrderedDict": dict,
    **{f"{module}.{kind.__name__}": kind for module in ("builtins", "__builtin__") for kind in (dict, list)},
    "pathlib.PosixPath": posixpath.join,
    # As protocol 2 spells bytes.
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "__builtin__.bytes": lambda: b"",
}


class _Unpickler(pickle._Unpickler):
    """The one written in Python, as joblib's is: the other lets no instruction be replaced."""

    stack: list[Any]

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.file = file

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise _Forbidden(repr(f"{module}.{name}"))
        return _ALLOWED[f"{module}.{name}"]

    def set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _Dtype):
            target.real = target.real.newbyteorder(state[1])
        elif isinstance(target, _JoblibArray):
            self.stack[-1] = self.read_array(state)
        elif isinstance(target, np.ndarray) and not target.size:
            _, shape, dtype, fortran, data = state
            if dtype.real.hasobject and len(data) != math.prod(shape):
                raise ValueError("an array's shape does not fit its objects")
            target.__setstate__((1, shape, dtype.real, fortran, data))  # type: ignore[arg-type]
        else:
            raise _Forbidden("a change to an object's attributes")

    def read_array(self, notes: dict[str, Any]) -> np.ndarray:
        dtype, shape = notes["dtype"], notes["shape"]
        if dtype.real.hasobject:  # A whole pickle inside this one.
            return _Unpickler(self.file).load()
        if notes.get("numpy_array_alignment_bytes"):  # Since joblib 1.2, counted padding comes first.
            self.file.read(self.file.read(1)[0])
        data = self.file.read(math.prod(shape) * dtype.real.itemsize)
        return _from_bytes(data, dtype, shape, notes["order"])

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: set_state}
