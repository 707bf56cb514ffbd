"""When a recording began, from its recorder's metadata or its name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from earmark.audio.wav_header import WavHeader, read_wav_header

_AUDIOMOTH = re.compile(
    r"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4})"
    r"(?: \(UTC(?:([-+])(\d+):?(\d*))?\))?"
)
_STAMP = re.compile(
    r"""(?<!\d) ((?:19|20)\d\d) \D?(\d\d) \D?(\d\d) (\D{0,3}) (\d\d) \D?(\d\d) \D?(\d\d) (?!\d)
    (?: (Z|[_ ]?UTC(?![-+]\d)) (?![A-Za-z])
      | (?:[_ ]?UTC)? ([-+](?:0\d|1[0-4])) :? (00|30|45) (?!\d) )?""",
    re.VERBOSE,
)
_BROADCAST_STAMP = slice(320, 338)  # The bytes of a `bext` chunk that hold the date and time.


def start_time(path: Path, name: str | None = None) -> datetime | None:
    """Return when a recording began, or `None` if nothing says so.

    Args:
        path: The audio file.
        name: The name to search for a time stamp, if it is not that of `path`.

    Returns:
        The time, with a zone only if the metadata or the name states one.
    """
    with path.open("rb") as file:
        header = read_wav_header(file)
    for text in _iso_times(header, name or path.name):
        with suppress(ValueError):
            found = datetime.fromisoformat(text)
            if 1900 < found.year < 2200:
                return found
    return None


def _iso_times(header: WavHeader, name: str) -> Iterator[str]:
    """Every time that the file states, the most trustworthy first."""
    yield header.guano("Timestamp")
    comment = header.texts.get(b"LIST", "")
    for time, day, month, year, sign, hours, minutes in _AUDIOMOTH.findall(comment):
        yield f"{year}-{month}-{day}T{time}{sign or '+'}{hours:0>2}:{minutes:0>2}"
    # Editors stamp a broadcast WAV with the time of its export, so the name goes first.
    for text in (name, header.texts.get(b"bext", "")[_BROADCAST_STAMP]):
        for year, month, day, separator, *clock, utc, hours, minutes in _STAMP.findall(text):
            # Outside ISO 8601, `-0100` is as likely a counter as a zone.
            has_offset = hours.startswith("+") or (hours and separator == "T")
            zone = "Z" if utc else f"{hours}:{minutes}" if has_offset else ""
            yield f"{year}-{month}-{day}T{':'.join(clock)}{zone}"
