"""From a torch model to one ONNX file, which is reloaded and compared before anyone gets it."""

import io
import logging
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from earmark.audio.decode import Samples
from earmark.errors import EarmarkError, first_line
from earmark.inference.chunks import WindowSpec
from earmark.inference.model_info import (
    AUDIO,
    INFO_KEY,
    STEP_LOGITS,
    WINDOW_LOGITS,
    ModelInfo,
)
from earmark.inference.session import ModelSession
from earmark.models.spec import SoundModel

OPSET = 17
_TIME_AXES = {AUDIO: "samples", WINDOW_LOGITS: "windows"}
_TOLERANCE = 0.01  # The largest error in an exported output, relative to 1 plus its peak value.


class _AllOutputs(nn.Module):
    def __init__(self, model: SoundModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.all_outputs(audio).values())


def window_spec_of(model: SoundModel) -> WindowSpec:
    """Return the window, hop and context, in samples, with which `model` scores long audio."""
    front, network = model.front_end, model.network
    if not network.stride_frames:
        return WindowSpec.half_overlapping(front.window, front.channels)
    hop = network.stride_frames * front.hop_length
    reach = network.context_frames * front.hop_length + model.log_mel.fft_length
    return WindowSpec(front.window, hop, -(-reach // hop) * hop, front.channels)


def export(model: SoundModel, info: ModelInfo, probe: Samples) -> bytes:
    """Convert `model` to an ONNX file's content, with `info` as its metadata.

    ONNX Runtime and torch are compared on `probe`, a few windows `(batch, channels, samples)`.

    Raises:
        EarmarkError: The model cannot be exported, or the outputs differ.
    """
    graph = with_metadata(_convert(model, info), info)
    session = ModelSession(graph, info.name, threads=1)
    # Tracing used two windows; other sizes show whether the graph took that for granted.
    inputs = [probe, probe[:1]]
    if WINDOW_LOGITS in session.outputs:
        inputs.append(np.concatenate(list(probe), axis=1)[None])
    for audio in inputs:
        _compare(model, session, audio)
    return graph


def with_metadata(graph: bytes, info: ModelInfo, others: Mapping[str, str] | None = None) -> bytes:
    """Return the ONNX file `graph` with its metadata replaced by `info` and `others`."""
    proto = onnx.load_from_string(graph)
    onnx.helper.set_model_props(proto, {**(others or {}), INFO_KEY: info.to_json()})
    return bytes(proto.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporters' warnings, since the comparison afterwards finds any real fault."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        yield


def _convert(model: SoundModel, info: ModelInfo) -> bytes:
    example = torch.zeros(2, info.channels, info.window)
    converter = export_by_tracing if model.network.is_built_in else _by_torch_export
    with _quietly():
        try:
            return converter(_AllOutputs(model).eval(), example, list(model.all_outputs(example)))
        except Exception as error:  # A user's network can fail in any way.
            cause = first_line(error.__cause__ or error)
            raise EarmarkError(f"{info.name} cannot be exported to ONNX: {cause}") from error


def export_by_tracing(module: nn.Module, example: Tensor, outputs: list[str]) -> bytes:
    """Convert `module` to ONNX by tracing it on the audio `example`, and name its `outputs`.

    This is several times faster than `torch.export`, which counts as every fold is exported.
    """
    timed = (AUDIO, WINDOW_LOGITS, STEP_LOGITS) if WINDOW_LOGITS in outputs else ()
    return trace(module, {AUDIO: example}, outputs, timed)


@_quietly()
def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: list[str], timed: Collection[str]
) -> bytes:
    """Convert `module` to an ONNX file's content, for any size of batch.

    Args:
        module: It returns its outputs as a tuple.
        inputs: An example of each argument, under its name in the graph.
        outputs: The names of the results.
        timed: The inputs and outputs that may have any length. Time is the last axis of the audio,
            and the second axis of the others.
    """
    axes = {name: {0: "batch"} for name in (*inputs, *outputs)}
    for name in timed:
        axes[name][2 if name == AUDIO else 1] = _TIME_AXES.get(name, "steps")
    file = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        file,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=OPSET,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=axes,
        do_constant_folding=False,  # It would store the Fourier basis.
    )
    return file.getvalue()


def _by_torch_export(module: nn.Module, example: Tensor, outputs: list[str]) -> bytes:
    """Convert with `torch.export`, which supports far more operations than tracing does."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        module,
        (example,),
        input_names=[AUDIO],
        output_names=outputs,
        dynamic_shapes=({0: "batch"},),
        optimize=False,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # Stack traces, with the user's file paths.
    return bytes(proto.SerializeToString())


def _compare(model: SoundModel, session: ModelSession, audio: Samples) -> None:
    with torch.no_grad():
        expected = model.all_outputs(torch.from_numpy(audio))
    try:
        found = session.run(audio, list(expected))
    except EarmarkError as error:
        raise EarmarkError(f"The export of {error}") from error
    check_outputs_match(
        session.info.name, {key: value.numpy() for key, value in expected.items()}, found
    )


def check_outputs_match(
    name: str, expected: Mapping[str, Samples], found: Sequence[Samples]
) -> None:
    """Raise `EarmarkError` unless the outputs `found` for the model `name` match `expected`."""
    for (output, wanted), got in zip(expected.items(), found, strict=True):
        allowed = _TOLERANCE * (1 + np.abs(wanted).max())
        if got.shape != wanted.shape or not np.abs(got - wanted).max() <= allowed:
            raise EarmarkError(
                f"{name}: the exported {output} differ from the network's, so no model was saved. "
                "Avoid random draws and branches on values in its forward pass."
            )
