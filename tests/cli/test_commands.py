import csv
import io
import json
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from sounds import noise, sound, write

from earmark.cli.main import app
from earmark.workflows import demo


def test_predict_formats_agree_with_python(cli, run, model, clips):
    expected = list(model.predict_files(clips))
    output = {
        form: cli("predict", clips, "-m", run.folder, "--format", form)[1]
        for form in ("table", "csv", "jsonl", "dcase")
    }
    assert [json.loads(line)["scores"] for line in output["jsonl"].splitlines()] == [
        prediction.scores for prediction in expected
    ]
    rows = list(csv.DictReader(io.StringIO(output["csv"])))
    assert list(rows[0]) == ["path", "label", "confidence", "duration"]
    assert [(row["path"], row["label"]) for row in rows] == [(p.path, p.label) for p in expected]
    assert output["dcase"].splitlines()[0] == "filename\tscene_label\thigh\tlow\tmid"
    assert len(output["table"].splitlines()) == 31


def test_bad_files_are_named_and_the_rest_go_on(cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "=b.wav", sound("low", 1))
    (tmp_path / "a\x1b[2J.wav").touch()
    status, _, errors = cli("predict", ".", "gone.wav", "-m", run.folder, "-o", "out.csv")
    assert status == 1
    assert all(part in errors for part in (r"a\x1b[2J.wav", "gone.wav", "2 of 3 inputs failed"))
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=b.wav,low,")
    assert cli("predict", ".", "-o", "out.csv")[0] == 2


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("train nowhere -o out", 1, "no such file"),
        ("train . -o out", 1, "no audio files"),
        ("train . -o out --model vgg", 2, "no model 'vgg'"),
        ("train . -o out --set width", 2, "KEY=VALUE"),
        ("train . -o out --epochs 0", 2, "epochs is a whole number"),
        ("crossval . -o out --band high", 2, "LOW-HIGH"),
        ("predict a.wav -m nowhere", 1, "no such model"),
        ("detect a.wav -m starter --device abacus", 2, "not available"),
        ("detect a.wav -m starter --threshold high", 2, "CLASS=0.8"),
        ("embed a.wav -m starter -o a.txt", 2, ".npy"),
        ("reproduce other . -o out", 2, "no study"),
        ("fetch other out", 2, "no set"),
    ],
)
def test_an_error_is_one_line(cli, tmp_path, monkeypatch, command, status, cause):
    monkeypatch.chdir(tmp_path)
    code, output, errors = cli(*command.split())
    assert (code, output, errors.count("\n")) == (status, "", 1)
    assert cause in errors
    assert not list(tmp_path.iterdir())


def test_check_train_and_evaluate_go_on_past_a_bad_file(cli, clips, tmp_path):
    data = shutil.copytree(clips, tmp_path / "data")
    (data / "low/bad.wav").touch()
    status, output, _ = cli("check", data, "--format", "json")
    assert (status, json.loads(output)["findings"][0]["kind"]) == (1, "unreadable")
    options = "--epochs 1 --set width=4 --folds 2 --test-fold 1 --classes low,up=mid+high"
    status, output, errors = cli("train", data, "-o", tmp_path / "run", *options.split())
    assert status == 1
    assert "bad.wav" in errors
    score = next(line for line in output.splitlines() if line.startswith("Accuracy"))
    assert score in cli("evaluate", tmp_path / "run", data, "--classes", "low,up=mid+high")[1]


def test_models_and_their_settings_are_listed(cli):
    assert "subspectral-gaussian" in cli("models")[1]
    assert "gamma" in cli("models", "subspectral-gaussian")[1]


def test_every_option_has_help():
    commands = typer.main.get_command(app).commands
    assert {"train", "crossval", "evaluate", "reproduce"} <= commands.keys()
    options = ((name, one) for name, command in commands.items() for one in command.params)
    assert [(name, one.name) for name, one in options if not one.help] == []


def test_the_demo_and_the_command_that_it_suggests(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_CLIPS_PER_CLASS", 10)
    monkeypatch.setattr(demo, "_FOLDS", 2)
    status, output, errors = cli("demo")
    assert status == 0
    assert "synthetic" in errors
    suggested = next(line for line in output.splitlines() if "earmark predict" in line)
    answers = [line.split() for line in cli(*shlex.split(suggested)[1:])[1].splitlines()[1:]]
    assert [path.endswith(f"{label}.wav") for label, *_, path in answers] == [True] * 5
    suggested = next(line for line in output.splitlines() if "earmark detect" in line)
    found = {line.split()[2] for line in cli(*shlex.split(suggested)[1:])[1].splitlines()[1:]}
    assert len(found) >= 3
    assert cli("demo", "earmark-demo")[0] == 2


def test_the_base_install_predicts_and_says_what_training_needs(tmp_path):
    absent = ["torch", "sklearn", "scipy", "onnx", "safetensors", "threadpoolctl", "platformdirs"]
    absent += ["fastapi", "uvicorn", "distributed", "python_calamine", "PIL", "jinja2"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "from earmark.cli.main import main; main()"
    )

    def call(*arguments):
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    predicted = call("predict", write(tmp_path / "a.wav", noise(2)), "--format", "jsonl")
    assert "starter model" in predicted.stderr
    assert "Dog" in json.loads(predicted.stdout)["scores"]
    assert call("detect", "a.wav", "-o", "found", "--format", "raven").returncode == 0
    assert call("embed", "a.wav", "-o", "a.npy").returncode == 0
    assert 'pip install "earmark[serve]"' in call("serve").stderr
    refused = call("train", ".", "-o", "run")
    assert refused.returncode == 2
    assert 'pip install "earmark[train]"' in refused.stderr
