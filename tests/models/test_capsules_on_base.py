import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sounds import RATE, recording

import earmark
from earmark.embeddings.builtin import builtin_encoder
from earmark.models.builtin_network import frozen_builtin_network
from earmark.models.registry import default_config

ON_BASE = {"primary": "base"}


def test_the_capsules_get_the_frames_of_the_packaged_encoder():
    audio = recording(2, [(0, 0.6, "mid"), (1, 1.5, "high")], 0).astype("f4")[None, None]
    model = default_config("capsule-lstm", ON_BASE).build(3).eval()
    model.standardize.fit(torch.zeros(0), model.log_mel(torch.from_numpy(audio)).max().item())
    given = []
    model.network.encoder.primary.poses.register_forward_pre_hook(lambda _, one: given.extend(one))
    with torch.no_grad():
        model(torch.from_numpy(audio))
    assert model.front_end.sample_rate == RATE
    # The two order the features differently, and the packaged one has 8 bits.
    ours = np.sort(given[0][0, :, 0].T.numpy() ** 2)
    packaged = np.sort(builtin_encoder().encode(audio)[0][0])
    assert np.linalg.norm(ours - packaged) < 0.05 * np.linalg.norm(packaged)


def test_training_learns_the_classes_and_leaves_the_encoder_alone(clips, tmp_path):
    settings = {**ON_BASE, "capsule_width": 4, "batch_size": 4}
    run = earmark.train(clips, tmp_path, model="capsule-gmm-lstm", settings=settings, folds=2)
    assert run.metrics["accuracy"] > 0.9
    (file,) = tmp_path.glob("*.safetensors")
    weights = load_file(file)
    for name, weight in frozen_builtin_network().state_dict().items():
        assert torch.equal(weights[f"network.encoder.primary.encoder.{name}"], weight)


def test_the_encoders_spectrogram_cannot_be_changed(clips, tmp_path):
    with pytest.raises(earmark.UsageError, match="spectrogram of its own"):
        earmark.train(clips, tmp_path, model="capsule-lstm", settings={**ON_BASE, "bands": 40})
