import pytest
from sounds import noise, with_chunk, write

import earmark
from earmark.audio.clock import start_time
from earmark.audio.decode import open_recording

MOTH = b"INFOICMT\x80\0\0\0Recorded at 19:31:30 03/09/2024 (UTC%s) by AudioMoth"


@pytest.mark.parametrize(
    ("name", "chunk", "content", "expected"),
    [
        ("SMM01_20240501_233000", b"junk", b"", "2024-05-01T23:30:00"),
        ("2024-05-01 23.30.00", b"junk", b"", "2024-05-01T23:30:00"),
        ("20240501T233000+1000_site", b"junk", b"", "2024-05-01T23:30:00+10:00"),
        ("20240501T233000-0330", b"junk", b"", "2024-05-01T23:30:00-03:30"),
        ("20240501_233000Z", b"junk", b"", "2024-05-01T23:30:00+00:00"),
        ("20240501_233000_UTC", b"junk", b"", "2024-05-01T23:30:00+00:00"),
        ("20240501_233000-0100", b"junk", b"", "2024-05-01T23:30:00"),
        ("20240501_233000Zoo", b"junk", b"", "2024-05-01T23:30:00"),
        ("20241301_233000", b"junk", b"", None),
        ("100648-1-0", b"junk", b"", None),
        ("20200101_000000", b"LIST", MOTH % b"", "2024-09-03T19:31:30+00:00"),
        ("a", b"LIST", MOTH % b"-3:30", "2024-09-03T19:31:30-03:30"),
        (
            "a",
            b"guan",
            b"GUANO|Version:1.0\nTimestamp: 2023-07-01 22:01:02+02:00\n",
            "2023-07-01T22:01:02+02:00",
        ),
        ("a", b"bext", bytes(320) + b"2022-12-0210:21:06", "2022-12-02T10:21:06"),
    ],
)
def test_start_times(tmp_path, name, chunk, content, expected):
    found = start_time(with_chunk(write(tmp_path / f"{name}.wav", noise(0.01)), chunk, content))
    assert (found and found.isoformat()) == expected


def test_a_playlist_that_poses_as_audio_reads_no_other_file(tmp_path):
    write(tmp_path / "private.wav", noise(0.1))
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(earmark.EarmarkError, match="not audio"), open_recording(tmp_path / "a.mp3"):
        pass
