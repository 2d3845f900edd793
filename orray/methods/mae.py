"""A masked autoencoder for intensity and depth, with contrastive and matching losses between them.

After He et al. 2022 and M33D (Jamal and Mohareri, arXiv 2309.15313). One ViT encodes each modality's
visible patches; one decoder sees both, so either modality can fill the other's gaps.
"""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from orray.data.plan import Sampling
from orray.data.transforms import BOX_DRAWS, ViewConfig, modality_views, random_boxes
from orray.errors import OrrayError
from orray.methods.base import Batch, Setting
from orray.methods.pretext import MODALITIES, Pretext, PretextConfig, Projector, full_precision
from orray.models.encoders import EncoderConfig
from orray.ops.collectives import whole_batch
from orray.ops.infonce import info_nce

MIN_PATCH, HEAD_WIDTH = 8, 32
# As loud as He et al.'s fixed sinusoids. At a ViT's usual 0.02, a short run never learns where a patch is.
PLACE_SPREAD = 0.5


class MaeConfig(PretextConfig):
    name: str = "mae"
    masked: float = Field(0.75, gt=0, lt=1)
    """Share of each modality's patches to hide."""
    decoder_width: int = Field(512, ge=HEAD_WIDTH, multiple_of=HEAD_WIDTH)
    """Width of the decoder."""
    decoder_depth: PositiveInt = 8
    """Transformer blocks of the decoder."""
    projection: PositiveInt = 128
    temperature: PositiveFloat = 0.2
    contrast: NonNegativeFloat = 0.1
    """Weight of the contrastive loss between the modalities."""
    matching: NonNegativeFloat = 0.1
    """Weight of telling whether intensity and depth are of one frame."""

    takes = "frames"

    def sampling(self, views: ViewConfig) -> Sampling:
        return Sampling(MODALITIES, draws=BOX_DRAWS + len(MODALITIES) * (views.size // MIN_PATCH) ** 2)

    def method(self, encoder: EncoderConfig, views: ViewConfig, setting: Setting) -> Mae:
        return Mae(self, encoder, views, setting)


def masked_error(guess: Tensor, truth: Tensor, hidden: Tensor) -> Tensor:
    """Mean squared error of patches (N, patches, pixels), over those that were hidden (N, patches)."""
    return ((guess - truth).square().mean(-1) * hidden).sum() / hidden.sum()


class Mae(Pretext):
    encoder: Any
    is_steady = True

    def __init__(
        self, config: MaeConfig, encoder: EncoderConfig, views: ViewConfig, setting: Setting
    ) -> None:
        from timm.models.vision_transformer import Block, VisionTransformer

        super().__init__(encoder, views, setting)
        is_vit = type(self.encoder) is VisionTransformer and hasattr(self.encoder.patch_embed, "proj")
        self.patch = self.encoder.patch_embed.proj.stride[0] if is_vit else 0
        if not MIN_PATCH <= self.patch <= views.size // 2:
            raise OrrayError(
                f"--method mae needs a plain ViT with patches from {MIN_PATCH} px to half of --views.size, "
                f"such as smallvit or vit_base_patch16_224, not {encoder.name}."
            )
        self.config, self.patches, width = config, (views.size // self.patch) ** 2, config.decoder_width
        self.shown = min(self.patches - 1, max(1, round((1 - config.masked) * self.patches)))
        nn.init.normal_(self.encoder.pos_embed, std=PLACE_SPREAD)
        self.narrow = nn.Linear(self.encoder.embed_dim, width)
        # A token for each place in each modality. Where nothing is added to it, it is the mask token.
        self.places = nn.Parameter(PLACE_SPREAD * torch.randn(len(MODALITIES), 1, self.patches, width))
        blocks = (Block(width, width // HEAD_WIDTH, qkv_bias=True) for _ in range(config.decoder_depth))
        self.decoder = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, self.patch**2))
        self.head = Projector(self.width, self.width, config.projection)
        self.matcher = nn.Linear(config.projection, 1)

    def forward(self, batch: Batch, step: int) -> dict[str, Tensor]:
        config, copies = self.config, len(MODALITIES)
        boxes = random_boxes(batch["size"], batch["draws"][:, :BOX_DRAWS], self.views)
        images = modality_views(batch, MODALITIES, boxes, self.views.size)
        draws = torch.cat(batch["draws"][:, BOX_DRAWS:].chunk(copies, dim=1))[:, : self.patches]
        shown = draws.argsort(stable=True)[:, : self.shown]
        tokens = self.encode(images, shown)
        guess, hidden = self.decode(tokens, shown), torch.ones_like(draws).scatter(1, shown, 0)
        z = self.head.project(self.encoder.forward_head(tokens), copies)
        with full_precision(z):
            truth = F.unfold(images, self.patch, stride=self.patch).mT
            error = masked_error(guess.float(), truth, hidden)
            everyone = whole_batch(z, self.setting.lanes, self.setting.batch_size)
            contrast = info_nce(z, everyone.flip(0), self.setting.lanes, config.temperature)
            matching = self._matching_loss(z[0], everyone[1])
        loss = error + config.contrast * contrast + config.matching * matching
        return {"loss": loss, "reconstruction": error, "contrast": contrast, "matching": matching}

    def trunks(self) -> list[nn.Module]:
        return [self.encoder.blocks, self.decoder]

    def encode(self, images: Tensor, shown: Tensor) -> Tensor:
        """The ViT's tokens for the patches numbered in `shown` (2 N, shown), after its class tokens."""
        vit, prefix = self.encoder, self.encoder.num_prefix_tokens
        tokens = vit._pos_embed(vit.patch_embed(images))
        kept = tokens[:, prefix:].take_along_dim(shown[..., None], dim=1)
        return vit.norm(vit.blocks(vit.norm_pre(torch.cat([tokens[:, :prefix], kept], dim=1))))

    def decode(self, tokens: Tensor, shown: Tensor) -> Tensor:
        """Every patch's pixels (2 N, patches, pixels), from both modalities' tokens."""
        seen = self.narrow(tokens[:, self.encoder.num_prefix_tokens :])
        grid = seen.new_zeros(len(seen), self.patches, seen.shape[-1])
        grid = grid.scatter(1, shown[..., None].expand_as(seen), seen).unflatten(0, (len(MODALITIES), -1))
        pixels = self.decoder(torch.cat((grid + self.places).unbind(), dim=1))
        return torch.cat(pixels.chunk(len(MODALITIES), dim=1))

    def _matching_loss(self, intensity: Tensor, all_depth: Tensor) -> Tensor:
        """Each intensity meets its own depth, and that of the lane before."""
        lanes = self.setting.lanes
        depth = torch.stack([all_depth, all_depth.roll(1, 0)])[:, lanes.start : lanes.stop]
        same, other = self.matcher(intensity * depth * intensity.shape[1])
        return -(F.logsigmoid(same) + F.logsigmoid(-other)).mean() / 2
