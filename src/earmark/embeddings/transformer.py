"""What the supported encoders share: a stack of pre-norm transformer blocks on 16 kHz audio."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

RATE = 16000


class Block(nn.Module):
    """Self-attention and a feed-forward layer, each after a layer norm."""

    def __init__(self, width: int, heads: int, inner: int, eps: float, key_bias: bool) -> None:
        super().__init__()
        self.heads, self.width = heads, width
        self.attention_norm, self.feed_norm = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=key_bias)
        self.widen, self.narrow = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform `(batch, tokens, width)`."""
        normed, by_head = self.attention_norm(tokens), (self.heads, self.width // self.heads)
        query, key, value = (
            part(normed).reshape(-1, tokens.shape[1], *by_head).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.narrow(functional.gelu(self.widen(self.feed_norm(tokens))))


class Transformer(nn.Module):
    """Takes audio of any length up to `longest` samples, and pads nothing."""

    names: ClassVar[Mapping[str, str]]
    """Patterns in the published weights' names, with what each is called here."""
    more_configs: ClassVar[tuple[str, ...]] = ()
    blocks: nn.ModuleList
    longest: int
    bands: int
    width: int
    nats_per_unit: float
    """From the features' scale to the log of energy."""

    def __init__(self, config: Mapping[str, Any], layers: int) -> None:
        super().__init__()
        self.config = config

    def features(self, audio: Tensor) -> Tensor:
        """`(batch, samples)` to `(batch, bands, frames)`."""
        raise NotImplementedError

    def tokens(self, features: Tensor) -> Tensor:
        """`(batch, tokens, width)`, as the first block gets them."""
        raise NotImplementedError

    def frames_to_tokens(self, by_frame: Tensor) -> Tensor:
        """`(batch, frames)` to `(batch, tokens)`."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the tokens after each block."""
        states = [self.tokens(features)]
        for block in self.blocks:
            states.append(block(states[-1]))
        return states[1:]

    @classmethod
    def local_weight_name(cls, published: str) -> str:
        """Return what a published weight is called here."""
        for pattern, name in cls.names.items():
            published = re.sub(pattern, name, published)
        return published
