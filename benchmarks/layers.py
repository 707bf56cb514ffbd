"""The papers' layers, forward and backward, beside their plain forms in eager float32 PyTorch.

Usage: python benchmarks/layers.py
"""

import resource

import torch
from common import report, seconds
from torch import nn
from torch.nn import functional

import earmark
from earmark.nn import GMMRouting
from earmark.nn.pooled_norm import NormReluPool
from earmark.training.hardware import choose_hardware


class PlainKervolution(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, maps):
        layer, maps = self.layer, maps.contiguous()
        product = functional.conv2d(maps, layer.weight, layer.bias, padding=3)
        if layer.kernel == "gaussian":
            window = torch.ones_like(layer.weight[:1]) / layer.weight[0].numel()
            energy = functional.conv2d(maps.square(), window, padding=3)
            return torch.exp(layer.scale * product - layer.constant * energy)
        return (
            (product + layer.constant) ** layer.degree if layer.kernel == "polynomial" else product
        )


def made_plain(net):
    for parent in list(net.modules()):
        for name, fused in parent.named_children():
            if isinstance(fused, NormReluPool):
                steps = nn.BatchNorm2d(fused.num_features), nn.ReLU(), nn.MaxPool2d(fused.pool)
                setattr(parent, name, nn.Sequential(PlainKervolution(fused.layer), *steps))
            elif isinstance(fused, nn.Dropout):
                setattr(parent, name, nn.Dropout(fused.p))
    return net


def step_seconds(forward, bfloat16=False):
    def step():
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            output = forward()
        output.float().square().mean().backward()

    step()
    return seconds(step, 9)


def subspectral(name):
    features = torch.randn(16, 2, 40, 501)
    fast = earmark.create_model(name, 10).network.to(memory_format=torch.channels_last)
    plain = made_plain(earmark.create_model(name, 10).network)
    bfloat16 = choose_hardware("cpu", "auto").dtype == torch.bfloat16
    ours_s = step_seconds(lambda: fast(features)["logits"], bfloat16)
    report(f"{name}, 16 clips", ours_s, "plain", step_seconds(lambda: plain(features)["logits"]))


def with_a_vote_tensor(layer, poses):
    """The same mixture steps, on a `(batch, inputs, capsules, width)` tensor."""
    votes = (poses @ layer.transform)[:, :, None]
    mean, variance, mixing = layer.seeds, torch.ones_like(layer.seeds), 0
    for _ in range(layer.iterations):
        density = -((votes - mean).square() / variance + variance.log()).sum(3, keepdim=True) / 2
        share = (density / layer.temperature + mixing).softmax(2)
        mass = share.sum(1, keepdim=True) + 1
        mean = ((share * votes).sum(1, keepdim=True) + layer.seeds) / mass
        scatter = (share * (votes - mean).square()).sum(1, keepdim=True)
        variance = (scatter + (layer.seeds - mean).square() + 1) / mass + layer.variance_floor
        mixing = functional.logsigmoid(-variance.log().mean(3, keepdim=True) / 2)
    return torch.cat([mean, variance.log()], dim=3) * mass.log()


def main():
    net = earmark.create_model("capsule-gmm-lstm", 10)
    net(torch.randn(128, 1, net.front_end.window)).sum().backward()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"capsule-gmm-lstm, batch 128: {peak_gb:.2f} GB at the peak (Linux)")
    layer, poses = GMMRouting(128, 512, 16), torch.randn(16, 257, 128)
    ours_s = step_seconds(lambda: layer(poses).poses)
    report(
        "GMMRouting, 16 clips",
        ours_s,
        "vote tensor",
        step_seconds(lambda: with_a_vote_tensor(layer, poses)),
    )
    for name in ("subspectral", "subspectral-polynomial", "subspectral-gaussian"):
        subspectral(name)


if __name__ == "__main__":
    main()
