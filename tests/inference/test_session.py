"""Opening a session: CUDA's libraries, and the cause of each failure."""

from types import SimpleNamespace

import onnxruntime
import pytest
from onnx import TensorProto, helper

from earmark import EarmarkError
from earmark.inference.session import OnnxSession

CUDA = "CUDAExecutionProvider"


def graph(operator="Abs", opset=17):
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy")
    body = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "graph", x, y)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(body, opset_imports=opsets, ir_version=8).SerializeToString()


@pytest.fixture
def calls(monkeypatch):
    """Stands in for onnxruntime-gpu, and notes what is called."""
    noted = []

    def preload():
        noted.append("preload")
        print("Skip loading")

    def session(*_, **__):
        noted.append("session")
        return SimpleNamespace(get_providers=lambda: [CUDA, "CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "get_available_providers", session().get_providers)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    noted.clear()
    return noted


def test_cudas_libraries_are_loaded_first_and_keep_off_standard_output(calls, capsys):
    OnnxSession(graph(), "m.onnx", 1, "cpu")
    OnnxSession(graph(), "m.onnx", 1, "cuda:1")
    assert calls == ["session", "preload", "session"]
    assert capsys.readouterr().out == ""


def test_a_failing_device_is_not_called_a_damaged_file(calls, monkeypatch):
    def session(*_, **__):
        raise RuntimeError("CUDA failure 2: out of memory\nat line 3")

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    with pytest.raises(EarmarkError, match=r"on cuda \(CUDA failure 2: out of memory\).*drivers"):
        OnnxSession(graph(), "m.onnx", 1, "cuda")


@pytest.mark.parametrize(("operator", "opset", "cause"), [("Abs", 999, "999"), ("New", 17, "New")])
def test_a_model_that_is_too_new_is_not_called_damaged(operator, opset, cause):
    with pytest.raises(EarmarkError, match=f"{cause}.*newer onnxruntime") as caught:
        OnnxSession(graph(operator, opset), "m.onnx", 1)
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"no model", graph()[:30], graph()[:2]])
def test_a_damaged_file_is_called_so(content):
    with pytest.raises(EarmarkError, match="damaged"):
        OnnxSession(content, "m.onnx", 1)
