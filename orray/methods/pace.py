"""At which of five paces is this clip played? Wang, Jiao and Liu 2020, section 3.1."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from orray.data.augment import TONE_DRAWS, retone
from orray.data.plan import Sampling
from orray.data.transforms import BOX_DRAWS, ViewConfig, modality_views, pick_frames, random_boxes
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, accuracy
from orray.models.encoders import EncoderConfig

FASTEST = 3
CLASSES = 2 * FASTEST - 1  # A third, a half, normal, twice and three times the speed.


class PaceConfig(PretextConfig):
    name: str = "pace"

    takes = "clips"

    def sampling(self, views: ViewConfig) -> Sampling:
        draws = 2 + BOX_DRAWS + views.frames * TONE_DRAWS
        return Sampling(MODALITIES, (views.frames - 1) * FASTEST + 1, views.stride, draws)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Pace:
        return Pace(encoder, views, setting)


def paced_frames(pace: Tensor, start: Tensor, frames: int) -> Tensor:
    """Frame numbers (N, frames) for classes (N) from slow to fast, placed by uniform draws (N).

    A fast clip skips frames, and a slow one repeats them.
    """
    skip, repeat = (pace - FASTEST + 2).clamp(min=1), (FASTEST - pace).clamp(min=1)
    offsets = torch.arange(frames, device=pace.device) * skip[:, None] // repeat[:, None]
    room = (frames - 1) * FASTEST + 1 - offsets[:, -1]
    return offsets + (start * room).long()[:, None]


class Pace(Pretext):
    is_steady = True

    def __init__(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> None:
        super().__init__(encoder, views, setting)
        self.classifier = nn.Linear(self.width, CLASSES)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        frames, copies = self.views.frames, len(MODALITIES)
        choice, box, tone = batch["draws"].split([2, BOX_DRAWS, frames * TONE_DRAWS], dim=1)
        pace = (choice[:, 0] * CLASSES).long()
        clips = pick_frames(batch, MODALITIES, paced_frames(pace, choice[:, 1], frames))
        views = modality_views(
            clips, MODALITIES, random_boxes(clips["size"], box, self.views), self.views.size
        )
        # Each frame gets its own tone, or equal pixels would give a slow clip away.
        views = retone(views, tone.unflatten(1, (frames, TONE_DRAWS)).repeat(copies, 1, 1))
        scores, labels = self.classifier(self.encoder(views)).float(), pace.repeat(copies)
        return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy(scores, labels)}
