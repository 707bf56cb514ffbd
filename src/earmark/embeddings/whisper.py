"""The encoder of Whisper (Radford et al., 2022), without its padding to 30 s."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

from earmark.embeddings.transformer import RATE, Block, Transformer
from earmark.nn.logmel import LogMel

_FRAME, _HOP = 400, 160


class Whisper(Transformer):
    """The blocks of the model that `config` describes, up to `layers`."""

    names: ClassVar = {
        r"^(model\.)?encoder\.": "",
        r"^layers": "blocks",
        r"embed_positions": "positions",
        r"self_attn_layer_norm": "attention_norm",
        r"final_layer_norm": "feed_norm",
        r"self_attn\.q_proj": "query",
        r"self_attn\.k_proj": "key",
        r"self_attn\.v_proj": "value",
        r"self_attn\.out_proj": "out",
        r"fc1": "widen",
        r"fc2": "narrow",
    }

    def __init__(self, config: Mapping[str, Any], layers: int) -> None:
        super().__init__(config, layers)
        width, bands = self.width, self.bands = config["d_model"], config["num_mel_bins"]
        self.nats_per_unit = 4 * math.log(10)
        self.longest = 2 * _HOP * config["max_source_positions"]
        self.log_mel = LogMel(RATE, _FRAME, _HOP, bands)
        self.conv1 = nn.Conv1d(bands, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.positions = nn.Embedding(config["max_source_positions"], width)
        sizes = width, config["encoder_attention_heads"], config["encoder_ffn_dim"]
        # The last blocks care for words, and add nothing on other sounds.
        depth = min(layers or math.ceil(config["encoder_layers"] * 2 / 3), config["encoder_layers"])
        self.blocks = nn.ModuleList(Block(*sizes, 1e-5, key_bias=False) for _ in range(depth))

    def features(self, audio: Tensor) -> Tensor:
        """Return the normalised log-mel bands, as the model was trained on them."""
        mirrored = functional.pad(audio[:, None], (_FRAME // 2, _FRAME // 2), "reflect")[:, 0]
        bels = (self.log_mel.uncentred(mirrored)[..., :-1] / math.log(10)).clamp_min(-10)
        return bels.maximum(bels.amax((1, 2), keepdim=True) - 8) / 4 + 1

    def tokens(self, features: Tensor) -> Tensor:
        """Return the embedded features, with their positions added."""
        maps = functional.gelu(self.conv2(functional.gelu(self.conv1(features))))
        return maps.transpose(1, 2) + self.positions.weight[: maps.shape[2]]

    def frames_to_tokens(self, by_frame: Tensor) -> Tensor:
        """Return each token's value."""
        return by_frame[:, ::2]
