"""The encoders against transformers' own, and the head against scikit-learn's."""

import json

import numpy as np
import pytest
import torch
import transformers
from published import tiny_ast, tiny_whisper
from sklearn.linear_model import Ridge
from sounds import noise, tone

from earmark.datasets.clips import ABSENT, MASKED, PRESENT
from earmark.embeddings.hugging_face import load_transformer
from earmark.embeddings.layer_pooling import LayerPooling
from earmark.errors import EarmarkError
from earmark.estimators import ridge_head as head


def sweep(seconds):
    return tone(700, seconds) * np.linspace(0, 1, round(16000 * seconds), dtype="f4") + noise(
        seconds, level=0.02
    )


@torch.no_grad()
def test_whisper_gives_the_features_and_states_of_transformers(tmp_path):
    theirs, audio = tiny_whisper(tmp_path).model.encoder, sweep(2)
    ours = load_transformer(tmp_path, layers=3)
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    features = extractor(audio, sampling_rate=16000, return_tensors="pt").input_features
    torch.testing.assert_close(
        ours.features(torch.tensor(audio)[None]), features, atol=1e-3, rtol=0
    )
    expected, states = theirs(features, output_hidden_states=True), ours(features)
    torch.testing.assert_close(states[:2], list(expected.hidden_states[1:3]), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(theirs.layer_norm(states[2]), expected.last_hidden_state)
    assert len(load_transformer(tmp_path, layers=0).blocks) == 2


@torch.no_grad()
def test_the_spectrogram_transformer_gives_those_of_transformers(tmp_path):
    theirs, extractor = tiny_ast(tmp_path)
    ours = load_transformer(tmp_path, layers=0)
    audio = sweep(ours.longest / 16000)
    features = extractor(audio, sampling_rate=16000, return_tensors="pt").input_values
    torch.testing.assert_close(
        ours.features(torch.tensor(audio)[None]), features.mT, atol=1e-3, rtol=0
    )
    encoder = theirs.audio_spectrogram_transformer
    last = encoder.layernorm(ours(features.mT)[-1])
    torch.testing.assert_close(last, encoder(features).last_hidden_state, atol=1e-4, rtol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(("frames", "columns"), [(36, [3, 4, 5]), (46, [2, 3, 4, 5])])
def test_a_short_input_takes_the_middle_of_the_position_embeddings(tmp_path, frames, columns):
    tiny_ast(tmp_path)
    ours = load_transformer(tmp_path, layers=0)
    found = ours.tokens(torch.zeros(1, 128, frames))[0, 2:] - ours.projection.bias
    positions = ours.position_embeddings[0, 2:].reshape(12, 9, -1)
    torch.testing.assert_close(found, positions[:, columns].flatten(0, 1))


@pytest.mark.parametrize("make", [tiny_whisper, tiny_ast])
def test_gain_changes_only_the_level_and_silence_is_finite(make, tmp_path):
    make(tmp_path)
    pooled, audio = LayerPooling(load_transformer(tmp_path, 0)), torch.tensor(sweep(0.5))
    loud, quiet, silent = pooled(torch.stack([audio, audio / 100, audio * 0])[:, None])
    torch.testing.assert_close(loud[:-2], quiet[:-2], atol=1e-3, rtol=0)
    assert (loud - quiet)[-2:].tolist() == pytest.approx([np.log(100)] * 2, abs=1e-3)
    assert silent.isfinite().all()
    assert sum(size for size, _ in pooled.feature_groups()) == len(loud)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", json.dumps({"model_type": "bert"}), "is a 'bert' model"),
        ("config.json", json.dumps({"model_type": "whisper"}), "damaged or incomplete"),
        ("config.json", "{", "config.json is damaged"),
        ("model.safetensors", "cut", "damaged or incomplete"),
    ],
)
def test_a_bad_folder_is_named(tmp_path, name, content, cause):
    tiny_whisper(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(EarmarkError, match=cause):
        load_transformer(tmp_path, 0)


@pytest.mark.parametrize(("rows", "features", "anchors"), [(40, 90, 4096), (300, 12, 50)])
def test_ridge_equals_scikit_learns_on_the_unmasked_rows(monkeypatch, rows, features, anchors):
    monkeypatch.setattr(head, "_MAX_LANDMARKS", anchors)
    rng = np.random.default_rng(0)
    inputs = (rng.standard_normal((rows, features)) / features**0.5).astype("f4")
    inputs[1] = inputs[0]
    targets = rng.choice([ABSENT, PRESENT, MASKED], (rows, 3), p=[0.5, 0.3, 0.2])
    weights = rng.uniform(0.5, 2, rows).astype("f4")
    slopes, offsets = head.ridge_regression(*map(torch.tensor, (inputs, targets, weights)), 0.3)
    for column, own in enumerate(targets.T):
        known = own != MASKED
        expected = Ridge(0.3).fit(inputs[known], own[known] == PRESENT, weights[known])
        np.testing.assert_allclose(slopes[:, column], expected.coef_, atol=2e-3)
        assert offsets[column] == pytest.approx(expected.intercept_, abs=2e-3)
