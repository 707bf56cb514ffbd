from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sounds import noise, recording, tone, write

from earmark.datasets.clips import Clip
from earmark.errors import EarmarkError
from earmark.models.base_constants import FEATURES
from earmark.retrieval import index as indexing
from earmark.retrieval import query, ranking, whitening
from earmark.retrieval.band import choose_band
from earmark.retrieval.encoder import BaseEncoder
from earmark.retrieval.examples import example_rows
from earmark.retrieval.questions import next_questions
from earmark.retrieval.rows import RowFile, quantised, vectors_of, write_rows
from earmark.workflows.search import Archive

ENCODER = BaseEncoder(16000, 1)


def rows_of(vectors):
    return quantised(vectors.astype("f4"), np.ones(len(vectors), "f4"))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for seed, seconds in enumerate((0.1, 9, 2, 40, 14)):
        placed = [(start, start + 1, "mid") for start in range(3, int(seconds) - 1, 6)]
        write(site / f"{seed}.wav", recording(seconds, placed, seed))
    return Archive(site).indexed(ENCODER, None)


@given(st.integers(0, 2**32), st.integers(1, 3000), st.integers(0, 1000))
def test_a_row_file_gives_back_its_vectors_within_half_a_step(tmp_path_factory, seed, count, cut):
    vectors = np.random.default_rng(seed).standard_normal((count, 5))
    path, rows = tmp_path_factory.getbasetemp() / "one.rows", rows_of(vectors)
    write_rows(path, [rows[:cut], rows[cut:]], lambda: b"footer")
    file = RowFile(path)
    error = vectors_of(np.concatenate(list(file.blocks()))) - vectors
    assert (np.abs(error) <= np.abs(vectors).max(1, keepdims=True) / 253).all()
    assert (file.count, file.footer) == (count, b"footer")
    file.close()


def test_whitening_is_the_shrunk_mahalanobis_metric(monkeypatch):
    monkeypatch.setattr(whitening, "COMPONENTS", 6)
    rng = np.random.default_rng(0)
    rows = rows_of(rng.standard_normal((500, 20)) @ rng.standard_normal((20, 20)) + 3)
    vectors = vectors_of(rows).astype(float)
    variances = vectors.var(0)
    scaled = (vectors - vectors.mean(0)) / np.sqrt(variances + variances.mean())
    values, axes = np.linalg.eigh(np.cov(scaled.T, bias=True))
    kept = axes[:, -6:] * values[-6:] @ axes[:, -6:].T
    precision = np.linalg.inv(kept + whitening._SHRINKAGE * values[-6:].mean() * np.eye(20))
    lengths = np.sqrt(np.vecdot(scaled @ precision, scaled))
    assert whitening.Whitening.fit(rows).apply(rows)["length"] == pytest.approx(lengths, rel=1e-3)


def test_ridge_and_its_held_out_predictions_are_scikit_learn_s():
    vectors, is_present = np.random.default_rng(0).standard_normal((12, 30)), np.arange(12) < 5
    weights, held_out = query._ridge(vectors, is_present)
    oracle = Ridge(query._RIDGE, fit_intercept=False)
    assert weights == pytest.approx(oracle.fit(vectors, 1.0 * is_present).coef_)
    expected = cross_val_predict(oracle, vectors, 1.0 * is_present, cv=LeaveOneOut())
    assert held_out == pytest.approx(expected)


def test_a_long_recording_has_the_rows_of_one_pass_over_all_of_it(tmp_path):
    audio = recording(150, [(start, start + 1, "low") for start in range(2, 148, 7)])
    path = write(tmp_path / "long.wav", audio, subtype="FLOAT")
    stored = RowFile(Archive(path).indexed(ENCODER, None).store.file_of(str(path)))
    (whole,) = ENCODER.runner.session.run(audio[None, None], [FEATURES])
    found = vectors_of(stored.read(0, stored.count))
    assert found.shape == whole[0].shape
    assert np.abs(found - whole[0]).max() < 0.03 * whole.max()


