"""The linear classifier on frozen embeddings: ridge regression, solved exactly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.datasets.clips import MASKED, PRESENT
from earmark.embeddings.encoder import FeatureGroups
from earmark.models.open_set import OpenSetGate

_MAX_LANDMARKS, _BLOCK_ROWS = 4096, 1024
# Standard scores are clipped here, and a deviation gets this share of its group's mean added.
_MAX_SCORE, _SPREAD_FLOOR = 4.0, 0.05
# Masked targets are filled with the predictions of the last fit, so many times over.
_IMPUTATIONS = 50
# Scores run from 0 for an absent class to 1 for a present one.
_LOGITS_A_SCORE = 12.0


class RidgeHead(nn.Module):
    """Embeddings `(..., features)` to logits, and to the unit vectors that they come from."""

    mean: Tensor
    spread: Tensor
    emphasis: Tensor

    def __init__(self, embeddings: Tensor, groups: FeatureGroups, classes: int) -> None:
        super().__init__()
        spread, mean = torch.std_mean(embeddings, 0, correction=0)
        sizes = [size for size, _ in groups]
        floors = [own + _SPREAD_FLOOR * own.mean() + 1e-6 for own in spread.split(sizes)]
        weights = [torch.full((size,), (weight / size) ** 0.5) for size, weight in groups]
        self.register_buffer("mean", mean)
        self.register_buffer("spread", torch.cat(floors))
        self.register_buffer("emphasis", torch.cat(weights))
        self.linear, self.familiarity = nn.Linear(len(mean), classes), OpenSetGate()

    def directions(self, embeddings: Tensor) -> Tensor:
        """Return the embeddings standardised, weighted by group, and scaled to unit length."""
        scaled = ((embeddings - self.mean) / self.spread).clamp(-_MAX_SCORE, _MAX_SCORE)
        return functional.normalize(scaled * self.emphasis, dim=-1)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the directions."""
        directions = self.directions(embeddings)
        return self.familiarity(self.linear(directions), directions), directions


@torch.no_grad()
def fit_head(
    embeddings: Tensor,
    targets: Tensor,
    weights: Tensor,
    groups: FeatureGroups,
    noises: Tensor,
    ridge: float,
    multi_label: bool,
) -> RidgeHead:
    """Fit a head and its open-set gate.

    Args:
        embeddings: `(rows, features)`. They are overwritten, to save memory.
        targets: `(rows, classes)` of PRESENT, ABSENT or MASKED.
        weights: How much each row counts.
        groups: How the embedding is made up.
        noises: The embeddings of plain noise, which gets no class.
        ridge: The weight of the L2 penalty.
        multi_label: Whether each class is judged on its own.

    Returns:
        The head.
    """
    with torch.random.fork_rng([]):
        head = RidgeHead(embeddings, groups, targets.shape[1]).eval().requires_grad_(False)
    for block in embeddings.split(_BLOCK_ROWS):
        block.copy_(head.directions(block))
    slopes, offsets = ridge_regression(embeddings, targets, weights, ridge)
    head.linear.weight.copy_(_LOGITS_A_SCORE * slopes.T)
    head.linear.bias.copy_(_LOGITS_A_SCORE * (offsets - 0.5 * multi_label))
    misclassified = torch.ones(len(noises), dtype=torch.bool)
    head.familiarity.fit(
        embeddings, targets == PRESENT, head.directions(noises), misclassified, multi_label
    )
    return head


def ridge_regression(
    rows: Tensor, targets: Tensor, weights: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """Return the slopes `(features, classes)` and the offsets. Masked targets do not count.

    With few features, this solves the normal equations. Otherwise the slopes are sought among sums
    of the rows. Past `_MAX_LANDMARKS`, only so many rows take part in those sums (the Nystrom
    method), which keeps time and memory linear in the rows.
    """
    if rows.shape[1] <= min(len(rows), _MAX_LANDMARKS):
        return _solve(rows, targets, weights, ridge)
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    chosen = order[:_MAX_LANDMARKS].sort().values
    landmarks = rows if len(chosen) == len(rows) else rows[chosen]
    products = (rows @ landmarks.T).double()
    # The small ridge keeps equal rows from making it singular.
    root = torch.linalg.cholesky(products[chosen] + 1e-4 * torch.eye(len(landmarks)))
    places = torch.linalg.solve_triangular(root.T, products, upper=True, left=False)
    slopes, offsets = _solve(places.float(), targets, weights, ridge)
    mix = torch.linalg.solve_triangular(root.T, slopes.double(), upper=True)
    return landmarks.T @ mix.float(), offsets


def _solve(rows: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Solve the normal equations by Cholesky's method."""
    shares = weights / weights.sum()
    centre, gram = shares @ rows, ridge * torch.eye(rows.shape[1])
    for block, own in zip(rows.split(_BLOCK_ROWS), weights.split(_BLOCK_ROWS), strict=True):
        scaled = (block - centre) * own.sqrt()[:, None]
        gram.addmm_(scaled.T, scaled)
    factor = torch.linalg.cholesky(gram)
    wanted, masked = (targets == PRESENT).float(), targets == MASKED
    for _ in range(_IMPUTATIONS if masked.any() else 1):
        means = shares @ wanted
        slopes = torch.cholesky_solve(rows.T @ (weights[:, None] * (wanted - means)), factor)
        offsets = means - centre @ slopes
        wanted = torch.where(masked, rows @ slopes + offsets, wanted)
    return slopes, offsets
