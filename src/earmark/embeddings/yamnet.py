"""Google's YAMNet as an encoder of audio of any length, at eight depths."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.download import download
from earmark.embeddings.level_normalized_mel import LevelNormalizedMel, step_levels
from earmark.embeddings.step_encoder import StepEncoder
from earmark.embeddings.yamnet_network import FRAME_LENGTH, HOP_LENGTH, YamnetNetwork
from earmark.errors import EarmarkError, first_line
from earmark.files import cache_folder
from earmark.inference.model_info import AUDIO
from earmark.models.builtin_constants import FEATURES, LEVELS, STEP
from earmark.onnx_export.convert import trace

ADDRESS = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/tensorflow_lite_support/cc/test/testdata/task/audio/"
    "yamnet_audio_classifier_with_metadata.tflite"
)
DIGEST = "sha256:10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
# The convolutions whose outputs are used, counted from 1. The first two keep their bands.
_BANDED_LAYERS, _AVERAGED_LAYERS = (5, 9), (13, 17, 21, 23, 25, 27)
_STEP_FRAMES, _REACH_STEPS = STEP // HOP_LENGTH, 11


class _Steps(nn.Module):
    """Runs the network along the whole input, as overlapping windows would repeat its work."""

    def __init__(self, network: YamnetNetwork) -> None:
        super().__init__()
        self.front_end, self.network = LevelNormalizedMel(FRAME_LENGTH, HOP_LENGTH), network

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        features, levels = self.front_end(audio)
        maps, stride, dilation, depths = features.transpose(2, 3), 1, 1, []
        for number, layer in enumerate(self.network.convolutions, 1):
            assert isinstance(layer, nn.Conv2d)
            across, half = layer.stride[1], layer.kernel_size[0] // 2
            # Past one step, a stride in time becomes a dilation of the later layers.
            along = across if stride < _STEP_FRAMES else 1
            # Centred in time, so that step `i` lies at frame `16 * i`.
            padded = functional.pad(maps, (half * (across == 1), half, *[half * dilation] * 2))
            maps = functional.conv2d(
                padded, layer.weight, layer.bias, (along, across), 0, (dilation, 1), layer.groups
            ).clamp(0, 6)
            stride, dilation = stride * along, dilation * across // along
            if number in _BANDED_LAYERS:
                each = _STEP_FRAMES // stride
                pooled = functional.avg_pool2d(maps, (each + 1, 1), (each, 1), (each // 2, 0))
                depths.append(pooled.permute(0, 2, 3, 1).flatten(2))
            elif number in _AVERAGED_LAYERS:
                depths.append(maps.mean(3).transpose(1, 2))
        return torch.cat(depths, 2), step_levels(levels, _STEP_FRAMES)


def yamnet_encoder(path: Path | None) -> StepEncoder:
    """Return YAMNet from the TFLite file at `path`, or else from its maker's, downloaded once.

    Raises:
        EarmarkError: The file cannot be fetched, or is not YAMNet with quantised weights.
    """
    content = (path or download(ADDRESS, DIGEST, cache_folder() / "yamnet")).read_bytes()
    try:
        network = YamnetNetwork(content)
        if len(network.convolutions) != _AVERAGED_LAYERS[-1]:
            raise ValueError(f"it has {len(network.convolutions)} convolutions")
        example = {AUDIO: torch.zeros(2, 1, 6 * STEP)}
        graph = trace(_Steps(network), example, [FEATURES, LEVELS], (AUDIO, FEATURES, LEVELS))
    except Exception as error:  # Flatbuffers are read unchecked, and so can fail in any way.
        raise EarmarkError(
            f"{path}: damaged, or not YAMNet with quantised weights ({first_line(error)}). "
            "Use --backbone yamnet to download it."
        ) from error
    return StepEncoder("yamnet", graph, _REACH_STEPS)
