"""The interface of a frozen encoder, which runs in ONNX Runtime and caches its embeddings."""

import functools
import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from earmark.audio.decode import Samples
from earmark.embeddings.augment import augment_waveform
from earmark.errors import EarmarkError, UsageError
from earmark.inference.model_info import EMBEDDING
from earmark.inference.session import OnnxSession
from earmark.onnx_export.convert import check_outputs_match, export_by_tracing
from earmark.training import cache

# Part of every cache key. Raise it when the same weights come to give other embeddings.
_CACHE_VERSION = 2
FeatureGroups = list[tuple[int, float]]
"""The size of each run of features in an embedding, and its weight in the head."""


class EmbeddingModule(nn.Module, ABC):
    """A torch module from audio `(batch, 1, samples)` to embeddings `(batch, features)`."""

    @abstractmethod
    def config_for_cache_key(self) -> str:
        """Return what, besides the weights, decides the embeddings."""

    @abstractmethod
    def feature_groups(self) -> FeatureGroups:
        """Return how the embedding is made up."""

    @abstractmethod
    def blocks(self) -> list[nn.Module]:
        """Return the layers in order, of which fine-tuning trains the last."""


class Encoder(ABC):
    """Embeds windows of mono audio. Safe to call from several threads.

    Args:
        name: What messages call it.
        identity: The bytes that decide its embeddings, which key the cache.
        sample_rate: In Hz.
        window: A window's length in samples.
    """

    def __init__(
        self, name: str, identity: Iterable[bytes | memoryview], sample_rate: int, window: int
    ) -> None:
        self.name, self.sample_rate, self.window = name, sample_rate, window
        digest = hashlib.sha256(repr((_CACHE_VERSION, window)).encode())
        for part in identity:
            digest.update(part)
        self.digest, self._lock = digest.hexdigest(), threading.Lock()

    @property
    @abstractmethod
    def content(self) -> bytes:
        """An ONNX model from `audio` to `embedding`."""

    @abstractmethod
    def feature_groups(self) -> FeatureGroups:
        """Return how the embedding is made up."""

    def tunable_module(self) -> EmbeddingModule:
        """Return the module to fine-tune, or raise `UsageError` if there is none."""
        raise UsageError(f"{self.name} cannot be fine-tuned. Leave out --fine-tune.")

    def embed(self, windows: Samples, copy: int = 0) -> Samples:
        """Return `(windows, features)` for `(windows, 1, samples)`.

        Each `copy` above 0 is another augmentation of the windows.
        """
        return np.stack([self._cached(window, copy) for window in windows])

    @abstractmethod
    def _check(self, session: OnnxSession, noise: Samples) -> None:
        """Raise `EarmarkError` if the session does not embed the noise as it should."""

    @functools.cached_property
    def _session(self) -> OnnxSession:
        """Opened only once something is not in the cache."""
        session = OnnxSession(self.content, self.name, threads=1)
        self._check(
            session, np.random.default_rng(0).standard_normal((1, 1, self.window), np.float32)
        )
        return session

    def _cached(self, window: Samples, copy: int) -> Samples:
        key = hashlib.sha256(f"{self.digest} {copy}".encode() + window.tobytes()).hexdigest()
        if (stored := cache.read(cache.entry(key))) is not None:
            return np.frombuffer(stored, np.float32)
        if copy:
            window = augment_waveform(window[0], np.random.default_rng(int(key, 16)))[None]
        with self._lock:
            session = self._session
        embedding = session.run(window[None], [EMBEDDING])[0][0]
        if not np.isfinite(embedding).all():
            raise EarmarkError(f"{self.name} gives embeddings that are not finite.")
        cache.write(cache.entry(key), embedding.tobytes())
        return embedding


class OnnxEncoder(Encoder):
    """An encoder that is given as the `content` of an ONNX model."""

    def __init__(self, name: str, content: bytes, sample_rate: int, window: int) -> None:
        super().__init__(name, [content], sample_rate, window)
        self._content = content

    @property
    def content(self) -> bytes:
        """The model as it was given."""
        return self._content

    def feature_groups(self) -> FeatureGroups:
        """Return one group of all features."""
        return [(self.embed(np.zeros((1, 1, self.window), np.float32)).shape[1], 1.0)]

    def _check(self, session: OnnxSession, noise: Samples) -> None:
        if not session.run(0.1 * noise, [EMBEDDING])[0].any():
            raise EarmarkError(f"{self.name} gives embeddings that are zero or not finite.")


class TorchEncoder(Encoder):
    """An encoder that is given as a torch `module`, and exported when it is first needed."""

    def __init__(self, name: str, module: EmbeddingModule, sample_rate: int, window: int) -> None:
        weights = (weight.contiguous().numpy().data for weight in module.parameters())
        super().__init__(
            name, [module.config_for_cache_key().encode(), *weights], sample_rate, window
        )
        self._module = module

    @functools.cached_property
    def content(self) -> bytes:
        """The exported module."""
        return export_by_tracing(self._module, torch.zeros(2, 1, self.window), [EMBEDDING])

    def feature_groups(self) -> FeatureGroups:
        """Return the module's."""
        return self._module.feature_groups()

    def tunable_module(self) -> EmbeddingModule:
        """Return the module."""
        return self._module

    def _check(self, session: OnnxSession, noise: Samples) -> None:
        expected = {EMBEDDING: self._module(torch.from_numpy(noise)).numpy()}
        check_outputs_match(self.name, expected, session.run(noise, [EMBEDDING]))
