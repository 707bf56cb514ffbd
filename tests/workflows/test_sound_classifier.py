import pickle
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sounds import PITCHES, RATE, class_folders, noise, recording, sound, write

import earmark
from earmark.datasets.load import load_data
from earmark.workflows import sound_classifier

NAMES = np.repeat(list(PITCHES), 8)
CLIPS = np.stack([sound(label, seed) for seed, label in enumerate(NAMES)])
NEW = [sound(label, 99, seconds) for label, seconds in zip(PITCHES, (0.4, 0.5, 2), strict=True)]
# In a table, these would be background, a doubt and a list.
ODD = np.repeat(["noise", "dog?", "a;b"], 8)


def estimator():
    return earmark.SoundClassifier(RATE, model="base", settings={"copies": 1}, folds=2)


@pytest.fixture(scope="module")
def fitted():
    return estimator().fit(CLIPS, ODD)


def test_any_label_is_a_class_and_the_columns_follow_them(fitted):
    assert fitted.classes_.tolist() == ["a;b", "dog?", "noise"]
    assert fitted.predict(NEW).tolist() == ["noise", "dog?", "a;b"]
    probabilities = fitted.predict_proba(NEW)
    assert probabilities.argmax(1).tolist() == [2, 1, 0]
    assert probabilities.sum(1) == pytest.approx(1)
    assert fitted.predict([np.zeros(RATE)])[0] in fitted.classes_


def test_it_saves_an_ordinary_model_and_pickles(fitted, tmp_path, cli):
    fitted.save(path := tmp_path / "a.onnx")
    clip = write(tmp_path / "a.wav", NEW[1], subtype="FLOAT")
    assert "dog?" in cli("predict", clip, "-m", path)[1]
    wanted = list(earmark.load(path).predict(clip).scores.values())
    for clips in (
        [clip],
        pandas.Series([str(clip)], [7]),
        pandas.DataFrame({"a": [clip]}),
        NEW[1:2],
    ):
        assert pickle.loads(pickle.dumps(fitted)).predict_proba(clips)[0] == pytest.approx(wanted)
    assert fitted.transform([clip])[0] == pytest.approx(earmark.load(path).embed(clip).vectors[0])
    with pytest.raises(earmark.UsageError, match="overwrite"):
        fitted.save(path)


def test_cross_validation_on_paths_keeps_groups_together(tmp_path, monkeypatch, capfd):
    paths = [write(tmp_path / f"{n}.wav", clip) for n, clip in enumerate(CLIPS)]
    groups, tables, original = np.arange(len(paths)) // 2, [], sound_classifier.train

    def train(table, *arguments, **options):
        tables.append(load_data(table, earmark.DataOptions()).dataset.clips)
        return original(table, *arguments, **options)

    monkeypatch.setattr(sound_classifier, "train", train)
    numbers, folds = np.repeat([10, 2, -1], 8), StratifiedGroupKFold(2)
    scores = cross_val_score(
        estimator(), paths, numbers, groups=groups, cv=folds, params={"groups": groups}
    )
    assert scores.tolist() == [1, 1]
    for clips in tables:
        pairs = {(int(clip.path.stem) // 2, clip.group) for clip in clips}
        assert len(pairs) == len({group for _, group in pairs}) == 6
    assert "fitted on" not in capfd.readouterr().err


def test_a_grid_search_over_a_pipeline():
    steps = FunctionTransformer(np.negative), estimator(), LogisticRegression()
    grid = {"soundclassifier__window_s": [0.32]}
    split = [(np.arange(0, 24, 2), np.arange(1, 24, 2))]
    search = GridSearchCV(make_pipeline(*steps), grid, cv=split, error_score="raise")
    assert search.fit(CLIPS, NAMES).best_score_ == 1
    info = search.best_estimator_[1].classifier_.info
    assert info.window / info.sample_rate == 0.32


def test_several_labels_a_clip():
    both = [sound("low", seed) + sound("high", seed) for seed in range(50, 58)]
    clips = [*CLIPS[:8], *CLIPS[16:], *both, *(noise(0.5, seed, level=0.01) for seed in range(8))]
    y = pandas.DataFrame(np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], 8, 0), columns=["low", "high"])
    model = estimator().fit(clips, y)
    assert model.classifier_.labels == ("low", "high")
    assert model.predict(clips[::8]).tolist() == y[::8].to_numpy().tolist()


