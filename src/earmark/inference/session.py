"""A model file, opened in ONNX Runtime."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import onnxruntime

from earmark.audio.decode import Samples
from earmark.errors import EarmarkError, UsageError, first_line
from earmark.inference.chunks import WindowSpec
from earmark.inference.class_subset import class_columns, with_columns
from earmark.inference.model_info import AUDIO, INFO_KEY, LOGITS, WINDOW_LOGITS, ModelInfo

_LARGE_BLOCK_BYTES = 16 << 20
# For a smaller model, opening a second session costs more than its threads save.
_LARGE_MODEL_BYTES = 50 << 20
_CPU = "CPUExecutionProvider"
_PROVIDERS = {"cpu": _CPU, "cuda": "CUDAExecutionProvider", "mps": "CoreMLExecutionProvider"}
_NOT_A_MODEL = ("INVALID_PROTOBUF", "No graph was found")


def _providers(device: str) -> list[tuple[str, dict[str, str]]]:
    kind, _, number = device.partition(":")
    if _PROVIDERS.get(kind) not in onnxruntime.get_available_providers():
        raise UsageError(
            f"The device '{device}' is not available for prediction. "
            "Use cpu, mps on a Mac, or cuda with onnxruntime-gpu in place of onnxruntime."
        )
    # TF32 would round the Fourier transform, and with it drown the quiet bands.
    options = {"device_id": number or "0", "use_tf32": "0"} if kind == "cuda" else {}
    return list({_PROVIDERS[kind]: options, _CPU: {}}.items())


def _opening_error(name: str, device: str, error: Exception) -> EarmarkError:
    cause = first_line(error)
    if any(sign in cause for sign in _NOT_A_MODEL):
        return EarmarkError(f"{name}: damaged, or not an ONNX model.")
    remedy = (
        "It may need a newer onnxruntime" if device == "cpu" else "Check its drivers, or use cpu"
    )
    return EarmarkError(f"{name}: ONNX Runtime cannot open it on {device} ({cause}). {remedy}.")


class OnnxSession:
    """An ONNX model's session. Safe to call from several threads.

    Args:
        model: The file's content.
        name: What messages call it.
        threads: How many one call may use.
        device: `cpu`, `mps`, `cuda` or `cuda:N`.

    Raises:
        EarmarkError: The file is damaged, or cannot be opened on the device.
    """

    def __init__(self, model: bytes, name: str, threads: int, device: str = "cpu") -> None:
        providers = _providers(device)
        if device.startswith("cuda"):  # Without this it misses the libraries that pip installed.
            with redirect_stdout(sys.stderr):  # It prints, and results may go to standard output.
                onnxruntime.preload_dlls()
        # Once glibc has freed a block this large, it reuses smaller ones. Otherwise every chunk's
        # arrays come fresh from the system, which takes some 5% of `detect`'s time.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Spinning threads would take the cores from decoding.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, providers, enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise _opening_error(name, device, error) from error
        if providers[0][0] not in self._session.get_providers():
            raise UsageError(f"ONNX Runtime could not start on {device}. Check its drivers.")
        self._name = name

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        """Return the named outputs for audio `(batch, channels, samples)`."""
        try:
            return list(self._session.run(list(outputs), {AUDIO: audio}))
        except Exception as error:
            cause = first_line(error)
            raise EarmarkError(
                f"{self._name}: fails on {audio.shape} samples ({cause})."
            ) from error


class ModelSession(OnnxSession):
    """The session of a model that earmark made, with its metadata.

    With `classes`, its labels and logits are only those of the classes that are so named.

    Attributes:
        info: What the file says about itself.
        outputs: The names of its outputs.
        window_spec: How it lays windows over audio.
        columns: Where the kept classes are among the file's own, or `None` if all are kept.
        averages_windows: Whether a step waits for all the windows that cover it.
    """

    averages_windows = True

    def __init__(
        self,
        model: bytes,
        name: str,
        threads: int,
        device: str = "cpu",
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__(model, name, threads, device)
        self._model, self._device, self._classes = model, device, classes
        self._threaded: dict[int, ModelSession] = {}
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        if INFO_KEY not in self.metadata or LOGITS not in shapes:
            raise EarmarkError(f"{name}: an ONNX model, but not one that earmark made.")
        info = self.info = ModelInfo.from_json(self.metadata[INFO_KEY], name)
        self.outputs = tuple(shapes)
        context = max(info.context, info.hop) * (WINDOW_LOGITS in shapes)
        self.window_spec = WindowSpec(
            info.window, info.hop, context, info.channels, info.lookahead, info.padding
        )
        if isinstance(width := shapes[LOGITS][-1], int) and width != len(self.info.labels):
            raise EarmarkError(f"{name}: its labels do not match its outputs.")
        self.columns = class_columns(info, classes) if classes else None
        if self.columns:
            self.info = with_columns(info, self.columns)

    def run(self, audio: Samples, outputs: Sequence[str]) -> list[Any]:
        """Return the named outputs for audio `(batch, channels, samples)`."""
        return [
            found[..., self.columns] if self.columns and name.endswith(LOGITS) else found
            for name, found in zip(outputs, super().run(audio, outputs), strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a cluster's worker as the model's bytes."""
        return ModelSession, (self._model, self._name, 1, self._device, self._classes)

    def with_threads(self, threads: int) -> ModelSession:
        """Return the fastest session for a lone call that may use so many threads."""
        if self._device != "cpu" or len(self._model) <= _LARGE_MODEL_BYTES:
            return self
        if threads not in self._threaded:
            self._threaded[threads] = ModelSession(
                self._model, self._name, threads, "cpu", self._classes
            )
        return self._threaded[threads]
