import psutil
import pytest
import torch
from torch import nn
from torch.distributions import Normal

import earmark
from earmark.models.registry import SPECS, default_config
from earmark.models.spec import Recipe
from earmark.nn import GMMRouting, Kerv2d
from earmark.nn.pooled_norm import NormReluPool

PRINTED = {"as_printed": True}
PAPERS = [name for name in SPECS if name != "compact"]


@pytest.mark.parametrize("name", PAPERS)
def test_it_has_the_papers_recipe_and_none_of_our_layers(name):
    config = default_config(name, {**PRINTED, "window_s": 0.3})
    epochs, batch, rate = (50, 128, 1e-4) if "lstm" in name else (200, 16, 1e-3)
    additions = {"reestimate_batch_norm": False, "open_set_gate": False}
    assert config.recipe == Recipe(epochs, 0, batch, rate, **additions)
    layers = {type(layer) for layer in config.build(10).modules()}
    assert nn.BatchNorm1d not in layers
    assert (NormReluPool in layers) == (name == "cnn-lstm")


def test_subspectralnet_has_the_printed_slices_head_and_kernel():
    network = earmark.create_model("subspectral-gaussian", 10, PRINTED).network
    assert (len(network.bands), len(network.head)) == (2, 1)
    assert {m.kernel for m in network.modules() if isinstance(m, Kerv2d)} == {"gaussian-printed"}


@pytest.mark.parametrize("pair_inputs", [False, True])
def test_the_input_reaches_the_last_capsules_of_dynamic_routing(pair_inputs):
    torch.manual_seed(0)
    settings = {**PRINTED, "window_s": 1, "bands": 16, "pair_inputs": pair_inputs}
    stack = earmark.create_model("capsule-lstm", 10, settings).network.encoder
    features = torch.randn(2, 1, 16, 65) + torch.randn(2, 1, 16, 1)
    with torch.no_grad():
        one, other = stack.route(features)[-1].poses
    assert (one - other).norm(dim=1).mean() > 0.1


def test_plain_mixture_routing_equals_algorithm_2():
    torch.manual_seed(0)
    layer = GMMRouting(6, 3, 2, pair_inputs=40, activation="printed", plain=True).double()
    poses = torch.randn(2, 40, 6, dtype=torch.float64)
    votes = (poses[:, :, None, None] @ layer.transform).squeeze(3)
    mean, variance, active = layer.seeds[None], torch.ones(1, 3, 2), torch.ones(1, 3)
    for _ in range(3):
        density = Normal(mean[:, None], variance[:, None].sqrt()).log_prob(votes).sum(3).exp()
        shares = active[:, None] * density / (active[:, None] * density).sum(2, keepdim=True)
        shares = (shares / shares.sum(1, keepdim=True))[..., None]
        mean = (shares * votes).sum(1)
        variance = (shares * (votes - mean[:, None]) ** 2).sum(1) + layer.variance_floor
        active = Normal(mean, variance.sqrt()).entropy().sum(2).sigmoid()
    torch.testing.assert_close(layer(poses)[:2], (mean, active), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["capsule-lstm", "capsule-gmm-lstm"])
def test_per_pair_weights_are_trained_or_refused_with_their_size(
    name, clips, tmp_path, monkeypatch
):
    settings = {**PRINTED, "pair_inputs": True, "capsule_width": 2, "window_s": 0.1, "bands": 8}
    options = {"model": name, "settings": settings, "epochs": 1, "folds": 2}
    assert earmark.crossval(clips, tmp_path / "fits", **options).metrics["test_clips"] == 30
    config = default_config(name, settings)
    weights = sum(w.numel() for n, w in config.build(3).named_parameters() if "transform" in n)
    assert config.architecture.pair_weight_and_vote_counts(config.input_shape(3))[0] == weights
    small = psutil.virtual_memory()._replace(total=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    with pytest.raises(earmark.UsageError, match=r"needs about 0\.2 GB of memory, of 0\.1"):
        earmark.crossval(clips, tmp_path / "too-large", device="cpu", **options)
