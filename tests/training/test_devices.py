"""What is asked of accelerators, with mocks in their place."""

import pytest
import torch

from earmark import UsageError
from earmark.datasets.corpus import read_corpus
from earmark.models.spec import FrontEnd
from earmark.nn.logmel import LogMel
from earmark.training.features import load_features
from earmark.training.hardware import choose_hardware


@pytest.mark.parametrize(("asked", "used"), [("mps", "cpu"), ("mps:0", "cpu"), ("cuda", "cuda")])
def test_the_threads_that_compute_features_stay_off_mps(clips, tmp_path, monkeypatch, asked, used):
    devices = []
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    monkeypatch.setattr(LogMel, "to", lambda self, device: devices.append(device) or self)
    corpus = read_corpus(clips, None)
    load_features(corpus.clips, corpus.stats, FrontEnd(), torch.device(asked))
    assert [torch.device(device).type for device in devices] == [used]


def test_several_processes_stay_off_mps(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert choose_hardware(None, "auto").device.type == "cpu"
    with pytest.raises(UsageError, match="torchrun"):
        choose_hardware("mps", "auto")


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a torch without CUDA")
def test_a_torch_without_cuda_is_named():
    with pytest.raises(UsageError, match="built without CUDA"):
        choose_hardware("cuda:0", "auto")
