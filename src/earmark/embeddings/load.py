"""Opening a backbone as an encoder, by the kind of its source."""

from pathlib import Path

from earmark.embeddings.encoder import Encoder, OnnxEncoder, TorchEncoder
from earmark.embeddings.hugging_face import load_transformer
from earmark.embeddings.layer_pooling import LayerPooling
from earmark.embeddings.onnx_backbone import wrap
from earmark.embeddings.spec import BackboneSpec, TransferSettings
from earmark.embeddings.transformer import RATE
from earmark.errors import UsageError

_SHORTEST_S = 0.25


def open_encoder(spec: BackboneSpec, settings: TransferSettings, window_s: float) -> Encoder:
    """Load a backbone.

    Args:
        spec: Which one.
        settings: Its layers or, for an ONNX model, its sample rate and peak.
        window_s: The window in seconds, where the backbone leaves a choice.

    Returns:
        Its encoder.

    Raises:
        EarmarkError: The backbone cannot be read, or a setting does not suit it.
    """
    if isinstance(spec.source, Path) and spec.source.is_file():
        wrapped = wrap(spec.source, spec.output, settings, window_s)
        return OnnxEncoder(spec.name, wrapped.graph, wrapped.sample_rate, wrapped.window)
    if settings.sample_rate not in (0, RATE):
        raise UsageError(f"{spec.name} works at {RATE} Hz only.")
    if settings.peak:
        raise UsageError("The setting 'peak' is only for an ONNX backbone.")
    net = load_transformer(spec.source, settings.layers)
    window = min(round(max(window_s, _SHORTEST_S) * RATE), net.longest)
    return TorchEncoder(spec.name, LayerPooling(net), RATE, window)
