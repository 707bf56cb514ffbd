"""The linear classifier on frozen embeddings: ridge regression, solved exactly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.datasets.clips import MASKED, PRESENT
from earmark.embeddings.encoder import FeatureGroups
from earmark.models.open_set import OpenSetGate

_MAX_LANDMARKS, _BLOCK_ROWS = 4096, 1024
# Z-scores are clipped at 4. Each standard deviation gets 5% of its group's mean one as a floor.
_MAX_SCORE, _SPREAD_FLOOR = 4.0, 0.05
# Masked targets are filled with the predictions of the last fit, so many times over.
_IMPUTATIONS = 50
# Scores run from 0 for an absent class to 1 for a present one.
LOGITS_PER_SCORE = 12.0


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

    def unit_vectors(self, embeddings: Tensor) -> Tensor:
        """Return the embeddings standardised, weighted by group, and scaled to unit length."""
        scaled = self._scaled(embeddings)
        return scaled / _lengths(scaled)

    def ungated_logits(self, embeddings: Tensor) -> Tensor:
        """Return the logits before the open-set gate, with little work on the long vectors."""
        scaled = self._scaled(embeddings)
        return functional.linear(scaled, self.linear.weight) / _lengths(scaled) + self.linear.bias

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the unit vectors."""
        unit_vectors = self.unit_vectors(embeddings)
        return self.familiarity(self.linear(unit_vectors), unit_vectors), unit_vectors

    @torch.no_grad()
    def fit_gate(
        self, unit_vectors: Tensor, targets: Tensor, noises: Tensor, multi_label: bool
    ) -> None:
        """Fit the open-set gate to the training `unit_vectors`, and the embeddings of `noises`."""
        misclassified, present = torch.ones(len(noises), dtype=torch.bool), targets == PRESENT
        self.familiarity.fit(
            unit_vectors, present, self.unit_vectors(noises), misclassified, multi_label
        )

    def _scaled(self, embeddings: Tensor) -> Tensor:
        scores = (embeddings - self.mean) * self.spread.reciprocal()
        return scores.clamp(-_MAX_SCORE, _MAX_SCORE) * self.emphasis


def _lengths(vectors: Tensor) -> Tensor:
    # ONNX Runtime's own norm is several times slower.
    return (vectors * vectors).sum(-1, keepdim=True).clamp_min(1e-24).sqrt()


@torch.no_grad()
def fit_head(
    embeddings: Tensor,
    targets: Tensor,
    weights: Tensor,
    groups: FeatureGroups,
    ridge: float,
    multi_label: bool,
) -> RidgeHead:
    """Fit a head. Its open-set gate does nothing until `fit_gate` is called.

    Args:
        embeddings: `(rows, features)`. To save memory, they become their unit vectors.
        targets: `(rows, classes)` of PRESENT, ABSENT or MASKED.
        weights: How much each row counts.
        groups: How the embedding is made up.
        ridge: The weight of the L2 penalty.
        multi_label: Whether each class is judged on its own.

    Returns:
        The head.
    """
    with torch.random.fork_rng([]):
        head = RidgeHead(embeddings, groups, targets.shape[1]).eval().requires_grad_(False)
    for block in embeddings.split(_BLOCK_ROWS):
        block.copy_(head.unit_vectors(block))
    slopes, offsets = ridge_regression(embeddings, targets, weights, ridge)
    head.linear.weight.copy_(LOGITS_PER_SCORE * slopes.T)
    head.linear.bias.copy_(LOGITS_PER_SCORE * (offsets - 0.5 * multi_label))
    return head


def ridge_regression(
    rows: Tensor, targets: Tensor, weights: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """Return the slopes `(features, classes)` and the offsets. Masked targets do not count.

    With few features, this solves the normal equations, and with few rows their dual. Otherwise the
    slopes are sought among sums of `_MAX_LANDMARKS` rows (the Nystrom method), which keeps time and
    memory linear in the rows.
    """
    if min(rows.shape) <= _MAX_LANDMARKS:
        return _solve(rows, targets, weights, ridge)
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    chosen = order[:_MAX_LANDMARKS].sort().values
    landmarks = rows[chosen]
    products = (rows @ landmarks.T).double()
    # The small ridge keeps equal rows from making it singular.
    root = torch.linalg.cholesky(products[chosen] + 1e-4 * torch.eye(len(landmarks)))
    places = torch.linalg.solve_triangular(root.T, products, upper=True, left=False)
    slopes, offsets = _solve(places.float(), targets, weights, ridge)
    mix = torch.linalg.solve_triangular(root.T, slopes.double(), upper=True)
    return landmarks.T @ mix.float(), offsets


def _solve(rows: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Solve the smaller of the primal and the dual equations by Cholesky's method."""
    shares, roots = weights / weights.sum(), weights.sqrt()[:, None]
    centre, is_dual = shares @ rows, len(rows) < rows.shape[1]
    gram, size = ridge * torch.eye(min(rows.shape)), _MAX_LANDMARKS
    for block, own in zip(rows.split(size), roots.split(size), strict=True):
        scaled = ((block - centre) * own).numpy()
        # NumPy knows that these products are symmetric, and computes one half.
        gram += torch.from_numpy(scaled @ scaled.T if is_dual else scaled.T @ scaled)
    factor = torch.linalg.cholesky(gram)
    wanted, masked = (targets == PRESENT).float(), targets == MASKED
    for _ in range(_IMPUTATIONS if masked.any() else 1):
        means = shares @ wanted
        errors = roots * (wanted - means)
        if is_dual:
            slopes = torch.from_numpy(scaled).T @ torch.cholesky_solve(errors, factor)
        else:
            slopes = torch.cholesky_solve(rows.T @ (roots * errors), factor)
        offsets = means - centre @ slopes
        wanted = torch.where(masked, rows @ slopes + offsets, wanted)
    return slopes, offsets
