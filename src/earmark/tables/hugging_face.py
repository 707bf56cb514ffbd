"""The Parquet files of Hugging Face's `datasets`, whose cells hold audio and class numbers."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from earmark.audio.find import is_audio
from earmark.files import atomic_write, cache_folder, file_digest


def parquet_records(file: Any, path: Path) -> Iterator[dict[str, Any]]:
    """Yield the rows of any Parquet file, with a path for audio and a name for a class number.

    Args:
        file: An open `pyarrow.parquet.ParquetFile`.
        path: Where it is. Audio that it holds is saved in the cache, once for each content.
    """
    metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    digest = functools.cache(lambda: file_digest(path)[:16])
    rows = (row for batch in file.iter_batches(batch_size=256) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        for column, (name, cell) in enumerate(row.items(), 1):
            if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
                # Names may repeat and may tell a clip's source, so each is kept in its own folder.
                folder = cache_folder() / "parquet" / digest() / f"{number}-{column}"
                row[name] = _saved(cell, folder) if cell["bytes"] else cell["path"]
            else:
                row[name] = _named(cell, features.get(name))
        yield row


def _saved(audio: dict[str, Any], folder: Path) -> str:
    name = PureWindowsPath(audio["path"] or "").name
    path = folder.absolute() / (name if is_audio(Path(name)) else f"{folder.name}.wav")
    if not path.exists() or path.stat().st_size != len(audio["bytes"]):
        with atomic_write(path, synced=False) as draft:
            draft.write_bytes(audio["bytes"])
    return str(path)


def _named(cell: Any, feature: Any) -> Any:
    """A `ClassLabel` is an index into its names, or -1 for a clip that has no label."""
    if isinstance(feature, list):
        feature = {"feature": feature[0]}
    if feature and isinstance(cell, list) and "feature" in feature:
        return [_named(item, feature["feature"]) for item in cell]
    if feature and isinstance(cell, int) and "names" in feature:
        return feature["names"][cell] if 0 <= cell < len(feature["names"]) else None
    return cell
