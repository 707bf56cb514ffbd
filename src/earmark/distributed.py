"""Data-parallel training under `torchrun`. Without it, there is one process, of rank 0."""

import atexit
import logging
import os

import numpy as np

from earmark.messages import log


def rank() -> int:
    """Return this process's number, from 0."""
    return int(os.environ["RANK"]) if size() > 1 else 0


def size() -> int:
    """Return the number of processes."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def is_rank_zero() -> bool:
    """Return whether this is the process of rank 0, which alone writes files."""
    return rank() == 0


def join() -> None:
    """Initialise the process group, if there are several processes and it does not exist yet."""
    if size() == 1:
        return
    import torch  # Only here, as `evaluate` writes a run folder without it.
    from torch import distributed

    if distributed.is_initialized():
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    atexit.register(distributed.destroy_process_group)
    if not is_rank_zero():
        log.setLevel(logging.ERROR)


def broadcast(content: bytes) -> bytes:
    """Broadcast `content` from the process of rank 0, whose disk the others may not see."""
    if size() == 1:
        return content
    import torch

    length = torch.tensor(len(content))
    torch.distributed.broadcast(length, 0)
    shared = np.frombuffer(content.ljust(int(length))[: int(length)], np.uint8).copy()
    torch.distributed.broadcast(torch.from_numpy(shared), 0)
    return shared.tobytes()
