import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sounds import class_folders, noise, sound, tone, write
from torch.nn import functional

from earmark.datasets.clips import PRESENT
from earmark.datasets.corpus import read_corpus
from earmark.evaluation.calibration import calibrate
from earmark.models import compact
from earmark.models.registry import default_config
from earmark.models.spec import FrontEnd, Recipe
from earmark.nn import LogMel
from earmark.training import cache, features
from earmark.training.activity import activity_of
from earmark.training.features import Features, load_features, stream_features
from earmark.training.losses import multi_label_loss, single_label_loss
from earmark.training.muon import orthogonalise
from earmark.training.requirements import _level_separates, requirements_of
from earmark.training.sampler import CropSampler
from earmark.training.training_set import TrainingSet


@given(st.lists(st.integers(1, 200_000), max_size=4), st.integers(0, 3000))
def test_streamed_features_equal_the_layers(sizes, padding):
    layer, audio = LogMel(16000, 512, 320, 16), noise(20)
    expected = layer(torch.from_numpy(np.pad(audio, (0, padding)))).T
    blocks = np.split(audio[:, None], np.cumsum(sizes))
    found = np.concatenate(list(stream_features(layer, blocks, 1, len(expected))))
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    computed, compute = [], features._write
    monkeypatch.setattr(features, "_write", lambda *a: computed.append(compute(*a)))

    def times_computed(folder, bands=8):
        corpus = read_corpus(folder, None)
        load_features(corpus.clips, corpus.stats, FrontEnd(bands=bands))
        return len(computed)

    assert times_computed(class_folders(tmp_path / "a", clips=1)) == 1
    assert times_computed((tmp_path / "a").rename(tmp_path / "b")) == 1
    next((tmp_path / "cache").iterdir()).write_bytes(b"cut short")
    assert times_computed(tmp_path / "b") == 2
    with next((tmp_path / "cache").iterdir()).open("rb+") as entry:
        entry.write(b"same size")
    assert times_computed(tmp_path / "b") == 3
    assert times_computed(tmp_path / "b", bands=9) == 4
    write(tmp_path / "b/low/low_0.wav", noise(0.5))
    assert times_computed(tmp_path / "b") == 5


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE_GB", "25e-9")
    for age, name in enumerate(["new.features", "old.features", "users.txt"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    cache.evict(tmp_path, 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.features", "users.txt"]


def batches(frames, targets, recipe):
    bounds = np.arange(len(targets) + 1) * (len(frames) // len(targets))
    data = Features(frames.astype("f4").reshape(-1, 1, 1), bounds)
    return CropSampler(
        TrainingSet(data, np.arange(len(targets)), np.array(targets), False, 0), FrontEnd(), recipe
    )


def test_crops_keep_order_and_find_the_sound():
    frames = np.linspace(-46, -45, 1000)
    frames[700] = 0
    source = batches(frames, [[1]], compact.RECIPE)
    crops = source.crops(np.zeros(50, int), 100, np.ones(50), np.random.default_rng(0))[0][:, 0, 0]
    assert (crops.amax(1) == 0).all()
    assert (crops[crops < 0].reshape(50, 99).diff() > 0).all()


def test_an_epoch_holds_every_clip_once_and_balancing_favours_rare_classes():
    targets, zeros = [[1, 0]] * 90 + [[0, 1]] * 10, np.zeros(100 * 201)
    plain = batches(zeros, targets, Recipe(batch_size=10))
    assert sorted(np.concatenate([plain.clips_at(step) for step in range(10)])) == list(range(100))
    balanced = batches(zeros, targets, Recipe(batch_size=100, balance_classes=True))
    assert (balanced.clips_at(3) >= 90).sum() == 25


def test_orthogonalising_keeps_the_singular_vectors():
    torch.manual_seed(0)
    matrix = torch.randn(40, 12, dtype=torch.float64)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(core, core.diag().diag())
    assert ((core.diag() - 1).abs() < 0.35).all()


def test_the_multi_label_loss_is_binary_cross_entropy_for_one_known_class():
    logits = torch.randn(6, 2, requires_grad=True)
    truth = torch.tensor([0, 1, 0, 1, 1, 0])
    found = multi_label_loss(logits, torch.stack([truth, -torch.ones_like(truth)], dim=1))
    expected = functional.binary_cross_entropy_with_logits(
        logits[:, 0], 1.0 * truth, reduction="none"
    )
    torch.testing.assert_close(found, expected)
    assert (torch.autograd.grad(found.sum(), logits)[0][:, 1] == 0).all()


def test_the_best_logits_for_a_common_class_do_not_favour_a_rare_one():
    logits, log_shares = torch.zeros(1, 3, requires_grad=True), torch.tensor([500, 500, 1]).log()
    optimizer = torch.optim.Rprop([logits])
    for _ in range(100):
        optimizer.zero_grad()
        single_label_loss(logits, torch.tensor([[1, 0, 0]]), 0.05, log_shares).backward()
        optimizer.step()
    own, common, rare = logits[0].tolist()
    assert own > rare == pytest.approx(common, abs=0.01)


def test_only_the_sound_in_a_loud_background_and_only_a_box_count_as_sounding():
    frames = np.random.default_rng(0).normal(0, 0.1, (100, 1, 8)).astype("f4")
    frames[40:45, 0, 3] += 20
    by_level = activity_of(frames, 1.0, ()).sounding
    assert (np.flatnonzero(by_level == 1).tolist(), by_level[0]) == ([40, 41, 42, 43, 44], -1)
    assert np.flatnonzero(activity_of(frames, 1.0, [(-3, 1.2)]).sounding).tolist() == [0, 1]


def test_calibration_mends_weak_logits_that_are_too_timid():
    rng = np.random.default_rng(0)
    logits = rng.uniform(0.2, 4, (4000, 1)) * rng.normal(size=(4000, 5))
    truth = softmax(logits, axis=1)
    timid = logits * (logits.max(1) - logits.mean(1))[:, None]
    fitted = calibrate(timid, truth, rng.multinomial(1, truth), False, False)
    assert np.abs(fitted.probabilities(timid, False) - truth).max() < 0.05


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    targets = rng.multinomial(1, softmax(logits, axis=1))
    assert calibrate(
        3 * logits, softmax(logits, axis=1), targets, False, False
    ).temperature == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("rate", "call_hz", "lowest", "highest"),
    [
        (250_000, 45_000, 96_000, 192_000),
        (48_000, 19_000, 48_000, 48_000),
        (96_000, 900, 8000, 32_000),
    ],
)
def test_the_sample_rate_keeps_the_band_of_the_sounds(tmp_path, rate, call_hz, lowest, highest):
    for seed, name in enumerate(["a/1", "a/2", "b/1", "b/2"]):
        rumble = tone(80, 0.3, rate, 0.5) + noise(0.3, seed, rate, 1e-4)
        call = tone(call_hz * (1 if name[0] == "a" else 0.8), 0.3, rate, 0.002)
        write(tmp_path / f"{name}.wav", rumble + call, rate)
    corpus = read_corpus(tmp_path, None)
    requirements = requirements_of(corpus.dataset, corpus.stats, corpus.targets)
    assert lowest <= requirements.audio_stats.sample_rate <= highest
    assert (requirements.needed_hz > 16000) == (call_hz > 16000)
    assert (compact.front_end(requirements.audio_stats).log_mel().filters.sum(1) > 0).all()


def test_a_steady_tone_sounds_throughout_though_its_cut_ends_click():
    front = default_config("compact", {}).front_end
    frames = front.log_mel()(torch.from_numpy(sound("low", 0, seconds=1))[None]).permute(2, 0, 1)
    assert (activity_of(frames.numpy(), front.nats_per_db, ()).sounding == PRESENT).all()


@pytest.mark.parametrize("clips", [3, 5, 10])
def test_many_classes_of_few_clips_seldom_differ_in_level_by_chance(clips):
    rng = np.random.default_rng(0)
    alike = 10 ** (rng.normal(-20, 5, (100, 50, clips)) / 20)
    assert sum(map(_level_separates, alike)) <= 1
    apart = 10 ** (rng.normal([[-20], [-26]], 0.2, (100, 2, clips)) / 20)
    assert sum(map(_level_separates, apart)) >= 95
