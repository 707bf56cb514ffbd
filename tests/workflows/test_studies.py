from dataclasses import replace

import pytest
from sounds import class_folders

import earmark
from earmark.models.registry import default_config
from earmark.report import study_text
from earmark.workflows import reproduce


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for fold in (1, 2):
        folder = class_folders(root / f"fold{fold}", 5, fold, ["low", "high"], seconds=0.25)
        (folder / "low").rename(folder / "siren")
    return root


def test_every_row_of_every_study_can_be_built():
    rows = [
        row for s in reproduce.STUDIES.values() for section in s.sections for row in section.rows
    ]
    configs = {default_config(row.model, row.changes) for row in rows}
    assert len(configs) == 29
    assert all(list(config.build(10).parameters()) for config in configs)


def keep_only(monkeypatch, name, keys):
    study = reproduce.STUDIES[name]
    sections = [
        replace(s, random_seeds=min(s.random_seeds, 1)) for s in study.sections if s.key in keys
    ]
    monkeypatch.setitem(reproduce.STUDIES, name, replace(study, sections=tuple(sections)))


def test_the_capsule_study(data, tmp_path, monkeypatch, capsys):
    keep_only(monkeypatch, "capsule-gmm", ["random", "activation"])
    run = earmark.reproduce("capsule-gmm", data, tmp_path, epochs=1, settings={"batch_size": 4})
    assert "5 models to fit: about" in capsys.readouterr().err
    tables = [(t["key"], t["clips"], t["split"]["leaky"]) for t in run.metrics["tables"]]
    assert tables == [
        ("random", "validation", True),
        ("random", "test", True),
        ("activation", "test", False),
    ]
    text = (tmp_path / "study.md").read_text()
    assert all(printed in text for printed in ("[92.2]", "[93.7]", "[94.7]", "[95.5]"))
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "activation.png",
        "spectrograms.png",
    ]


def test_the_kervolution_study_fits_shared_rows_once(data, tmp_path, monkeypatch, capsys):
    keep_only(monkeypatch, "kervolution", ["dcase2018", "gamma", "kernel"])
    run = earmark.reproduce("kervolution", data, tmp_path, epochs=1)
    assert "10 models to fit" in capsys.readouterr().err
    baseline, gamma, _ = run.metrics["tables"]
    assert [len(model["folds"]) for model in baseline["models"].values()] == [2, 2, 2]
    assert gamma["printed"]["gamma=0.1"]["overall"] == 70.39
    assert "Paired difference" in str(run)


@pytest.mark.parametrize(
    ("interval", "verdict", "place"),
    [
        ((0.01, 0.09), "better than", "inside"),
        ((-0.02, 0.03), "not shown to differ from", "outside"),
        ((-0.09, -0.01), "worse than", "outside"),
    ],
)
def test_a_conclusion_follows_from_the_interval(interval, verdict, place):
    against = {"model": "old", "difference": sum(interval) / 2, "interval": interval}
    entry = {
        "models": {"old": {}, "new": {"against": against}},
        "printed": {"old": {"overall": 87.4}, "new": {"overall": 92.2}},
    }
    (text,) = study_text.conclusions(entry)
    assert text.startswith(f"new is {verdict} old: ")
    assert text.endswith(f"The paper's +4.8 lies {place} that interval.")
