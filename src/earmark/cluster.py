"""A Dask cluster as `Workers`. Its workers must see the files under the same paths."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from earmark.errors import EarmarkError, needs_extra
from earmark.messages import log
from earmark.parallel import Item, Result, Shared, Workers, in_order

_CONNECT_S, _AHEAD = 10, 2000


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        from distributed import KilledWorker

        # A task, and not scattered data, so that Dask can make it again when a worker dies.
        everywhere = self._client.submit(functools.partial(_same, shared), pure=False)
        tasks = (functools.partial(_swapped, function, item) for item in items)
        futures = (self._client.submit(task, everywhere, pure=False) for task in tasks)
        try:
            yield from in_order(futures, _AHEAD)
        except KilledWorker as error:
            raise EarmarkError("Workers keep dying on one task. Do they lack memory?") from error


def _same(value: Shared) -> Shared:
    return value


def _swapped(function: Callable[[Shared, Item], Result], item: Item, shared: Shared) -> Result:
    return function(shared, item)


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers | None]:
    """`None`, for this machine's cores, if there is no address."""
    if address is None:
        yield None
        return
    with needs_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EarmarkError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        if not client.nthreads():
            log.info(f"Waiting for a worker. Start one with `dask worker {address}`.")
        yield _Cluster(client)
