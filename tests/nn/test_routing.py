import math

import numpy as np
import pytest
import torch
from oracles import assert_same_values_and_gradients
from sklearn.mixture import GaussianMixture
from torch.distributions import Normal

from earmark.nn import DynamicRouting, GMMRouting, squash
from earmark.nn.gmm_routing import expectation, maximisation, vote_terms

INPUTS, CAPSULES = 7, 5


@pytest.fixture
def poses():
    torch.manual_seed(0)
    return torch.randn(3, INPUTS, 6, dtype=torch.float64, requires_grad=True)


def equation_2(vectors):
    length = vectors.norm(dim=-1, keepdim=True)
    return length**2 / (1 + length**2) * vectors / length


def test_squash(poses):
    assert_same_values_and_gradients(squash(poses), equation_2(poses), [poses])


@pytest.mark.parametrize("pairs", [None, INPUTS])
def test_dynamic_routing_equals_algorithm_1(poses, pairs):
    layer = DynamicRouting(6, CAPSULES, 4, pair_inputs=pairs).double()
    votes = (poses[:, :, None, None] @ layer.transform).squeeze(3)
    logits = torch.zeros(votes.shape[:3], dtype=torch.float64)
    for _ in range(3):
        outputs = equation_2((logits.softmax(2)[..., None] * votes).sum(1))
        logits = logits + (votes * outputs[:, None]).sum(3)
    found = layer(poses)
    assert_same_values_and_gradients(found.poses, outputs, [poses, layer.transform])
    torch.testing.assert_close(found.activations, outputs.norm(dim=2))


@pytest.mark.parametrize("pairs", [None, INPUTS])
@pytest.mark.parametrize("form", ["corrected", "printed"])
def test_mixture_routing_equals_algorithm_2(poses, pairs, form):
    width = 4
    layer = GMMRouting(6, CAPSULES, width, pair_inputs=pairs, activation=form).double()
    below = torch.rand(3, INPUTS, dtype=torch.float64, requires_grad=True)
    votes = (poses[:, :, None, None] @ layer.transform).squeeze(3).expand(-1, -1, CAPSULES, -1)
    votes = (votes - votes.mean((0, 1, 2))) / (votes.var((0, 1, 2), correction=0) + 1e-5).sqrt()
    mean, variance = layer.seeds[None], torch.ones(1, CAPSULES, width, dtype=torch.float64)
    active = torch.ones(1, CAPSULES)
    for _ in range(3):
        density = Normal(mean[:, None], variance[:, None].sqrt()).log_prob(votes).sum(3)
        weighted = active[:, None] * (density / math.sqrt(width)).exp()
        share = (weighted / weighted.sum(2, keepdim=True) * below[..., None])[..., None]
        mass = share.sum(1) + 1
        mean = ((share * votes).sum(1) + layer.seeds) / mass
        scatter = (share * (votes - mean[:, None]) ** 2).sum(1) + (layer.seeds - mean) ** 2 + 1
        variance = scatter / mass + layer.variance_floor
        entropy = width / 2 + width / 2 * math.log(2 * math.pi) + variance.sqrt().log().sum(2)
        active = torch.sigmoid(entropy if form == "printed" else layer.offsets - entropy / width)
    summary = torch.cat([mean - layer.seeds, variance.log()], dim=2) * mass.log()
    found, inputs = layer(poses, below), [poses, below, *layer.parameters()]
    expected = (summary[:, :, None] @ layer.readout).squeeze(2)
    assert_same_values_and_gradients(found.poses, expected, inputs)
    assert_same_values_and_gradients(found.activations, active, inputs)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_mixture_step_equals_scikit_learns():
    rng = np.random.default_rng(0)
    votes, means = rng.normal(size=(60, 3)), rng.normal(size=(4, 3))
    variances, mixing = rng.uniform(0.5, 2, (4, 3)), rng.dirichlet(np.ones(4))
    start = {"means_init": means, "precisions_init": 1 / variances, "weights_init": mixing}
    oracle = GaussianMixture(4, covariance_type="diag", max_iter=1, reg_covar=0, **start).fit(votes)
    terms = vote_terms(torch.tensor(votes)[None])
    routing = expectation(
        terms, *(torch.tensor(x)[None] for x in (means, variances, np.log(mixing)))
    )
    masses, new_means, new_variances = maximisation(terms, routing)
    np.testing.assert_allclose(masses[0] / 60, oracle.weights_)
    np.testing.assert_allclose(new_means[0], oracle.means_)
    np.testing.assert_allclose(new_variances[0], oracle.covariances_)


@pytest.mark.parametrize("kind", [DynamicRouting, GMMRouting])
@pytest.mark.parametrize("precision", ["float32", "autocast", "bfloat16"])
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_finite_on_silence_identical_votes_and_empty_components(kind, precision, value):
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    layer = kind(6, CAPSULES, 4).to(dtype)
    if kind is GMMRouting:
        layer.seeds.data[0] = 1e3
    poses = torch.full((2, INPUTS, 6), value, dtype=dtype, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
        found = layer(poses)
    (found.poses.sum() + found.activations.sum()).backward()
    gradients = [poses.grad, *(weight.grad for weight in layer.parameters())]
    assert all(tensor.isfinite().all() for tensor in [*found, *gradients])


def test_agreement_raises_the_corrected_activation_and_the_printed_one_is_stuck():
    torch.manual_seed(0)
    scattered = torch.randn(1, 200, 16)
    poses = torch.cat([0.05 * scattered, scattered])
    agreeing, disagreeing = GMMRouting(16, 1, 16).eval()(poses).activations
    assert agreeing > disagreeing + 0.2
    assert GMMRouting(16, 32, 16, activation="printed")(scattered).activations.min() > 0.99
