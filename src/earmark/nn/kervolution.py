"""Kervolution: convolution with its inner product replaced by a kernel function."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.nn import fourier

Kernel = Literal["linear", "polynomial", "gaussian", "gaussian-printed"]
Pair = int | tuple[int, int]

# Small enough that the output's square, which a batch norm takes, is still finite in float32.
_MAX_EXPONENT = 30.0


class Kerv2d(nn.Conv2d):
    """A drop-in for `torch.nn.Conv2d` with a kernel function in place of the inner product.

    For a patch `x` of `n` values and a filter `w`, `kernel` is one of:

    - `linear`: `x.w`
    - `polynomial`: `(x.w + balance) ** degree`
    - `gaussian`: `exp(scale * x.w - gamma * mean(x ** 2))`. Up to a factor for each filter, this is
      `exp(-gamma / n * |x - f| ** 2)` with the centre `f = scale * n / (2 * gamma) * w`.
    - `gaussian-printed`: `exp(-gamma * |x - w| ** 2)`, which underflows on all but tiny patches.

    With `learn_constants`, `balance` and `gamma` are trained and stay positive. The other arguments
    are those of `Conv2d`, and the bias is added after the kernel. Patches are never unfolded, so
    every kernel costs about one convolution.

    Raises:
        ValueError: `kernel` is unknown, `degree` is not a positive whole number, `balance` is
            negative or `gamma` is not positive.

    Examples:
        >>> layer = Kerv2d(1, 8, 3, padding=1, kernel="polynomial", degree=2)
        >>> layer(torch.randn(2, 1, 40, 100)).shape
        torch.Size([2, 8, 40, 100])
    """

    log_constant: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        kernel: Kernel = "linear",
        degree: int = 2,
        balance: float = 1.0,
        gamma: float = 0.5,
        scale: float = 0.3,
        learn_constants: bool = False,
    ) -> None:
        if kernel not in get_args(Kernel):
            raise ValueError(f"kernel is one of {', '.join(get_args(Kernel))}, not {kernel!r}")
        if degree < 1 or degree % 1 or balance < 0 or gamma <= 0:
            raise ValueError("degree must be whole and positive, balance >= 0 and gamma > 0")
        geometry = (kernel_size, stride, padding, dilation, groups)
        super().__init__(in_channels, out_channels, *geometry, bias, padding_mode, device, dtype)
        self.kernel, self.degree, self.scale = kernel, degree, scale
        self._fixed = balance if kernel == "polynomial" else gamma
        self._learned = learn_constants and kernel != "linear"
        if self._learned:
            self.log_constant = nn.Parameter(self.weight.new_tensor(math.log(self._fixed or 1e-6)))

    @property
    def constant(self) -> Tensor | float:
        """The polynomial's `balance` or the Gaussian's `gamma`."""
        return self.log_constant.exp() if self._learned else self._fixed

    def forward(self, input: Tensor) -> Tensor:
        """Apply the filters to `input` `(batch, in_channels, height, width)`."""
        if self.kernel == "linear":
            return super().forward(input)
        if self.kernel == "polynomial":
            balances = self.weight.new_ones(self.out_channels) * self.constant
            output = self._conv_forward(input, self.weight, balances) ** self.degree
        else:
            output = self._gaussian(input)
        return output if self.bias is None else output + self.bias.to(output.dtype)[:, None, None]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        half = (self.kernel_size[0] // 2, self.kernel_size[1] // 2)
        if not (
            self._is_plain_cpu_training(input)
            and fourier.is_cheaper_than_direct(input, weight, half)
        ):
            return super()._conv_forward(input, weight, bias)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        output = fourier.convolve(input.to(dtype), weight.to(dtype))
        return output if bias is None else output.add_(bias.to(dtype)[:, None, None])

    def _gaussian(self, input: Tensor) -> Tensor:
        gamma, weight = self.constant, self.weight
        product: Tensor | float
        if self.kernel == "gaussian":
            product, energy, offset = self.scale, -gamma / weight[0].numel(), None
        else:
            product, energy, offset = 2 * gamma, -gamma, -gamma * weight.square().sum((1, 2, 3))
        exponent = self._conv_forward(input, weight * product, offset)
        exponent.add_(energy * self._squared_norms(input))
        with torch.no_grad():  # Leaving the clamp out of the gradient saves three passes.
            exponent.clamp_max_(_MAX_EXPONENT)
        return exponent.exp_()

    def _squared_norms(self, input: Tensor) -> Tensor:
        """Return each patch's sum of squares, in a shape that broadcasts to the output's."""
        parts = input.chunk(self.groups, dim=-3)
        squares = torch.cat([part.square().sum(-3, keepdim=True) for part in parts], dim=-3)
        if self._is_plain_cpu_training(input):
            # A box filter is separable, and these sums are ten times faster than its convolution.
            rows, columns = self.kernel_size
            padded = functional.pad(squares, (columns // 2,) * 2 + (rows // 2,) * 2)
            return padded.unfold(2, rows, 1).sum(-1).unfold(3, columns, 1).sum(-1)
        sums = super()._conv_forward(squares, torch.ones_like(self.weight[: self.groups, :1]), None)
        if self.groups == 1:
            return sums
        return sums.repeat_interleave(self.out_channels // self.groups, dim=-3)

    def _is_plain_cpu_training(self, input: Tensor) -> bool:
        """Return whether a batch trains on a CPU, through a dense layer that keeps its size."""
        rows, columns = self.kernel_size
        keeps_size = rows * columns % 2 == 1 and self.padding in ((rows // 2, columns // 2), "same")
        is_dense = {*self.stride, *self.dilation, self.groups} == {1}
        is_training = self.training and input.is_cpu and input.ndim == 4
        return is_training and keeps_size and is_dense and self.padding_mode == "zeros"

    def extra_repr(self) -> str:
        """Add the kernel to the printed form."""
        return f"{super().extra_repr()}, kernel={self.kernel}"