@given(seed=st.integers(0, 2**32), top=st.integers(1, 40), group=st.integers(1, 80))
def test_the_scan_finds_the_peaks_that_a_plain_loop_does(index, seed, top, group):
    direction = np.random.default_rng(seed).standard_normal((len(index.whitening.gains), 1))
    scores = query.cosines(index.rows.read(0, index.rows.count), direction)[:, 0]
    reach, share, expected = ranking._CONTEXT_ROWS, ranking._CONTEXT_SHARE, []
    for own in np.split(scores, index.offsets[1:-1]):
        around = [own[max(n - reach, 0) : n + reach + 1].mean() for n in range(len(own))]
        own = (1 - share) * own + share * np.array(around)
        expected += [one for n, one in enumerate(own) if one == own[max(n - 2, 0) : n + 3].max()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "_GROUP_ROWS", group)
        sought = [ranking.Sought(2.0, [])]
        (found,) = ranking.peaks(index, lambda rows: query.cosines(rows, direction), sought, top)
    assert [one.score for one in found] == pytest.approx(sorted(expected)[::-1][:top], abs=1e-6)


@pytest.mark.parametrize(("start_s", "end_s"), [(9.13, 10.07), (2.41, 10.07), (0.49, 38.87)])
def test_a_stretch_of_another_file_has_the_direction_of_its_indexed_copy(
    index, tmp_path, start_s, end_s
):
    indexed = index.entries[3].path  # Its rows are centred on multiples of 0.96 s.
    (copy := tmp_path / "copy.wav").write_bytes(Path(indexed).read_bytes())
    clips = [Clip(Path(p), ("mid",), None, start_s, end_s) for p in (indexed, copy)]
    first, second = map(query._mean_direction, example_rows(clips, index))
    assert float(first @ second) > 0.9
    lengths = [len(rows) for rows in example_rows(clips, index)]
    assert lengths[1] == pytest.approx(lengths[0], abs=1)


def test_questions_spread_over_recordings_and_never_repeat_a_decision(index):
    clips = [Clip(Path(index.entries[3].path), ("mid",), None, 3, 4)]
    for answered in range(1, 12):
        (fitted,) = query.fit_queries(clips, example_rows(clips, index), index)
        asked = next_questions(index, fitted, 3, answered)
        if answered == 1:
            assert len(set(asked)) == 3
            assert sum(one.recording == 3 and one.start < 33 for one in asked) <= 2
        path, start, end = index.entries[asked[0].recording].path, asked[0].start, asked[0].end
        assert not any(str(c.path) == path and c.start_s < end - 0.5 < c.end_s for c in clips)
        clips.append(Clip(Path(path), (), ("mid",), start, end))


@pytest.mark.parametrize(
    ("hz", "example_rate", "site_rate", "expected"),
    [
        (3000, 44100, 44100, 44100),
        (3000, 16000, 48000, 16000),
        (3000, 96000, 192000, 48000),
        (180, 48000, 48000, 16000),
        (45000, 384000, 256000, 256000),
        (45000, 384000, 48000, None),
    ],
)
def test_the_band_holds_the_sound(tmp_path, hz, example_rate, site_rate, expected):
    sound = tone(hz, 0.5, example_rate) * np.hanning(example_rate // 2)
    example = write(tmp_path / "a.wav", sound + noise(0.5, 0, example_rate, 1e-3), example_rate)
    arguments = [Clip(example, ("a",))], [write(tmp_path / "b.wav", noise(0.1), site_rate)]
    if expected is None:
        with pytest.raises(EarmarkError, match="hold nothing above 24000 Hz"):
            choose_band(*arguments)
    else:
        low_hz, high_hz = BaseEncoder(rate := choose_band(*arguments).rate, 1).band_hz
        assert rate == expected
        assert low_hz < hz < high_hz
