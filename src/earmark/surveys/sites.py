"""The site of each recording, from its folders or its name."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC
from itertools import pairwise
from pathlib import Path

from earmark.errors import UsageError
from earmark.files import shared_depth
from earmark.inference.recording_events import RecordingEvents

_DATE = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])"
# Recorders make a folder for each day or month, which is no site.
_DATE_FOLDER = re.compile(_DATE + r"([-_.]?[0-3]\d)?")
_PREFIX = re.compile(rf"(.*?)[-_ .]*(?<!\d){_DATE}[-_.]?[0-3]\d")


def sites_of(paths: Sequence[str], roots: Sequence[Path], rule: str | None = None) -> list[str]:
    """Name the site of each recording.

    Args:
        paths: The recordings' absolute paths.
        roots: The folders in which they were looked for.
        rule: `folder1`, `folder2` and so on for a level below the roots' common folder, or `prefix`
            for what comes before the date in a file's name. By default, the first level at which
            the folders differ, without those named by a date. Where all recordings share a folder,
            the default is their prefixes if they have any that recur, and otherwise that folder.

    Raises:
        UsageError: The rule is unknown, or gives no site for some recording.
    """
    if rule is None:
        return _default_sites(paths)
    if rule == "prefix":
        sites = list(map(_prefix, paths))
    elif level := re.fullmatch(r"folder([1-9]\d?)", rule):
        place = shared_depth(root.parts for root in roots) + int(level[1]) - 1
        sites = ["".join(Path(path).parent.parts[place : place + 1]) for path in paths]
    else:
        raise UsageError(f"A site is folder1, folder2 and so on, or prefix, not '{rule}'.")
    if "" in sites:
        raise UsageError(f"{paths[sites.index('')]} has no {rule} to name its site.")
    return sites


def sites_with_overlap(recordings: Sequence[RecordingEvents], sites: Sequence[str]) -> list[str]:
    """List the sites at which a recording begins in the first half of the one before it."""
    spans = defaultdict(list)
    for one, site in zip(recordings, sites, strict=True):
        if one.began:
            # A time without a zone must not be read in this computer's, with its summer time.
            start_s = one.began.replace(tzinfo=one.began.tzinfo or UTC).timestamp()
            spans[site].append((start_s, start_s + one.duration_s / 2))
    return [
        site
        for site, own in spans.items()
        if any(later[0] < earlier[1] for earlier, later in pairwise(sorted(own)))
    ]


def _default_sites(paths: Sequence[str]) -> list[str]:
    folders = [os.path.dirname(path) for path in paths]
    named = {
        folder: [name for name in Path(folder).parts if not _DATE_FOLDER.fullmatch(name)]
        for folder in set(folders)
    }
    shared = shared_depth(named.values())
    if all(len(names) == shared for names in named.values()):
        prefixes = list(map(_prefix, paths))
        if all(prefixes) and 1 < len(set(prefixes)) < len(paths):
            return prefixes
    return [named[folder][: shared + 1][-1] for folder in folders]


def _prefix(path: str) -> str:
    found = _PREFIX.match(os.path.basename(path))
    return found[1] if found else ""
