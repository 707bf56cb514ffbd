"""From a torch model to one ONNX file, which is reloaded and compared before anyone gets it."""

import io
import warnings
from collections.abc import Iterable

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from earmark.audio.decode import Samples
from earmark.errors import EarmarkError
from earmark.inference.contract import AUDIO, INFO_KEY, SEEN_KEY, WINDOW_LOGITS, ModelInfo
from earmark.inference.engine import Engine
from earmark.models.spec import SoundModel

_OPSET = 17
_TOLERANCE = 0.01


class _AllOutputs(nn.Module):
    def __init__(self, model: SoundModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.describe(audio).values())


def window_steps(model: SoundModel) -> tuple[int, int]:
    """The contract's `hop` and `context`, in samples."""
    front, network = model.front_end, model.network
    if not network.stride_frames:
        return front.window // 2, 0
    hop = network.stride_frames * front.hop_length
    reach = network.context_frames * front.hop_length + model.log_mel.fft_length
    return hop, -(-reach // hop) * hop


def export(model: SoundModel, info: ModelInfo, probe: Samples) -> bytes:
    """`probe` holds a few windows `(batch, channels, samples)` to compare the two on."""
    graph = with_metadata(_trace(model, info), info)
    engine = Engine(graph, info.name, threads=1)
    # Tracing used two windows; other sizes show whether the graph took that for granted.
    inputs = [probe, probe[:1]]
    if WINDOW_LOGITS in engine.outputs:
        inputs.append(np.concatenate(list(probe), axis=1)[None])
    for audio in inputs:
        _compare(model, engine, audio)
    return graph


def with_metadata(graph: bytes, info: ModelInfo, seen_digests: Iterable[str] = ()) -> bytes:
    proto = onnx.load_from_string(graph)
    seen = " ".join(sorted(set(seen_digests)))
    onnx.helper.set_model_props(proto, {INFO_KEY: info.to_json(), SEEN_KEY: seen})
    return bytes(proto.SerializeToString())


def _trace(model: SoundModel, info: ModelInfo) -> bytes:
    example = torch.zeros(2, info.channels, info.window)
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        # The tracer warns of what might go wrong; the comparison afterwards finds what did.
        warnings.simplefilter("ignore")
        try:
            names = list(model.describe(example))
            axes = {name: {0: "batch"} for name in (AUDIO, *names)}
            if WINDOW_LOGITS in names:
                axes[AUDIO][2], axes[WINDOW_LOGITS][1] = "samples", "windows"
            # The tracing exporter is several times faster than the newer one, which counts when
            # every fold is exported. Without folding, the Fourier basis stays out of the file.
            torch.onnx.export(
                _AllOutputs(model).eval(),
                (example,),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=_OPSET,
                input_names=[AUDIO],
                output_names=names,
                dynamic_axes=axes,
                do_constant_folding=False,
            )
        except Exception as error:  # A user's network can fail in any way.
            cause = str(error).strip().partition("\n")[0]
            raise EarmarkError(f"{info.name} cannot be exported to ONNX: {cause}") from error
    return file.getvalue()


def _compare(model: SoundModel, engine: Engine, audio: Samples) -> None:
    with torch.no_grad():
        expected = model.describe(torch.from_numpy(audio))
    name = engine.info.name
    try:
        found = engine.run(audio, list(expected))
    except Exception as error:  # ONNX Runtime's errors share no other base class.
        raise EarmarkError(f"{name}: its export fails on {len(audio)} clips ({error}).") from error
    for (output, wanted), got in zip(expected.items(), found, strict=True):
        allowed = _TOLERANCE * (1 + wanted.abs().max().item())
        if got.shape != wanted.shape or not np.abs(got - wanted.numpy()).max() <= allowed:
            raise EarmarkError(
                f"{name}: the exported {output} differ from the network's, so no model was saved. "
                "Avoid random draws and branches on values in its forward pass."
            )
