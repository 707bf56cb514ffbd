"""Google's YAMNet, read from its TFLite file into a torch module."""

import io
import zipfile
from typing import Any

import numpy as np
import tflite
import torch
from torch import Tensor, nn
from torch.nn import functional

FRAME_LENGTH, HOP_LENGTH = 400, 160
"""Of its spectrogram, in samples."""
WINDOW_FRAMES = 96
"""The length of the windows that it was trained on."""
_INTEGERS = {tflite.TensorType.INT8: "i1", tflite.TensorType.INT32: "<i4"}


class YamnetNetwork(nn.Module):
    """The convolutions and the classifier of the quantised TFLite file with this `content`.

    Attributes:
        convolutions: In order. The published model has 27.
        classifier: From the mean of the last convolution's maps to the logits of its classes.
        labels: The names of those classes.
    """

    def __init__(self, content: bytes) -> None:
        super().__init__()
        model = tflite.Model.GetRootAs(content)
        graph = model.Subgraphs(0)
        self.convolutions = nn.ModuleList()
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
            is_classifier = kind == "FULLY_CONNECTED" and len(self.convolutions) > 0
            if not (is_classifier or kind.endswith("CONV_2D")):
                continue
            given, *parameters = map(graph.Tensors, operator.InputsAsNumpy())
            weight, bias = (_dequantised(model, tensor) for tensor in parameters)
            layer: nn.Linear | nn.Conv2d
            if is_classifier:
                layer = self.classifier = nn.Linear(weight.shape[1], len(weight))
            else:
                groups = len(bias) if kind == "DEPTHWISE_CONV_2D" else 1
                weight = weight.permute((3, 0, 1, 2) if groups > 1 else (0, 3, 1, 2))
                stride = given.Shape(1) // graph.Tensors(operator.Outputs(0)).Shape(1)
                size = weight.shape[2]
                padding = size // 2 if stride == 1 else 0
                layer = nn.Conv2d(given.Shape(3), len(bias), size, stride, padding, groups=groups)
                self.convolutions.append(layer)
            layer.load_state_dict({"weight": weight, "bias": bias})
        names = zipfile.ZipFile(io.BytesIO(content)).read("yamnet_label_list.txt")
        self.labels = tuple(names.decode().splitlines())
        self.requires_grad_(False)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return each convolution's maps for log-mel `features` `(batch, 1, frames, bands)`."""
        maps = [features]
        for layer in self.convolutions:
            assert isinstance(layer, nn.Conv2d)
            # TensorFlow pads a strided convolution at the end alone.
            given = functional.pad(maps[-1], (0, 1, 0, 1)) if layer.stride[0] > 1 else maps[-1]
            maps.append(functional.relu6(layer(given), inplace=True))
        return maps[1:]


def _dequantised(model: Any, tensor: Any) -> Tensor:
    integers = model.Buffers(tensor.Buffer()).DataAsNumpy().view(_INTEGERS[tensor.Type()])
    shape, scheme = tensor.ShapeAsNumpy(), tensor.Quantization()
    along = [1] * len(shape)
    along[min(scheme.QuantizedDimension(), len(shape) - 1)] = -1
    zero, scale = (one.reshape(along) for one in (scheme.ZeroPointAsNumpy(), scheme.ScaleAsNumpy()))
    return torch.from_numpy(((integers.reshape(shape) - zero) * scale).astype(np.float32))
