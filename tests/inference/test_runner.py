import numpy as np
import pytest
from sounds import PITCHES, sound, write

import earmark
from earmark.inference.session import ModelSession
from earmark.inference.tasks import EmbeddingTask


@pytest.fixture
def files(tmp_path):
    """Mostly short ones, of which some are longer than a window, one is long and one is damaged."""
    seconds = [0.2, 0.4, 0.4, 0.9, 0.5] * 16
    seconds[30] = 70
    paths = [
        write(tmp_path / f"{n:02}.wav", sound([*PITCHES][n % 3], n, length))
        for n, length in enumerate(seconds)
    ]
    paths[13].write_bytes(b"not audio")
    return paths


def test_short_files_share_a_call_and_keep_their_own_answers(run, files, monkeypatch):
    model, original, sizes = earmark.load(run, threads=1), ModelSession.run, []

    def counted(session, audio, outputs):
        sizes.append(len(audio))
        return original(session, audio, outputs)

    monkeypatch.setattr(ModelSession, "run", counted)
    together = list(model.predict_files(files))
    assert len(sizes) < len(files) / 2
    assert "13.wav" in str(together.pop(13))
    for found, path in zip(together, files[:13] + files[14:], strict=True):
        alone = model.predict(path)
        assert (found.path, found.label, found.duration) == (str(path), alone.label, alone.duration)
        assert found.scores == pytest.approx(alone.scores, abs=1e-5)


def test_batched_embeddings_are_those_of_each_file(run, files):
    model, files = earmark.load(run, threads=1), files[14:]
    for found, path in zip(model.runner.run_files(EmbeddingTask(None), files), files, strict=True):
        alone = model.embed(path)
        np.testing.assert_allclose(found.vectors, alone.vectors, atol=1e-4)
        np.testing.assert_array_equal(found.ends, alone.ends)


def test_the_library_prints_no_events(model, files, capsys):
    assert earmark.detect(model, files[30]).failures == []
    assert capsys.readouterr().out == ""
