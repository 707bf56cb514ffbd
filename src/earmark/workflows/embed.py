"""`embed`: a model's embeddings of files and folders, as a NumPy or Parquet file."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.cluster import connect_to_cluster
from earmark.errors import EarmarkError, UsageError, needs_extra
from earmark.files import PathLike
from earmark.inference.classifier import Classifier, as_classifier
from earmark.inference.inputs import Paths, list_files
from earmark.inference.tasks import Embeddings, EmbeddingTask
from earmark.messages import log, printable, progress
from earmark.outputs.owner import OutputOwner
from earmark.tables.write import write_rows

_Named = tuple[str, Embeddings]
_ROWS_PER_GROUP = 10_000


def embed(
    model: PathLike | Classifier,
    paths: Paths,
    out: PathLike,
    *,
    windows: bool = False,
    channel: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> list[EarmarkError]:
    """Save a model's embeddings of many files, as `earmark embed` does.

    Args:
        model: A loaded model, or what `earmark.load` takes.
        paths: Audio files, and folders that are searched for them.
        out: A `.parquet` file, or a `.npy` file of shape `(rows, features)`. Beside `x.npy`,
            `x.rows.csv` gives each row's path and its start and end in seconds.
        windows: Whether each window gets a row. Otherwise a file's windows are averaged.
        channel: The one channel to use, counted from 1.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        overwrite: Whether to replace an existing output.

    Returns:
        The errors of the files that failed, which are left out.

    Raises:
        UsageError: The output has another suffix, or may not be replaced.

    Examples:
        >>> import earmark
        >>> earmark.embed("runs/birds", "clips", "clips.npy")
        []
    """
    out, classifier = Path(out), as_classifier(model)
    write = {".npy": _write_npy, ".parquet": _write_parquet}.get(out.suffix.lower())
    if write is None:
        raise UsageError(f"{out}: embeddings are written to a .npy or a .parquet file.")
    files, failures = list_files(paths), list[EarmarkError]()
    task = EmbeddingTask(channel, averaged=not windows)

    def readable(results: Iterable[Embeddings | EarmarkError]) -> Iterator[_Named]:
        for file, result in zip(files, progress(results, "Embedding", len(files)), strict=True):
            if isinstance(result, EarmarkError):
                log.error(result)
                failures.append(result)
            else:
                yield str(file), result

    inputs = [Path(classifier.name), *(file for file in files if isinstance(file, Path))]
    with OutputOwner(inputs, overwrite) as owner, connect_to_cluster(scheduler) as workers:
        for path in (out, _index_of(out))[: 1 + (write is _write_npy)]:
            owner.claim_file(path)
        results = readable(classifier.runner.run_files(task, files, workers))
        if (first := next(results, None)) is not None:
            write(owner, out, chain([first], results), first[1].vectors.shape[1])
    return failures


def _index_of(out: Path) -> Path:
    return out.with_suffix(".rows.csv")


def _write_npy(owner: OutputOwner, out: Path, results: Iterator[_Named], width: int) -> None:
    rows = 0
    with owner.replacing(out) as scratch, owner.replacing_text(_index_of(out)) as index:
        write_rows(index, [("path", "start", "end")])
        # The header needs the number of rows, so they wait on the disk.
        with tempfile.TemporaryFile(dir=out.parent) as body, scratch.open("wb") as file:
            for name, found in results:
                times = zip(found.starts.tolist(), found.ends.tolist(), strict=True)
                write_rows(index, ((name, *pair) for pair in times))
                body.write(found.vectors.astype("<f4").tobytes())
                rows += len(found.vectors)
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
            np.lib.format.write_array_header_1_0(file, header)
            body.seek(0)
            shutil.copyfileobj(body, file)


def _grouped(results: Iterator[_Named]) -> Iterator[list[_Named]]:
    group, rows = [], 0
    for result in results:
        group.append(result)
        if (rows := rows + len(result[1].starts)) >= _ROWS_PER_GROUP:
            yield group
            group, rows = [], 0
    yield from [group] if group else []


def _write_parquet(owner: OutputOwner, out: Path, results: Iterator[_Named], width: int) -> None:
    with needs_extra("parquet"):
        import pyarrow as arrow
        from pyarrow import parquet
    kinds = {"path": arrow.string(), "start": arrow.float64(), "end": arrow.float64()}
    schema = arrow.schema({**kinds, "embedding": arrow.list_(arrow.float32(), width)})
    with owner.replacing(out) as scratch, parquet.ParquetWriter(scratch, schema) as writer:
        for group in _grouped(results):
            names = [printable(name) for name, found in group for _ in found.starts]
            vectors, *times = map(
                np.concatenate, zip(*(vars(f).values() for _, f in group), strict=True)
            )
            lists = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), width)
            writer.write_table(arrow.table([names, *times, lists], schema=schema))
