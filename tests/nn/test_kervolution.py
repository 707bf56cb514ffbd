import pytest
import torch
from oracles import assert_same_values_and_gradients
from torch import nn
from torch.nn import functional

from earmark.nn import Kerv2d, SubSpectral, fourier, pooled_norm
from earmark.nn.dropout import QuickDropout
from earmark.nn.pooled_norm import NormReluPool

KERNELS = ["linear", "polynomial", "gaussian", "gaussian-printed"]


def by_the_equation(layer, maps):
    patches = functional.unfold(
        maps, layer.kernel_size, layer.dilation, layer.padding, layer.stride
    )
    x = patches.unflatten(1, (layer.groups, 1, -1))
    w = layer.weight.flatten(1).unflatten(0, (layer.groups, -1))[..., None]
    n, constant = w.shape[2], layer.constant
    if layer.kernel == "linear":
        values = (x * w).sum(3)
    elif layer.kernel == "polynomial":
        values = ((x * w).sum(3) + constant) ** layer.degree
    elif layer.kernel == "gaussian-printed":
        values = torch.exp(-constant * (x - w).square().sum(3))
    else:
        centre = layer.scale * n / (2 * constant) * w
        dropped = torch.exp(-constant / n * centre.square().sum(2))
        values = torch.exp(-constant / n * (x - centre).square().sum(3)) / dropped
    return values.flatten(1, 2) + layer.bias[:, None]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize(
    "geometry",
    [{}, *({"stride": 2, "padding": (1, 2), "dilation": 2, "groups": n} for n in (1, 2))],
)
@pytest.mark.parametrize("channels", [4, 16])
def test_kernels_equal_their_equations(kernel, learn, geometry, channels):
    torch.manual_seed(0)
    options = {"kernel": kernel, "degree": 3, "gamma": 0.2, "learn_constants": learn}
    layer = Kerv2d(channels, 6, (3, 2), **geometry, **options).double()
    maps = (0.5 * torch.randn(2, channels, 7, 8, dtype=torch.float64)).requires_grad_()
    inputs = [maps, *layer.parameters()]
    assert len(inputs) == 3 + (learn and kernel != "linear")
    assert_same_values_and_gradients(layer(maps).flatten(2), by_the_equation(layer, maps), inputs)


@pytest.mark.parametrize("kernel", KERNELS[:3])
@pytest.mark.parametrize(("size", "taps"), [((4, 9), (7, 7)), ((5, 8), (3, 5)), ((1, 2), (7, 7))])
def test_the_fourier_form_equals_the_equations_too(kernel, size, taps, monkeypatch):
    asked = []
    monkeypatch.setattr(fourier, "is_cheaper_than_direct", lambda *sizes: not asked.append(sizes))
    torch.manual_seed(0)
    layer = Kerv2d(3, 4, taps, padding=(taps[0] // 2, taps[1] // 2), kernel=kernel).double()
    maps = torch.randn(2, 3, *size, dtype=torch.float64, requires_grad=True)
    found, expected = layer(maps).flatten(2), by_the_equation(layer, maps)
    assert_same_values_and_gradients(found, expected, [maps, *layer.parameters()])
    assert asked


def test_it_takes_the_place_of_a_convolution():
    convolution = nn.Conv2d(2, 4, 3, padding="same", padding_mode="reflect")
    layer = Kerv2d(2, 4, 3, padding="same", padding_mode="reflect")
    layer.load_state_dict(convolution.state_dict())
    unbatched = torch.randn(2, 5, 5)
    torch.testing.assert_close(layer(unbatched), convolution(unbatched))
    assert Kerv2d(2, 4, 3, padding="same", kernel="gaussian")(unbatched).shape == (4, 5, 5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("level", [0, 100])
def test_finite_on_silence_and_loud_input_in_bfloat16(kernel, level):
    layer = Kerv2d(2, 4, 7, kernel=kernel)
    layer.weight.data *= 100
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(level * torch.randn(2, 2, 9, 9))
    output.float().sum().backward()
    assert output.isfinite().all()
    assert layer.weight.grad.isfinite().all()


def test_the_printed_gaussian_underflows_where_the_trainable_one_does_not():
    maps = torch.randn(1, 32, 9, 9)
    assert Kerv2d(32, 4, 7, bias=False, kernel="gaussian-printed")(maps).max() == 0
    assert Kerv2d(32, 4, 7, bias=False, kernel="gaussian")(maps).min() > 0.1


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_fused_step_equals_norm_relu_and_pool(layout, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(pooled_norm, "_CACHED_VALUES", 450)  # Pieces of three clips and one.
    layer = nn.Conv2d(1, 3, 3, padding=1).double().to(memory_format=layout)
    fused, norm = NormReluPool(layer, (2, 3)).double(), nn.BatchNorm2d(3).double()
    fused.weight = norm.weight = nn.Parameter(torch.rand(3).double() + 0.5)
    fused.bias = norm.bias = nn.Parameter(torch.randn(3).double())
    maps = (2 + torch.randn(4, 1, 5, 10).double()).requires_grad_()
    for training in (True, False):
        expected = functional.max_pool2d(norm.train(training)(layer(maps)).relu(), (2, 3))
        found = fused.train(training)(maps)
        assert_same_values_and_gradients(
            found, expected, [maps, layer.weight, norm.weight, norm.bias]
        )


def test_slices_reach_the_top_band():
    features = torch.randn(2, 2, 40, 5, dtype=torch.float64, requires_grad=True)
    expected = torch.stack([features[:, :, :20], features[:, :, 10:30], features[:, :, 20:]], 1)
    assert_same_values_and_gradients(SubSpectral(20, 10)(features), expected, [features])


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "gaussian"])
def test_the_fourier_path_in_bfloat16_stays_near_float64(kernel):
    torch.manual_seed(0)
    layer, maps = Kerv2d(32, 64, 7, padding=3, kernel=kernel), torch.randn(16, 32, 10, 20).relu()
    assert fourier.is_cheaper_than_direct(maps, layer.weight, (3, 3))
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(maps)
    expected = layer.double().eval()(maps.double())
    assert (found - expected).std() < 0.03 * expected.std()


def test_quick_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    maps = torch.ones(7, 33, 9, 101).contiguous(memory_format=torch.channels_last)
    dropped = QuickDropout(0.3)(maps)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert dropped.mean((0, 2, 3)).tolist() == pytest.approx([1] * 33, abs=0.04)
    assert QuickDropout(0.3).eval()(maps).equal(maps)
