"""The linear classifier on frozen embeddings: ridge regression, solved exactly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.datasets.clips import MASKED, PRESENT
from earmark.embeddings.layer_pooling import Parts
from earmark.models.open_set import OpenSetGate

_MOST_ANCHORS, _BLOCK_ROWS = 4096, 1024
_FURTHEST, _LEAST_SPREAD = 4.0, 0.05
_IMPUTATIONS = 50
# Scores run from 0 for an absent class to 1 for a present one.
_LOGITS_A_SCORE = 12.0


class RidgeHead(nn.Module):
    """Embeddings `(batch, features)` to logits, and to the unit vectors that they come from."""

    mean: Tensor
    spread: Tensor
    emphasis: Tensor

    def __init__(self, embeddings: Tensor, parts: Parts, classes: int) -> None:
        super().__init__()
        spread, mean = torch.std_mean(embeddings, 0, correction=0)
        sizes = [size for size, _ in parts]
        floors = [own + _LEAST_SPREAD * own.mean() + 1e-6 for own in spread.split(sizes)]
        weights = [torch.full((size,), (weight / size) ** 0.5) for size, weight in parts]
        self.register_buffer("mean", mean)
        self.register_buffer("spread", torch.cat(floors))
        self.register_buffer("emphasis", torch.cat(weights))
        self.linear, self.familiarity = nn.Linear(len(mean), classes), OpenSetGate()

    def directions(self, embeddings: Tensor) -> Tensor:
        scaled = ((embeddings - self.mean) / self.spread).clamp(-_FURTHEST, _FURTHEST)
        return functional.normalize(scaled * self.emphasis, dim=1)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        directions = self.directions(embeddings)
        return self.familiarity(self.linear(directions), directions), directions


@torch.no_grad()
def fit_head(
    embeddings: Tensor,
    targets: Tensor,
    weights: Tensor,
    parts: Parts,
    noises: Tensor,
    ridge: float,
    multi_label: bool,
) -> RidgeHead:
    """`embeddings` is overwritten. `noises` holds the embeddings of plain noise."""
    with torch.random.fork_rng([]):
        head = RidgeHead(embeddings, parts, targets.shape[1]).eval().requires_grad_(False)
    for block in embeddings.split(_BLOCK_ROWS):
        block.copy_(head.directions(block))
    slopes, offsets = ridge_regression(embeddings, targets, weights, ridge)
    head.linear.weight.copy_(_LOGITS_A_SCORE * slopes.T)
    head.linear.bias.copy_(_LOGITS_A_SCORE * (offsets - 0.5 * multi_label))
    heeded = torch.ones(len(noises), dtype=torch.bool)
    head.familiarity.fit(
        embeddings, targets == PRESENT, head.directions(noises), heeded, multi_label
    )
    return head


def ridge_regression(
    rows: Tensor, targets: Tensor, weights: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """Slopes `(features, classes)` and offsets. Masked targets do not count.

    The slopes are sought among sums of the rows. Past `_MOST_ANCHORS`, only so many rows take part
    in those sums, which keeps time and memory linear; all rows still count in the fit.
    """
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    chosen = order[:_MOST_ANCHORS].sort().values
    anchors = rows if len(chosen) == len(rows) else rows[chosen]
    products, shares = rows @ anchors.T, (weights / weights.sum()).double()
    identity = torch.eye(len(anchors), dtype=torch.float64)
    # The small ridge keeps equal rows from making it singular.
    root = torch.linalg.cholesky(products[chosen].double() + 1e-4 * identity)
    places = torch.linalg.solve_triangular(root.T, products.double(), upper=True, left=False)
    centre = shares @ places
    places -= centre
    weighted = places * weights[:, None]
    factor = torch.linalg.cholesky(weighted.T @ places + ridge * identity)
    wanted, masked = (targets == PRESENT).double(), targets == MASKED
    for _ in range(_IMPUTATIONS if masked.any() else 1):
        slopes, means = torch.cholesky_solve(weighted.T @ wanted, factor), shares @ wanted
        wanted = torch.where(masked, places @ slopes + means, wanted)
    mix = torch.linalg.solve_triangular(root.T, slopes, upper=True)
    return anchors.T @ mix.float(), (means - centre @ slopes).float()
