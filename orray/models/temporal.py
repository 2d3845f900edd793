"""From a case's features to a class for each instant: scaling, convolutions over time, and a GRU."""

from collections import deque
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.ops.gru import run_grus

LIMIT = 5.0  # Standard deviations, so that a sensor's glitch cannot saturate the GRU.
PRIOR_INSTANTS = 32  # Weight of the training statistics in a case's running ones.
KERNEL = 3


class Scaler(nn.Module):
    """Standardises one case (T, width) by training statistics, and by its own if `per_case`. NaN gives 0."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, per_case: bool, causal: bool) -> None:
        super().__init__()
        self.per_case, self.causal = per_case, causal
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, cases: Sequence[Tensor]) -> None:
        count = torch.stack([case.isfinite().sum(0) for case in cases]).sum(0).clamp(min=1)
        mean = torch.stack([case.double().nansum(0) for case in cases]).sum(0) / count
        squares = torch.stack([(case - mean).square().nansum(0) for case in cases]).sum(0)
        self.mean.copy_(mean)
        self.spread.copy_((squares / count).sqrt())

    def forward(self, case: Tensor, earlier: Tensor | None = None) -> Tensor:
        """A causal one takes a case in parts, if it may keep their sums in `earlier`: (3, width), from 0."""
        # Nothing can be learnt about a channel that never varied in training, so it counts as missing.
        known = case.isfinite() & (self.spread > 0)
        scaled = ((case - self.mean) / self.spread).where(known, 0)
        if self.per_case:
            total, prior = (torch.cumsum, PRIOR_INSTANTS) if self.causal else (torch.sum, 1)
            sums = [total(scaled.double().square(), 0), total(scaled.double(), 0), total(known.long(), 0)]
            if earlier is not None:
                sums = [earlier[place] + own for place, own in enumerate(sums)]
                earlier.copy_(torch.stack(sums)[:, -1])
            count = sums[2] + prior
            mean = sums[1] / count
            variance = (sums[0] + prior) / count - mean.square()
            scaled = ((scaled - mean) / variance.sqrt()).float().where(known, 0)
        return scaled.clamp(-LIMIT, LIMIT)


class TemporalNet(nn.Module):
    """(N, T, sum of widths) to scores (N, T, classes). What lies past a sample's length has no effect."""

    def __init__(
        self,
        widths: Sequence[int],
        classes: int,
        hidden: int,
        convolutions: int,
        stride: int,
        dropout: float,
        causal: bool,
    ) -> None:
        super().__init__()
        self.widths, self.stride, self.causal = list(widths), stride, causal
        # One projection a source, so that a few sensors start as loud as thousands of image features.
        self.projections = nn.ModuleList(nn.Linear(width, hidden) for width in widths)
        # Each is a dilated convolution, as one product with its taps side by side.
        self.convolutions = nn.ModuleList(nn.Linear(KERNEL * hidden, hidden) for _ in range(convolutions))
        self.norm, self.dropout = nn.LayerNorm(hidden), nn.Dropout(dropout)
        self.onward = nn.GRU(hidden, hidden, batch_first=True)
        # Apart from the other direction: nn.GRU skips padding only in packed sequences, which are slow.
        self.back = None if causal else nn.GRU(hidden, hidden, batch_first=True)
        self.classifier = nn.Linear(hidden * (2 if causal else 3), classes)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        position = torch.arange(inputs.shape[1], device=inputs.device)
        inside = (position < lengths[:, None])[..., None]
        hidden = self.project(inputs)
        for depth, convolve in enumerate(self.convolutions):
            hidden = hidden + self._drop(F.relu(convolve(self._taps(hidden * inside, 2**depth))))
        hidden = self._drop(self.norm(hidden))
        states = self._recur(hidden[:, :: self.stride], (lengths - 1) // self.stride)
        states = self._drop(states).repeat_interleave(self.stride, dim=1)[:, : inputs.shape[1]]
        return self.classifier(torch.cat([hidden, states], dim=-1))

    def project(self, inputs: Tensor) -> Tensor:
        parts = zip(self.projections, inputs.split(self.widths, dim=-1), strict=True)
        return torch.stack([project(part) for project, part in parts]).sum(0)

    def _recur(self, hidden: Tensor, last: Tensor) -> Tensor:
        if self.back is None:
            return run_grus([self.onward], [hidden])[0]
        mirror = (last[:, None] - torch.arange(hidden.shape[1], device=last.device)).clamp(min=0)
        mirror = mirror[..., None].expand_as(hidden)
        onward, back = run_grus([self.onward, self.back], [hidden, hidden.gather(1, mirror)])
        return torch.cat([onward, back.gather(1, mirror)], dim=-1)

    def _taps(self, hidden: Tensor, dilation: int) -> Tensor:
        reach = (KERNEL - 1) * dilation
        past = reach if self.causal else reach // 2
        padded = F.pad(hidden, (0, 0, past, reach - past))
        return torch.cat([padded.narrow(1, tap * dilation, hidden.shape[1]) for tap in range(KERNEL)], dim=-1)

    def _drop(self, hidden: Tensor) -> Tensor:
        """One mask for all instants: a GRU would average away a mask that changed at each."""
        return hidden * self.dropout(torch.ones_like(hidden[:, :1]))


class Stepper:
    """A causal TemporalNet, an instant at a time. It keeps its convolutions' reach and the GRU's state."""

    def __init__(self, net: TemporalNet) -> None:
        self.net, self.instant, blank = net, 0, torch.zeros_like(net.norm.weight)[None]
        reaches = ((KERNEL - 1) * 2**depth + 1 for depth in range(len(net.convolutions)))
        self.pasts, self.state = [deque([blank] * reach, reach) for reach in reaches], blank

    def __call__(self, inputs: Tensor) -> Tensor:
        """(1, sum of widths) to scores (1, classes)."""
        net, hidden = self.net, self.net.project(inputs)
        for depth, (convolve, past) in enumerate(zip(net.convolutions, self.pasts, strict=True)):
            past.append(hidden)
            hidden = hidden + F.relu(convolve(torch.cat([past[tap * 2**depth] for tap in range(KERNEL)], -1)))
        hidden = net.norm(hidden)
        if self.instant % net.stride == 0:
            self.state = net.onward(hidden, self.state)[1]
        self.instant += 1
        return net.classifier(torch.cat([hidden, self.state], -1))
