"""What an unfinished run was started with, so that a changed command is noticed and named."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from earmark.datasets.corpus import Corpus
from earmark.files import text_file
from earmark.messages import log, some


def note_job(store: Path, corpus: Corpus, settings: Mapping[str, Any]) -> None:
    """Record `corpus` and `settings` in the folder `store`, and warn if they differ from before.

    The warning only informs: stored work is keyed by its inputs, so stale work is never reused.
    """
    path, stats = store / "job.json", zip(corpus.clips, corpus.stats, strict=True)
    data = {
        str(clip): [clip_stats.digest, clip.labels, clip.fold, clip.split]
        for clip, clip_stats in stats
    }
    now = json.loads(json.dumps({"settings": dict(_flat(settings)), "data": data}))
    with suppress(FileNotFoundError, ValueError):
        before = json.loads(path.read_bytes())
        for kind in now:
            names = {**before[kind], **now[kind]}
            if changed := [name for name in names if before[kind].get(name) != now[kind].get(name)]:
                log.warning(
                    f"The {kind} changed since this run was interrupted ({some(changed, 3)}). "
                    "What depends on that is done again."
                )
    with text_file(path) as file:
        json.dump(now, file)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, list) and all(isinstance(one, Mapping) for one in value):
            value = {one["name"]: one for one in value}
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
