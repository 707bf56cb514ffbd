"""A Dask cluster as `Workers`. Its workers must see the files under the same paths."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from earmark.errors import EarmarkError, needs_extra
from earmark.messages import log
from earmark.parallel import Workers, in_order

_CONNECT_S = 10  # How long to wait for the scheduler.
_MAX_PENDING = 2000  # The most tasks that are submitted ahead of the result being read.


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map[Shared, Item, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        from distributed import KilledWorker
        from distributed.protocol.pickle import dumps

        # The scheduler unpickles each task, and may lack earmark. So our objects travel as bytes,
        # and this function is a local one, which is pickled with its code and not by its name.
        def run(task: bytes, shared: Any) -> Any:
            function, item = pickle.loads(task)
            return function(shared, item)

        # A task, and not scattered data, so that Dask can make it again when a worker dies.
        shared_future = self._client.submit(pickle.loads, dumps(shared), pure=False)
        tasks = (dumps((function, item)) for item in items)
        futures = (self._client.submit(run, task, shared_future, pure=False) for task in tasks)
        try:
            yield from in_order(futures, _MAX_PENDING)
        except KilledWorker as error:
            raise EarmarkError("Workers keep dying on one task. Do they lack memory?") from error
        except ModuleNotFoundError as error:
            raise EarmarkError(
                f"A worker cannot import {error.name}. Install earmark on every worker, with the "
                "extras that it has here."
            ) from error


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[Workers | None]:
    """Connect to the Dask scheduler at `address`. Without one, yield `None` for local work.

    Raises:
        EarmarkError: No scheduler answers, or the `cluster` extra is missing.
    """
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
