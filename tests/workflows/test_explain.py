import numpy as np
import pytest
from PIL import Image
from sounds import RATE, TINY, class_folders, noise, tone, write

import earmark


def planted(hz, start_s, seed):
    audio = noise(2, seed, level=0.02)
    audio[round(start_s * RATE) :][:4800] += tone(hz, 0.3, level=0.2)
    return audio


def test_it_points_at_a_planted_sound_and_not_at_a_louder_one(tmp_path):
    for n in range(10):
        for label, hz in (("low", 600), ("high", 3000)):
            write(tmp_path / f"data/{label}/{n}.wav", planted(hz, n / 7, n + hz))
    run = earmark.train(tmp_path / "data", tmp_path / "run", epochs=40, folds=2, settings=TINY)
    audio = np.concatenate(
        [noise(5, 1, level=0.02), planted(3000, 1.2, 7), noise(3, 2, level=0.02)]
    )
    audio[round(5.6 * RATE) :][:3200] += tone(600, 0.2, level=0.3)
    found = earmark.explain(run, write(tmp_path / "a.wav", audio), label="high")
    seconds, hz = found.peak
    assert (6.2 <= seconds <= 6.5, 2400 < hz < 3600) == (True, True)


@pytest.mark.parametrize("name", ["subspectral", "capsule-gmm-lstm"])
def test_band_votes_and_routing_are_drawn(cli, name, tmp_path):
    data = class_folders(tmp_path / "data", clips=2, seconds=0.25)
    run = earmark.train(data, tmp_path / "run", model=name, epochs=1, folds=2)
    command = ("explain", data / "low/low_0.wav", "-m", run.folder, "-o", tmp_path / "why.png")
    assert [cli(*command)[0], cli(*command)[0]] == [0, 2]
    assert Image.open(tmp_path / "why.png").height > 700
    found = earmark.explain(run, data / "low/low_0.wav")
    if name == "subspectral":
        assert len(found.band_votes) == 3
    else:
        np.testing.assert_allclose(found.routing.sum(1), np.ones(17), atol=1e-4)
        assert found.activations.shape == (512,)
    assert (
        earmark.export(run, tmp_path / "small.onnx", int8=True).bytes_after
        < (run.folder / "model.onnx").stat().st_size
    )
    assert len(earmark.load(run).stream(RATE).push(noise(0.01))) == 0
    assert list(earmark.load(run).detect(noise(1.1), RATE, threshold=0.01))[-1].end == 1.1


def test_the_report_can_leave_the_audio_out(run, tmp_path):
    data = class_folders(tmp_path / "data", clips=2, seed=4)
    (data / "low/low_0.wav").rename(data / "high/wrong.wav")
    pages = []
    for with_audio in (True, False):
        earmark.evaluate(run, data, tmp_path / "out", report_audio=with_audio, overwrite=True)
        pages.append((tmp_path / "out/report.html").read_text("utf-8"))
    assert [("wrong.wav" in page, "data:audio" in page) for page in pages] == [
        (True, True),
        (True, False),
    ]
