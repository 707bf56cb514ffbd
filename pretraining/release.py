"""Write a checkpoint as the package's starter.onnx, whose convolutions are the base encoder.

The convolutions are quantised to 8-bit arithmetic, with ranges measured on training audio.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from corpus import Corpus
from distil import Settings, Student, load_student
from mixing import Mixer
from onnxruntime import quantization
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from teacher import WINDOW, WINDOW_STEPS, Teacher
from torch import Tensor, nn
from torch.nn import functional

from earmark.embeddings.builtin import OTHER_SOUNDS_FILE, encoder_graph
from earmark.embeddings.level_normalized_mel import LevelNormalizedMel, step_levels
from earmark.embeddings.step_encoder import StepEncoder, window_spec_for
from earmark.estimators.step_head import pooled
from earmark.files import STARTER_FILE
from earmark.inference.model_info import (
    AUDIO,
    EMBEDDING,
    LOGITS,
    STEP_LOGITS,
    WINDOW_LOGITS,
    Calibration,
    ModelInfo,
)
from earmark.models.builtin_constants import (
    DEPTHS,
    FRAME_LENGTH,
    HOP_LENGTH,
    LEVELS,
    RATE,
    RECEPTIVE_RADIUS_STEPS,
    STEP,
    STEP_FRAMES,
)
from earmark.models.builtin_network import blocks_of
from earmark.onnx_export.convert import trace, with_metadata
from earmark.onnx_export.graphs import fold_constants

_OUTPUTS = [LOGITS, EMBEDDING, WINDOW_LOGITS, STEP_LOGITS]
_CALIBRATION_EXAMPLES, _SMOOTHING_STEPS = 256, 5
_CLUSTERED_EXAMPLES, _OTHER_SOUNDS = 4000, 256
_THRESHOLDS = (0.2, 0.4)  # For clips and for events. The teacher's scores are seldom high.
# A few logits fall under -300, and a range that held them would make the rest far too coarse.
_LOGIT_RANGE = {"/classifier/Conv_output_0": [{"rmin": np.float32(-20), "rmax": np.float32(10)}]}
_SILENCE_PEAK = 10 ** (-70 / 20)
_CREDIT = (
    "Distilled from Google's YAMNet (Apache-2.0) on audio from Debian's packages. "
    "The class names are AudioSet's (CC BY-SA 4.0)."
)


class Starter(nn.Module):
    """From audio to the outputs of a model file, followed by the tensors that `base` takes."""

    def __init__(self, student: Student) -> None:
        super().__init__()
        self.front_end = LevelNormalizedMel(FRAME_LENGTH, HOP_LENGTH)
        self.network, linear = student.network, student.classifier
        # The classifier is linear, so it can come before the mean over a window.
        self.classifier = nn.Conv2d(linear.in_features, linear.out_features, 1)
        self.classifier.load_state_dict(
            {"weight": linear.weight[..., None, None], "bias": linear.bias}
        )

    def forward(self, audio: Tensor) -> tuple[Tensor, ...]:
        features, levels = self.front_end(audio)
        _, *depths = self.network(features)
        steps = self.classifier(depths[-1])
        windows = functional.avg_pool2d(steps[..., 1:], (1, WINDOW_STEPS), 1)
        size, padding = (1, _SMOOTHING_STEPS), (0, _SMOOTHING_STEPS // 2)
        smoothed = functional.avg_pool2d(steps, size, 1, padding, count_include_pad=False)
        return (
            windows.amax((2, 3)),
            depths[-1].mean((2, 3)),
            windows.squeeze(2).transpose(1, 2),
            smoothed.squeeze(2).transpose(1, 2),
            step_levels(levels, STEP_FRAMES),
            *depths,
        )


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, mixer: Mixer) -> None:
        rng = np.random.default_rng(0)
        batches = range(_CALIBRATION_EXAMPLES // 16)
        self._batches = (np.stack([mixer.example(rng) for _ in range(16)]) for _ in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        batch = next(self._batches, None)
        return None if batch is None else {AUDIO: batch[:, None]}


def quantised(starter: Starter, mixer: Mixer) -> bytes:
    """Return the ONNX file of `starter`, with 8-bit convolutions."""
    for block in blocks_of(starter.network).values():
        block[0], block[1] = nn.utils.fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
    example, names = {AUDIO: torch.zeros(2, 1, WINDOW)}, [*_OUTPUTS, LEVELS, *DEPTHS]
    model = onnx.load_from_string(trace(starter, example, names, (AUDIO, *_OUTPUTS[2:])))
    del model.graph.output[len(_OUTPUTS) :]
    nodes = [
        node.name
        for node in model.graph.node
        if node.op_type in ("Conv", "Relu", "Add")
        # With its single input channel, the first convolution is faster in floats.
        and re.match("/(network/[a-z]+/(?!early.0/)|classifier)", node.name)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        quantization.quantize_static(
            model,
            path := Path(scratch, "quantised.onnx"),
            _Examples(mixer),
            per_channel=True,
            reduce_range=True,  # With all 8 bits, the sums saturate on processors without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=nodes,
            extra_options={"CalibMovingAverage": True, "TensorQuantOverrides": _LOGIT_RANGE},
        )
        # With its constants folded, the file opens twice as fast.
        return fold_constants(path.read_bytes()).SerializeToString()


def write_other_sounds(mixer: Mixer) -> None:
    """Store k-means centres of the released encoder's pooled activations on training audio."""
    encoder, rng, rows = (
        StepEncoder("base", encoder_graph(), RECEPTIVE_RADIUS_STEPS),
        np.random.default_rng(5),
        [],
    )
    for _ in range(_CLUSTERED_EXAMPLES // 16):
        audio = np.stack([mixer.example(rng) for _ in range(16)], dtype=np.float32)[:, None]
        features, levels = map(torch.from_numpy, encoder.encode(audio))
        rows.append(pooled(features.sqrt(), levels).numpy())
    rows, means = np.concatenate(rows), KMeans(_OTHER_SOUNDS, random_state=0)
    steps = StandardScaler(), Normalizer(), PCA(64, random_state=0), means
    clusters = make_pipeline(*steps).fit_predict(rows)
    centres = np.stack([rows[clusters == one].mean(0) for one in np.unique(clusters)])
    scale = centres.max(0) / 255 + 1e-12
    np.savez(OTHER_SOUNDS_FILE, codes=np.rint(centres / scale).astype(np.uint8), scale=scale)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the working folder of pretraining")
    parser.add_argument("yamnet", type=Path, help="the teacher's .tflite file")
    parser.add_argument("checkpoint", type=Path)
    given, settings = parser.parse_args(), Settings()
    labels = Teacher(given.yamnet).network.labels
    mixer = Mixer(Corpus.open(given.folder), 3 * WINDOW, settings.balance, settings.synthetic)
    content = quantised(Starter(load_student(given.checkpoint)).eval(), mixer)
    # The pauses in a recording are not what it holds.
    by_clip, by_event = (
        tuple(1.0 if label == "Silence" else usual for label in labels) for usual in _THRESHOLDS
    )
    info = ModelInfo(
        "starter",
        labels,
        multi_label=True,
        sample_rate=RATE,
        **vars(
            window_spec_for(WINDOW_STEPS * STEP, RECEPTIVE_RADIUS_STEPS + _SMOOTHING_STEPS // 2)
        ),
        needed_hz=0.0,
        silence_peak=_SILENCE_PEAK,
        calibration=Calibration(thresholds=by_clip, event_thresholds=by_event),
        credit=_CREDIT,
    )
    STARTER_FILE.write_bytes(with_metadata(content, info))
    write_other_sounds(mixer)


if __name__ == "__main__":
    main()
