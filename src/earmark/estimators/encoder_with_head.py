"""An encoder and its head together: through the cache for scoring, or as one file to keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.embeddings.encoder import Encoder
from earmark.estimators.ridge_head import RidgeHead
from earmark.inference.model_info import AUDIO, EMBEDDING, LOGITS, ModelInfo
from earmark.inference.session import ModelSession
from earmark.onnx_export.convert import check_outputs_match, export_by_tracing, with_metadata
from earmark.onnx_export.graphs import join
from earmark.parallel import usable_cores

_OUTPUTS = [LOGITS, EMBEDDING]


class EncoderWithHead(ModelSession):
    """Gives the outputs of the merged model file, but takes embeddings from the cache."""

    def __init__(self, encoder: Encoder, head: RidgeHead, info: ModelInfo) -> None:
        self._head_graph = with_metadata(
            export_by_tracing(head, head.mean.expand(2, -1), _OUTPUTS), info
        )
        super().__init__(self._head_graph, encoder.name, threads=1)
        self._encoder, self._head = encoder, head

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        """Return the named outputs for audio `(batch, 1, samples)`."""
        return super().run(self._encoder.embed(audio), outputs)

    def to_onnx(self, probe: Samples) -> bytes:
        """Return the merged model file, once it is checked on the windows of `probe`."""
        joined = join(self._encoder.content, self._head_graph, {AUDIO: EMBEDDING})
        content = with_metadata(joined, self.info)
        expected = map(np.asarray, self._head(torch.from_numpy(self._encoder.embed(probe))))
        found = ModelSession(content, self._name, usable_cores()).run(probe, _OUTPUTS)
        check_outputs_match(self._name, dict(zip(_OUTPUTS, expected, strict=True)), found)
        return content