@pytest.mark.parametrize(
    ("clips", "labels", "error", "cause"),
    [
        (CLIPS[0], NAMES, earmark.UsageError, r"pass \[clip\]"),
        ("a.wav", NAMES, earmark.UsageError, r"pass \[clip\]"),
        (CLIPS, NAMES[1:], ValueError, "inconsistent"),
        (CLIPS, np.linspace(0, 1, 24), ValueError, "continuous"),
        (["gone.wav"] * 24, NAMES, earmark.EarmarkError, "gone.wav"),
        (CLIPS * np.nan, NAMES, earmark.EarmarkError, "NaN"),
        (CLIPS, np.eye(24, 25), earmark.UsageError, "class 24"),
    ],
)
def test_bad_data_is_refused(clips, labels, error, cause):
    with pytest.raises(error, match=cause):
        estimator().fit(clips, labels)


def test_it_needs_a_rate_and_a_fit(fitted):
    with pytest.raises(earmark.UsageError, match="sample_rate"):
        earmark.SoundClassifier().fit(CLIPS, NAMES)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(NEW)


def test_train_takes_a_frame_and_its_results_become_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = sorted(class_folders(Path("clips"), clips=4).glob("*/*.wav"))
    frame = pandas.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    run = earmark.train(frame, "run", model="base", folds=2)
    assert earmark.to_frame(run).set_index("label")["recall"].to_dict() == dict.fromkeys(PITCHES, 1)
    model = earmark.load(run)
    answers = earmark.to_frame(model.predict_files([*paths, "gone.wav"]))
    assert answers["label"][:-1].tolist() == frame["label"].tolist()
    assert answers["score_low"][0] == model.predict(paths[0]).scores["low"]
    assert answers["error"].dropna().to_dict() == {12: "gone.wav: No such file or directory."}
    night = write(tmp_path / "night.wav", recording(4, [(1, 2, "low")]))
    (event,) = model.detect(night)
    assert earmark.to_frame(model.detect(night)).to_numpy().tolist() == [
        [event.start, event.end, "low", event.confidence]
    ]
    assert list(earmark.to_frame([])) == ["start", "end", "label", "confidence"]
    assert earmark.to_frame(earmark.detect(model, night))["events"].tolist() == [0, 1, 0]
    embeddings = model.embed(night)
    assert (earmark.to_frame(embeddings).filter(like="embedding") == embeddings.vectors).all(
        axis=None
    )
    with pytest.raises(earmark.UsageError, match="no form as a table"):
        earmark.to_frame("run")


def test_a_frames_index_lists_and_gaps_mean_what_they_do_in_a_table(tmp_path):
    paths = [str(write(tmp_path / f"{n}.wav", noise(0.2, n))) for n in range(3)]
    columns = {"file": paths, "labels": [["a, b", "c"], ["c"], []], "site": ["x", "y", "y"]}
    frame = pandas.DataFrame(columns)
    indexed = frame.set_index("file"), frame.set_index("file", drop=False)
    for data in (frame, *indexed, pyarrow.table(columns), [frame[:1], frame[1:]]):
        clips = load_data(data, earmark.DataOptions()).dataset.clips
        assert [(str(c.path), c.labels) for c in clips] == [
            *zip(paths, [("a, b", "c"), ("c",), ()], strict=True)
        ]
    frame.loc[1, "site"] = None
    with pytest.raises(earmark.EarmarkError, match="'site' is blank"):
        load_data(frame, earmark.DataOptions())
