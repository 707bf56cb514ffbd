import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
from sklearn.metrics import accuracy_score
from sounds import PITCHES, RATE, TINY, class_folders, noise, sound, tone, write

import earmark
from earmark.estimators import from_scratch


def quick(data, out, job=earmark.train, **options):
    return job(data, out, **{"epochs": 2, "folds": 2, "settings": TINY, **options})


def rows_of(run):
    with (run.folder / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def accuracy_of(rows):
    return accuracy_score([row["label"] for row in rows], [row["prediction"] for row in rows])


def test_a_small_set_is_scored_on_every_clip_and_fitted_on_every_clip(run):
    files = [
        "metrics.json",
        "model.onnx",
        "predictions.csv",
        "report.html",
        "settings.json",
        "weights.safetensors",
    ]
    assert sorted(path.name for path in run.folder.iterdir()) == files
    assert json.loads((run.folder / "metrics.json").read_text()) == run.metrics
    assert len({row["path"] for row in rows_of(run)}) == run.metrics["model_saw"]["fit_clips"] == 30
    assert run.accuracy == accuracy_of(rows_of(run)) > 0.9


def test_one_seed_gives_one_result_and_leaves_the_callers_random_state(clips, tmp_path):
    state = torch.get_rng_state()
    runs = [quick(clips, tmp_path / str(n), seed=seed) for n, seed in enumerate([1, 1, 2])]
    first, again, other = ((run.folder / "model.onnx").read_bytes() for run in runs)
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state())


def test_test_clips_have_no_effect_on_the_model(tmp_path):
    class_folders(tmp_path / "data/train", clips=6)
    models = []
    for seed, seconds in ((1, 0.5), (2, 3)):
        class_folders(tmp_path / "data/test", clips=9, seed=seed, seconds=seconds)
        run = quick(tmp_path / "data", tmp_path / str(seed), folds=None)
        models.append((run.folder / "model.onnx").read_bytes())
    assert models[0] == models[1]
    evaluated = earmark.evaluate(run, tmp_path / "data")
    assert (evaluated.accuracy, evaluated.metrics["test_clips"]) == (run.accuracy, 27)
    assert [earmark.load(run).predict(row["path"]).best_class for row in rows_of(run)] == [
        row["prediction"] for row in rows_of(run)
    ]


class Exploding(torch.nn.Linear):
    def __init__(self, classes, bands):
        super().__init__(bands, classes)

    def forward(self, features):
        return super().forward(features.mean((1, 3))) * (torch.inf if self.training else 1)


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(run, clips, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "notes.md").write_text("mine")
    with pytest.raises(earmark.UsageError, match="--overwrite"):
        quick(clips, folder)
    with pytest.raises(earmark.EarmarkError, match="diverged"):
        quick(clips, folder, model=Exploding, settings=None, overwrite=True)
    assert (folder / "model.onnx").read_bytes() == (run.folder / "model.onnx").read_bytes()
    with pytest.raises(earmark.UsageError, match="holds a model"):
        quick(clips, folder, earmark.crossval, overwrite=True)
    assert (folder / "model.onnx").read_bytes() == (run.folder / "model.onnx").read_bytes()
    quick(clips, folder, overwrite=True)
    assert (folder / "notes.md").exists()
    assert (folder / "model.onnx").read_bytes() != (run.folder / "model.onnx").read_bytes()


def test_an_interrupted_run_leaves_no_results_and_goes_on(clips, tmp_path, monkeypatch):
    undisturbed = quick(clips, tmp_path / "a", earmark.crossval)
    fit_model, fits = from_scratch.fit_model, []

    def interrupted(*arguments):
        fits.append(arguments)
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fit_model(*arguments)

    monkeypatch.setattr(from_scratch, "fit_model", interrupted)
    with pytest.raises(KeyboardInterrupt):
        quick(clips, tmp_path / "b", earmark.crossval)
    assert [path.name for path in (tmp_path / "b").iterdir()] == [".unfinished"]
    assert quick(clips, tmp_path / "b", earmark.crossval).metrics == undisturbed.metrics
    assert len(fits) == 3


def test_a_class_with_one_source_is_learned_but_not_scored(tmp_path):
    class_folders(tmp_path / "data", labels=["low", "mid"])
    for number in range(10):
        write(tmp_path / f"data/high/XC555123_{number}.wav", sound("high", 900 + number))
    run = quick(tmp_path / "data", tmp_path / "run", epochs=25)
    assert run.metrics["classes"]["high"]["recall"] is None
    assert "no independent score: high" in str(run)
    assert earmark.load(run).predict(sound("high", 5), RATE).label == "high"


def test_with_only_single_sources_there_is_a_model_and_no_score(tmp_path):
    for label in PITCHES:
        write(tmp_path / f"data/{label}/only.wav", sound(label, 1, seconds=3))
    run = quick(tmp_path / "data", tmp_path / "run")
    assert run.accuracy is None
    assert "No independent score" in str(run)
    assert earmark.load(run).labels == ("high", "low", "mid")


