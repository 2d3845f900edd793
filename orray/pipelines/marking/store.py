"""A progress model's activations over each video, computed once and read back a layer at a time."""

import io
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import IO, cast

import numpy as np

from orray import storage
from orray.data.dataset import digest
from orray.data.playlist import Video
from orray.engine.hardware import DeviceName
from orray.methods.progress import Progress
from orray.pipelines.trained import load
from orray.pipelines.whole_videos import pieces
from orray.temporal.activations import record


@dataclass(frozen=True)
class ActivationStore:
    folder: str

    def uri(self, video: Video, layer: str) -> str:
        return storage.join(self.folder, f"{digest(video.recording.case)}/{layer}.npy")

    def fill(self, model: str, device: DeviceName, video: Video) -> list[str]:
        """Store a video's layers, unless they are there, and return their names in order."""
        if not storage.exists(index := self.uri(video, "layers")):
            method = cast(Progress, load(model, device).method)
            passes = (partial(method.embed, piece) for piece in pieces(method, video))
            with ExitStack() as stack:  # Piece by piece, so that no video is too long.
                files: dict[str, IO[bytes]] = {}
                for piece in record(method.encoder, method.decoder, passes):
                    for layer, values in piece.items():
                        if layer not in files:
                            files[layer] = stack.enter_context(storage.writing(self.uri(video, layer)))
                            shape = (video.length, values.shape[1])
                            header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                            np.lib.format.write_array_header_1_0(files[layer], header)
                        files[layer].write(values.tobytes())
            with storage.writing(index) as file:
                np.lib.format.write_array(file, np.array(list(files)))
        return np.load(io.BytesIO(storage.read(index))).tolist()

    def read(self, video: Video, layer: str) -> np.ndarray:
        """(T, units)"""
        return np.load(io.BytesIO(storage.read(self.uri(video, layer))))
