"""The mesh-based embedding: one vector for each frame of a tracked person."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from orray.data.body import Body
from orray.data.distortions import DistortionConfig, distort
from orray.models.stance import Stance, facing

Streams = dict[str, Tensor]  # Each is (N, values, parts, T): 3 values for a position, 9 for a rotation.
VALUES = {"joints": 3, "poses": 9}
LEAST_SPREAD = 1e-6
WILD = 100  # A clip that reaches this many times as far as the median one holds a glitch, such as -9999.


class MeshEmbedding(nn.Module):
    """With `raw`, the paper's: positions in the scene and flattened rotation matrices, end to end.

    Otherwise each stream gives its posture, its displacement from the clip's mean, and its velocity.
    Either way the values are standardised, and a joint that is missing gets zeros.
    """

    mean: Tensor
    gain: Tensor
    part: Tensor

    def __init__(self, body: Body, raw: bool) -> None:
        super().__init__()
        self.body, self.raw = body, raw
        numbers = {"joints": torch.arange(len(body.joints)), "poses": torch.arange(len(body.poses))}
        part = torch.cat([numbers[name].repeat((1 if raw else 3) * VALUES[name]) for name in body.streams])
        self.size = len(part)
        self.register_buffer("part", part, persistent=False)  # The joint that each value describes.
        self.register_buffer("mean", torch.zeros(self.size))
        self.register_buffer("gain", torch.ones(self.size))
        self.stance = Stance(body)

    def forward(self, batch: Mapping[str, Tensor], distortion: DistortionConfig | None = None) -> Tensor:
        """(N, T, size) from `joints` (N, T, J, 3) and `poses` (N, T, P, 3, 3), distorted by their `draws`."""
        with torch.autocast(self.mean.device.type, enabled=False):  # It would drown small movements.
            streams = self._streams(batch)
            if distortion:
                streams = distort(streams, batch["draws"], distortion)
        values = torch.cat(self._groups(streams), 1).mT
        return torch.addcmul(-self.mean * self.gain, values, self.gain).nan_to_num_(0, 0, 0)

    def fit(self, batch: Mapping[str, Tensor]) -> None:
        """Each value gets its own mean, but a group shares its spread, so that a still joint stays quiet."""
        if self.body.joints:
            tame = _tame(batch["joints"])
            batch = {name: batch[name][tame] for name in self.body.streams}
        if self.body.joints and not self.raw:
            self.stance.fit(_time_last(batch["joints"]))
        groups = self._groups(self._streams(batch))
        sizes = [group.shape[1] for group in groups]
        for group, mean, gain in zip(groups, self.mean.split(sizes), self.gain.split(sizes), strict=True):
            mean.copy_(group.nanmean((0, 2)).nan_to_num(0))
            spread = (group - mean[:, None]).square().nanmean().sqrt()
            gain.fill_(1 / spread if spread > LEAST_SPREAD else 0)

    def _streams(self, batch: Mapping[str, Tensor]) -> Streams:
        streams = {name: _time_last(batch[name]) for name in self.body.streams}
        if self.raw:
            return streams
        if self.body.joints:
            streams["joints"] = self.stance(streams["joints"])
        if self.body.turns_pelvis:
            pelvis, others = streams["poses"][:, :, :1], streams["poses"][:, :, 1:]
            orientation = pelvis.reshape(-1, 3, 3, pelvis.shape[-1])  # Its first column points left.
            turned = facing(orientation[:, :, 0].mean(-1)) @ orientation.flatten(2)
            streams["poses"] = torch.cat([turned.view_as(pelvis), others], 2)
        return streams

    def _groups(self, streams: Streams) -> list[Tensor]:
        """Each is (N, values x parts, T)."""
        groups = []
        for name, values in streams.items():
            if self.raw:
                groups.append(values)
                continue
            posture = values - values.nanmean(2, keepdim=True) if name == "joints" else values
            groups += [posture, values - values.mean(-1, keepdim=True), values.diff(prepend=values[..., :1])]
        return [group.flatten(1, 2) for group in groups]


def _tame(joints: Tensor) -> Tensor:
    """Which clips (N,) of (N, T, J, 3) may set the statistics. A single wild one would silence the rest."""
    reach = (joints - joints.nanmean((1, 2), keepdim=True)).nan_to_num(0).abs().amax((1, 2, 3))
    return reach <= WILD * reach.median()


def _time_last(clips: Tensor) -> Tensor:
    """(N, T, parts, ...) to (N, values, parts, T). Torch is slow along an innermost axis of only 3."""
    return clips.flatten(3).permute(0, 3, 2, 1).contiguous()
