from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import inv, sqrtm
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sounds import noise, recording, tone, write

from earmark.datasets.clips import Clip
from earmark.errors import EarmarkError
from earmark.models.builtin_constants import FEATURES
from earmark.retrieval import index as indexing
from earmark.retrieval import query, ranking, whitening
from earmark.retrieval.active_learning import next_questions
from earmark.retrieval.band import choose_band
from earmark.retrieval.encoder import BuiltinEncoder
from earmark.retrieval.examples import example_rows
from earmark.retrieval.rows import RowFile, quantised, vectors_of, write_rows
from earmark.workflows.search import RecordingSet

ENCODER = BuiltinEncoder(16000, 1)


def rows_of(vectors):
    return quantised(vectors.astype("f4"), np.ones(len(vectors), "f4"))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for seed, seconds in enumerate((0.1, 9, 2, 40, 14)):
        placed = [(start, start + 1, "mid") for start in range(3, int(seconds) - 1, 6)]
        write(site / f"{seed}.wav", recording(seconds, placed, seed))
    return RecordingSet(site).indexed(ENCODER, None)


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


def test_whitening_is_shrunk_pca_whitening_and_then_wccn(monkeypatch):
    monkeypatch.setattr(whitening, "_PCA_COMPONENTS", 10)
    monkeypatch.setattr(whitening, "COMPONENTS", 6)
    rng = np.random.default_rng(0)
    first, change = rng.standard_normal((2, 500, 20)) @ rng.standard_normal((2, 20, 20))
    rows, neighbours = rows_of(first + 3), rows_of(first + 3 + change)
    vectors, nearby = (vectors_of(one).astype(float) for one in (rows, neighbours))
    scales = (vectors.var(0) + vectors.var(0).mean()) ** -0.5
    pca = PCA(10).fit(vectors * scales)
    values = pca.explained_variance_ * 499 / 500
    one, other = (
        pca.transform(x * scales) / np.sqrt(values + values.mean()) for x in (vectors, nearby)
    )
    changes = normalize(one) - normalize(other)
    changes = changes[np.argsort(np.linalg.norm(changes, axis=1))[:250]]
    within = changes.T @ changes * 10 / (changes**2).sum()
    expected = PCA(6).fit_transform(one @ inv(sqrtm((within + np.eye(10)) / 2)))
    found = whitening.Whitening.fit(rows, neighbours).apply(rows)
    assert found["length"] == pytest.approx(np.linalg.norm(expected, axis=1), rel=1e-3)
    products = vectors_of(found) @ vectors_of(found).T
    assert np.abs(products - expected @ expected.T).max() < 0.01 * products.max()


def test_ridge_is_scikit_learn_s():
    vectors, is_present = np.random.default_rng(0).standard_normal((12, 30)), np.arange(12) < 5
    oracle = Ridge(query._RIDGE, fit_intercept=False).fit(vectors, 1.0 * is_present)
    assert query._ridge(vectors, is_present) == pytest.approx(oracle.coef_)


def test_a_faint_call_leaves_the_background_as_it_is_and_gain_does_not_matter():
    background = noise(12, level=0.01)
    called = background.copy()
    called[16000 * 4 :][:8000] += tone(2000, 0.5, level=0.03)
    audio = np.stack([background, called, 8 * called])[:, None].astype("f4")
    ((quiet, faint, louder),) = ENCODER.runner.session.run(audio, [FEATURES])
    after = 7  # This row is past the convolutions' reach, and within that of the gain control.
    assert np.linalg.norm(faint[after] - quiet[after]) < 0.1 * np.linalg.norm(quiet[after])
    assert np.linalg.norm(faint - louder) < 0.02 * np.linalg.norm(faint)


def test_a_long_recording_has_the_rows_of_one_pass_over_all_of_it(tmp_path):
    audio = recording(150, [(start, start + 1, "low") for start in range(2, 148, 7)])
    path = write(tmp_path / "long.wav", audio, subtype="FLOAT")
    stored = RowFile(RecordingSet(path).indexed(ENCODER, None).store.file_of(str(path)))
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
        sought = [ranking.PeakOptions(2.0, [])]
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
        low_hz, high_hz = BuiltinEncoder(rate := choose_band(*arguments).rate, 1).band_hz
        assert rate == expected
        assert low_hz < hz < high_hz
