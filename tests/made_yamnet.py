"""A small TFLite file with YAMNet's layout and random weights."""

import io
import zipfile

import flatbuffers
import numpy as np
import tflite

OPERATORS = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"]
STRIDED = (1, 4, 8, 12, 24)
WIDTH = 8


def made_yamnet(path, layers=27):
    """Write the file, and return each convolution's real weights `(out, in, rows, columns)`."""
    build, rng = flatbuffers.Builder(), np.random.default_rng(0)
    buffers, tensors, operators, real = [], [], [], []

    def table(kind, **fields):
        made = {
            name: build.CreateNumpyVector(value) if isinstance(value, np.ndarray) else value
            for name, value in fields.items()
        }
        getattr(tflite, f"{kind}Start")(build)
        for name, value in made.items():
            getattr(tflite, f"{kind}Add{name}")(build, value)
        return build.EndObject()

    def vector(tables):
        build.StartVector(4, len(tables), 4)
        for one in reversed(tables):
            build.PrependUOffsetTRelative(one)
        return build.EndVector()

    def tensor(shape, integers=None, scales=(1.0,), axis=0):
        integers = np.zeros(1, "i1") if integers is None else integers
        buffers.append(table("Buffer", Data=np.frombuffer(integers.tobytes(), "u1")))
        scheme = table(
            "QuantizationParameters",
            Scale=np.array(scales, "f4"),
            ZeroPoint=np.zeros(len(scales), "i8"),
            QuantizedDimension=axis,
        )
        kind = tflite.TensorType.INT8 if integers.itemsize == 1 else tflite.TensorType.INT32
        fields = {"Type": kind, "Buffer": len(buffers) - 1, "Quantization": scheme}
        tensors.append(table("Tensor", Shape=np.array(shape, "i4"), **fields))
        return len(tensors) - 1

    def layer(kind, given, result, shape, axis):
        integers = rng.integers(-90, 127, shape).astype("i1")
        scales = rng.uniform(0.8, 1.2, shape[axis]) / 60 / (integers.size / shape[axis]) ** 0.5
        biases = tensor([shape[axis]], np.full(shape[axis], 3, "i4"), [0.1])
        inputs = np.array([given, tensor(shape, integers, scales, axis), biases], "i4")
        fields = {"Inputs": inputs, "Outputs": np.array([result], "i4")}
        operators.append(table("Operator", OpcodeIndex=OPERATORS.index(kind), **fields))
        return np.moveaxis(integers, axis, -1) * scales

    rows, columns, given = 96, 64, tensor([1, 96, 64, 1])
    for number in range(1, layers + 1):
        rows, columns = (size >> (number in STRIDED) for size in (rows, columns))
        result = tensor([1, rows, columns, WIDTH])
        if number % 2 == 0:
            weights = layer("DEPTHWISE_CONV_2D", given, result, (1, 3, 3, WIDTH), 3)
            real.append(weights.transpose(3, 0, 1, 2))
        else:
            shape = (WIDTH, 3, 3, 1) if number == 1 else (WIDTH, 1, 1, WIDTH)
            real.append(layer("CONV_2D", given, result, shape, 0).transpose(3, 2, 0, 1))
        given = result
    layer("FULLY_CONNECTED", given, tensor([1, 2]), (2, WIDTH), 0)
    numbers = (getattr(tflite.BuiltinOperator, name) for name in OPERATORS)
    codes = [table("OperatorCode", DeprecatedBuiltinCode=n, BuiltinCode=n) for n in numbers]
    graph = table("SubGraph", Tensors=vector(tensors), Operators=vector(operators))
    parts = {"OperatorCodes": vector(codes), "Subgraphs": vector([graph])}
    build.Finish(table("Model", Buffers=vector(buffers), **parts), b"TFL3")
    labels = io.BytesIO()
    with zipfile.ZipFile(labels, "w") as archive:
        archive.writestr("yamnet_label_list.txt", "Speech\nSiren\n")
    path.write_bytes(bytes(build.Output()) + labels.getvalue())
    return real
