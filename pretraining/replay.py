"""A buffer of examples on the training device, since a GPU uses them faster than they are mixed."""

import itertools
import os

import numpy as np
import torch
from mixing import Mixer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

_MIXUP_SHARE, _MIXUP_RANGE_DB = 0.25, 15


class _Batches(Dataset):
    def __init__(self, mixer: Mixer, size: int, degraded: float) -> None:
        self._mixer, self._size, self._degraded = mixer, size, degraded

    def __getitem__(self, seed: int) -> np.ndarray:
        rng, pairs = np.random.default_rng(seed), []
        for _ in range(self._size):
            clean = self._mixer.example(rng)
            is_degraded = rng.random() < self._degraded
            pairs.append((clean, self._mixer.degraded(clean, rng) if is_degraded else clean))
        return np.array(pairs, np.float32)


class ReplayBuffer:
    """Holds the latest examples, each as the teacher hears it and as the student does.

    Args:
        mixer: Makes the examples, in a process on each spare core.
        capacity: The number of examples held.
        fresh: How many of them each draw replaces.
        degraded: The share that the student hears degraded, while the teacher hears them clean.
        seed: That of the first batch of examples. The later ones count up from it.
        device: Where the examples are held.
    """

    def __init__(
        self,
        mixer: Mixer,
        capacity: int,
        fresh: int,
        degraded: float,
        seed: int,
        device: torch.device,
    ) -> None:
        loader = DataLoader(
            _Batches(mixer, fresh, degraded),
            batch_size=None,
            sampler=itertools.count(seed),
            num_workers=max(len(os.sched_getaffinity(0)) - 2, 0),
            pin_memory=device.type == "cuda",
        )
        self._batches = (batch.to(device, non_blocking=True) for batch in loader)
        self._pairs = torch.cat(list(itertools.islice(self._batches, capacity // fresh)))
        self._oldest = itertools.cycle(self._pairs.split(fresh))

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        """Return the teacher's and the student's audio, each `(size, 1, samples)`.

        An example is rotated in time and may be mixed with another, so it differs at each use.
        """
        next(self._oldest).copy_(next(self._batches))
        held, _, samples = self._pairs.shape
        device, mixed = self._pairs.device, round(_MIXUP_SHARE * size)
        pairs = self._pairs[torch.randint(held, (size + mixed,), device=device)]
        own, others = pairs[:size], pairs[size:].roll(int(torch.randint(samples, ())), 2)
        db = torch.rand(mixed, 1, 1, device=device) * _MIXUP_RANGE_DB
        ratios = own[:mixed, :1].std(2, keepdim=True) / (others[:, :1].std(2, keepdim=True) + 1e-9)
        own[:mixed] += others * ratios * 10 ** (-db / 20)
        clean, heard = own.roll(int(torch.randint(samples, ())), 2).split(1, 1)
        return clean, heard
