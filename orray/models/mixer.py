"""The MLP-Mixer (Tolstikhin et al. 2021) without its patch layer, as Liu et al. (2024) use it."""

from torch import Tensor, nn


def _mlp(size: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, hidden), nn.GELU(), nn.Linear(hidden, size))


class MixerLayer(nn.Module):
    def __init__(self, frames: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.time_norm, self.over_time = nn.LayerNorm(embedding), _mlp(frames, hidden)
        self.embedding_norm, self.over_embedding = nn.LayerNorm(embedding), _mlp(embedding, hidden)

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, frames, embedding) to the same."""
        tokens = tokens + self.over_time(self.time_norm(tokens).mT).mT
        return tokens + self.over_embedding(self.embedding_norm(tokens))


class Mixer(nn.Sequential):
    """Each frame's embedding is a token as it stands: (N, frames, embedding) to the same."""

    def __init__(self, frames: int, embedding: int, hidden: int, depth: int) -> None:
        super().__init__(
            *(MixerLayer(frames, embedding, hidden) for _ in range(depth)), nn.LayerNorm(embedding)
        )
        self.stride, self.width, self.pooled = 1, embedding, embedding

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(1)
