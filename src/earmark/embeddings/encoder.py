"""A frozen backbone in ONNX Runtime, with each window's embedding cached."""

import functools
import hashlib
import threading
from pathlib import Path

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.embeddings.augment import augment_waveform
from earmark.embeddings.hugging_face import load_transformer
from earmark.embeddings.layer_pooling import LayerPooling
from earmark.embeddings.onnx_backbone import wrap
from earmark.embeddings.spec import BackboneSpec, TransferSettings
from earmark.embeddings.transformer import RATE
from earmark.errors import EarmarkError, UsageError
from earmark.inference.model_info import EMBEDDING
from earmark.inference.session import OnnxSession
from earmark.onnx_export.convert import check_outputs_match, export_by_tracing
from earmark.training import cache

_LAYOUT_VERSION = 2
_SHORTEST_S = 0.25


class Encoder:
    """Safe to call from several threads. Its graph is built only once something is not cached."""

    def __init__(
        self, name: str, model: LayerPooling | bytes, sample_rate: int, window: int
    ) -> None:
        self.name, self.model, self.sample_rate, self.window = name, model, sample_rate, window
        identity = hashlib.sha256(repr((_LAYOUT_VERSION, window)).encode())
        if isinstance(model, bytes):
            identity.update(model)
        else:
            identity.update(repr(model.net.config).encode())
            for weight in model.parameters():
                identity.update(weight.numpy().data)
        self.digest, self._lock = identity.hexdigest(), threading.Lock()

    @functools.cached_property
    def content(self) -> bytes:
        """An ONNX model from `audio` to `embedding`."""
        if isinstance(self.model, bytes):
            return self.model
        return export_by_tracing(self.model, torch.zeros(2, 1, self.window), [EMBEDDING])

    @functools.cached_property
    def _graph(self) -> OnnxSession:
        graph = OnnxSession(self.content, self.name, threads=1)
        probe = np.random.default_rng(0).standard_normal((1, 1, self.window), np.float32)
        if isinstance(self.model, LayerPooling):
            expected = {EMBEDDING: self.model(torch.from_numpy(probe)).numpy()}
            check_outputs_match(self.name, expected, graph.run(probe, [EMBEDDING]))
        elif not graph.run(0.1 * probe, [EMBEDDING])[0].any():
            raise EarmarkError(f"{self.name} gives embeddings that are zero or not finite.")
        return graph

    def embed(self, windows: Samples, copy: int = 0) -> Samples:
        """`(windows, 1, samples)` to `(windows, features)`. Each `copy` above 0 is altered."""
        return np.stack([self._cached(window, copy) for window in windows])

    def _cached(self, window: Samples, copy: int) -> Samples:
        key = hashlib.sha256(f"{self.digest} {copy}".encode() + window.tobytes()).hexdigest()
        if (stored := cache.read(cache.entry(key))) is not None:
            return np.frombuffer(stored, np.float32)
        if copy:
            window = augment_waveform(window[0], np.random.default_rng(int(key, 16)))[None]
        with self._lock:
            graph = self._graph
        embedding = graph.run(window[None], [EMBEDDING])[0][0]
        if not np.isfinite(embedding).all():
            raise EarmarkError(f"{self.name} gives embeddings that are not finite.")
        cache.write(cache.entry(key), embedding.tobytes())
        return embedding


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
        foreign = wrap(spec.source, spec.output, settings, window_s)
        return Encoder(spec.name, foreign.graph, foreign.sample_rate, foreign.window)
    if settings.sample_rate not in (0, RATE):
        raise UsageError(f"{spec.name} works at {RATE} Hz only.")
    if settings.peak:
        raise UsageError("The setting 'peak' is only for an ONNX backbone.")
    net = load_transformer(spec.source, settings.layers)
    window = min(round(max(window_s, _SHORTEST_S) * RATE), net.longest)
    return Encoder(spec.name, LayerPooling(net), RATE, window)
