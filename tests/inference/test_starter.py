import csv
import io

import numpy as np
import pytest
from sounds import RATE, tone, write

import earmark


@pytest.fixture(scope="module")
def beeps():
    return np.tile(np.r_[tone(1000, 0.25), np.zeros(RATE // 4, "f4")], 6)


def test_it_knows_audiosets_classes_at_any_gain(beeps):
    starter = earmark.load()
    assert (len(starter.labels), starter.labels[0]) == (521, "Speech")
    loud, quiet = (starter.predict(gain * beeps, RATE) for gain in (1, 0.01))
    assert {"Alarm", "Beep, bleep", "Busy signal", "Telephone"} & {loud.label}
    assert list(quiet.scores.values()) == pytest.approx(list(loud.scores.values()), abs=0.05)


def test_kept_classes_have_the_scores_that_they_had(beeps):
    whole = earmark.load().predict(beeps, RATE).scores
    kept = earmark.load(classes=["DOG", "bleep", "Gunshot, gunfire"])
    assert kept.predict(beeps, RATE).scores == {label: whole[label] for label in kept.labels}
    assert kept.labels == ("Dog", "Gunshot, gunfire", "Beep, bleep")
    assert kept.digest != earmark.load().digest


def test_the_commands_keep_classes_and_name_similar_ones(beeps, run, tmp_path, cli):
    file = write(tmp_path / "a.wav", beeps)
    status, out, _ = cli(
        "detect", file, "--classes", "alarm,dog", "--threshold", 0.1, "--format", "csv"
    )
    assert (status, {row["label"] for row in csv.DictReader(io.StringIO(out))}) == (0, {"Alarm"})
    assert "'Siren'" in cli("predict", file, "--classes", "sirens")[2]
    assert cli("predict", file, "-m", run.folder, "--classes", "low")[0] == 2
    assert len(cli("models", "starter")[1].splitlines()) == 521