def test_one_class_alone_is_refused(tmp_path):
    with pytest.raises(earmark.EarmarkError, match="only 'low'"):
        quick(class_folders(tmp_path / "data", labels=["low"]), tmp_path / "run")


def test_a_much_quieter_copy_trains_the_same(run, clips, tmp_path):
    for path in clips.rglob("*.wav"):
        quiet = soundfile.read(path)[0] / 256
        write(tmp_path / "data" / path.relative_to(clips), quiet, subtype="FLOAT")
    quieter = quick(tmp_path / "data", tmp_path / "run", epochs=25)
    assert quieter.metrics["losses"][0] == pytest.approx(run.metrics["losses"][0], rel=0.01)
    assert quieter.accuracy == run.accuracy
    assert earmark.load(quieter).predict(sound("low", 5) / 256, RATE).label == "low"


def test_classes_that_differ_only_in_level_are_learned(tmp_path):
    for number in range(20):
        label, gain = ("soft", 0.5) if number % 2 else ("loud", 1)
        write(tmp_path / f"data/{label}/{number}.wav", gain * sound("mid", number))
    assert quick(tmp_path / "data", tmp_path / "run", epochs=40).accuracy >= 0.95


def test_a_model_that_cannot_hear_the_classes_is_refused(clips, tmp_path):
    with pytest.raises(earmark.UsageError, match="a class lives at"):
        quick(clips, tmp_path, settings={"sample_rate": 2000})


def test_several_labels_background_and_hard_negatives(tmp_path):
    data = class_folders(tmp_path / "data", labels=["low", "high"])
    for n in range(10):
        write(data / f"low,high/{n}.wav", sound("low", 500 + n) + sound("high", 600 + n))
        write(data / f"background/{n}.wav", noise(0.5, 700 + n, level=0.05))
        write(data / f"-high/{n}.wav", sound("mid", 800 + n))
    run = quick(data, tmp_path / "run", epochs=40)
    assert run.metrics["mean_average_precision"] > 0.95
    model = earmark.load(run)
    assert set(model.predict(sound("low", 1) + sound("high", 2), RATE).labels) == {"low", "high"}
    assert model.predict(sound("high", 3), RATE).labels == ("high",)
    assert "high" not in model.predict(sound("mid", 4), RATE).labels
    assert model.predict(noise(0.5, 5, level=0.05), RATE).label == "unknown"


def test_short_low_calls_are_learned_from_raven_tables(tmp_path):
    def recording(seed, starts_s):
        audio = noise(20, seed, level=0.05)
        for start_s in starts_s:
            audio[round(start_s * RATE) :][:800] += tone(200 + 5 * seed, 0.05, level=0.2)
        return audio

    for seed in range(4):
        starts_s = np.arange(1, 19, 3) + seed / 7
        write(tmp_path / f"data/{seed}.wav", recording(seed, starts_s))
        (tmp_path / f"data/{seed}.Table.1.selections.txt").write_text(
            "Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\n"
            + "".join(f"{s}\t{s + 0.05}\t150\t300\tfish\n" for s in starts_s)
        )
    run = quick(tmp_path / "data", tmp_path / "run", epochs=40)
    assert run.metrics["mean_average_precision"] > 0.95
    assert all(
        len({r["fold"] for r in rows_of(run) if r["path"] == row["path"]}) == 1
        for row in rows_of(run)
    )
    model = earmark.load(run)
    assert model.info.sample_rate == 2000
    assert model.predict(recording(5, [12.3]), RATE).label == "fish"
    assert model.predict(recording(6, [])[:RATE], RATE).label == "unknown"


def test_a_comparison_shares_folds_and_marks_a_random_split(clips, tmp_path):
    models = ["compact", "dcase2018"]
    run = quick(clips, tmp_path, earmark.crossval, model=models, seeds=2, split="random")
    first, second = ([row for row in rows_of(run) if row["model"] == name] for name in models)
    assert [(r["path"], r["fold"]) for r in first] == [(r["path"], r["fold"]) for r in second]
    assert len(first) == 60
    against = run.metrics["models"]["dcase2018"]["against"]
    assert against["difference"] == pytest.approx(accuracy_of(second) - accuracy_of(first))
    assert run.metrics["split"]["leaky"]
    assert "random split is leaky" in str(run)


def test_evaluate_leaves_out_what_it_cannot_fairly_score(run, clips, tmp_path):
    class_folders(tmp_path, clips=2, seed=1)
    shutil.copy(clips / "low/low_0.wav", tmp_path / "low/seen.wav")
    write(tmp_path / "hiss/a.wav", noise(1))
    (tmp_path / "mid").rename(tmp_path / "MID")
    result = earmark.evaluate(run, tmp_path)
    assert (result.accuracy, result.metrics["test_clips"]) == (1, 6)
    assert list(result.metrics["left_out"].values()) == [1, 1]
    with pytest.raises(earmark.EarmarkError, match="fitted on them"):
        earmark.evaluate(run, clips)
    with pytest.raises(earmark.UsageError, match="holds a model"):
        earmark.evaluate(run, tmp_path, run.folder, overwrite=True)
