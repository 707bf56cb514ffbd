"""Work spread over threads or a cluster, with its results in order."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol


class Workers(Protocol):
    """Somewhere to run tasks in parallel: threads or a cluster."""

    def map[Shared, Item, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield `function(shared, item)` for `items`, in order. A worker gets `shared` once."""


@dataclass(frozen=True)
class Threads:
    """`Workers` on a `number` of threads. Decoders, FFTs and ONNX Runtime all release the GIL."""

    number: int

    def map[Shared, Item, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield `function(shared, item)` for `items`, in order."""
        work = functools.partial(function, shared)
        return map(work, items) if self.number == 1 else ordered_map(work, items, self.number)


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    ahead: int = 4,
) -> Iterator[Result]:
    """Yield `function(item)` for `items` in order, on `threads` (by default, one a core).

    Each thread works at most `ahead` items ahead of the consumer.
    """
    threads = threads or usable_cores()
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order((pool.submit(function, item) for item in items), ahead * threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_order(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Yield the results of `futures` in order, with at most `ahead` more of them pending."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
