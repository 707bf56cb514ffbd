"""The length and format of an annotated recording, against which its events are checked."""

from pathlib import Path
from typing import NamedTuple

from earmark.audio.decode import open_recording
from earmark.audio.editor_time import EditorTime


class AudioInfo(NamedTuple):
    """A recording's real length and rate, and how an editor's times map to them."""

    duration_s: float
    channels: int
    sample_rate: int
    """In Hz, after any time expansion is undone."""
    editor_time: EditorTime


def read_audio_info(path: Path) -> AudioInfo:
    """Measure a recording. A compressed one is decoded, since its header may be wrong.

    Args:
        path: An audio file.

    Raises:
        EarmarkError: It cannot be read.
    """
    with open_recording(path) as recording:
        samples = recording.pcm.frames if recording.pcm else sum(map(len, recording.blocks()))
        rate = recording.sample_rate
        return AudioInfo(samples / rate, recording.channels, rate, recording.editor_time)
