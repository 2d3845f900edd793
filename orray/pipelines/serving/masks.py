"""A segmentation run's DeepLab."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from orray import storage
from orray.data.dataset import Recording, digest
from orray.data.labels import typical_period
from orray.data.reader import Arrays
from orray.engine.feed import to_device
from orray.engine.run import Run
from orray.evaluation.pictures import rgb
from orray.evaluation.predictions import Prediction, Thumbnail
from orray.methods.segmentation import Segmentation
from orray.models.deeplab import Aspp, feature_map
from orray.models.folding import settle
from orray.pipelines.finetuning.config import FinetuneConfig
from orray.pipelines.serving.bundle import Bundle
from orray.pipelines.serving.cases import CaseReader, shown_rows
from orray.pipelines.serving.graphs import Graph
from orray.pipelines.serving.model import Model, blank_encoder
from orray.pipelines.serving.thumbnails import SHOWN, picture, thumbnail

# A frame's mask or its path, the share of its pixels in each class, and for a few frames a picture.
Segmented = tuple[np.ndarray | str, np.ndarray, Thumbnail | None]
_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")  # Windows keeps those.


class MaskModel(Model):
    kind = "segmentation"

    @classmethod
    def pack(cls, run: Run) -> Bundle:
        state, names = run.chosen()["method"], (run.summary() or {})["classes"]
        return Bundle.of(cls.kind, run, state, classes=names[: len(state["head.bias"])])

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.config = config = bundle.config(FinetuneConfig)
        self.streams = config.inputs
        self.method = Segmentation(
            blank_encoder(config), config.inputs, len(self.classes), config.views, True
        )
        self.method.load_state_dict(bundle.state())
        self.networks.append(settle(self.method))
        self._palette = b"".join(map(rgb, range(len(self.classes))))

    def apply(self, case: CaseReader, out: str | None) -> Iterator[Prediction]:
        for video in case.having(self.streams):
            time, rows = case.time(video), np.arange(video.rows)
            limit = self.batch_frames(self.config.views.size) // 4  # Dilated feature maps stay large.
            found = case.each_batch(
                partial(self._segment, video, out), video, rows[:, None], self.streams, limit
            )
            masks, shares, shown = zip(*chain.from_iterable(found), strict=True)
            period = typical_period(time, 1)
            yield Prediction(
                case.name,
                video.camera,
                time,
                period,
                masks=masks,
                shares=np.mean(shares, 0),
                thumbnails=[*filter(None, shown)],
            )

    def graphs(self) -> Iterator[Graph]:
        side, method = self.config.views.size, self.method

        def scores(views: torch.Tensor) -> torch.Tensor:
            features = feature_map(method.encoder, views.transpose(0, 1).flatten(0, 1))
            return (
                _as_convolutions(method.head, features) if torch.jit.is_tracing() else method.head(features)
            )

        def batch(count: int) -> dict[str, torch.Tensor]:
            return {"views": torch.randn(count, len(self.streams), self.config.channels, side, side)}

        yield Graph("segmentation", method, scores, batch, {"views": {0: "frames"}, "scores": {0: "frames"}})

    def _segment(self, video: Recording, out: str | None, frames: Arrays) -> list[Segmented]:
        folder = "/".join(["masks", *map(safe_name, filter(None, (video.case, video.camera)))])
        shown, found = shown_rows(video), list[Segmented]()
        for place, mask in enumerate(self.method.predict(to_device(frames, self.device))):
            frame = {name: array[place, None] for name, array in frames.items()}
            path = f"{folder}/{(row := frame['row'].item()):06d}.png"
            if out:
                self._painted(mask).save(content := io.BytesIO(), "png", bits=8, compress_level=1)
                storage.write(storage.join(out, path), content.getvalue())
            shares = np.bincount(mask.ravel(), minlength=len(self.classes)) / mask.size
            found.append(
                (path if out else mask, shares, self._overlay(frame, mask) if row in shown else None)
            )
        return found

    def _painted(self, mask: np.ndarray) -> Image.Image:
        """With a palette, it holds class numbers and shows colours."""
        image = Image.fromarray(mask)
        image.putpalette(self._palette)
        return image

    def _overlay(self, frame: Arrays, mask: np.ndarray) -> Thumbnail:
        image = picture(frame, next(name for name in SHOWN if name in self.streams))
        return thumbnail(
            frame, Image.blend(image, self._painted(mask).resize(image.size).convert("RGB"), 0.45)
        )


def _as_convolutions(head: Aspp, features: torch.Tensor) -> torch.Tensor:
    """The same scores from the dilated convolutions themselves, which every ONNX runtime has."""
    features, scores = torch.cat(features.chunk(head.modalities), dim=1), head.bias.detach()
    kernels = (
        head.taps.weight.reshape(len(head.rates), -1, 3, 3, head.taps.in_channels)
        .permute(0, 1, 4, 2, 3)
        .flip(3, 4)
    )
    for rate, kernel in zip(head.rates, kernels, strict=True):
        scores = scores + F.conv2d(features, kernel, padding=rate, dilation=rate)
    return scores


def safe_name(name: str) -> str:
    """A folder's name on any file system, and another for every other `name`, whatever its letter case."""
    if _PLAIN.fullmatch(name):
        return name
    return f"{re.sub('[^A-Za-z0-9]+', '-', name).strip('-')[:40] or 'case'}~{digest(name)[:10]}"
