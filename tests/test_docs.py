"""The examples in the docs and docstrings run as written."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
from sounds import class_folders, recording, sound, write

import earmark
from earmark import nn
from earmark.cli.main import main
from earmark.models import compact, custom, registry
from earmark.models.settings import changed

ROOT = Path(__file__).parent.parent
TOPICS = [
    "tutorial",
    "training",
    "predicting",
    "detecting",
    "integrating",
    "reviewing",
    "searching",
    "surveys",
    "model-file",
    "capsule-gmm",
]
PAGES = ["README.md", *(f"docs/{topic}.md" for topic in TOPICS)]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/earmark/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture
def project(tmp_path, monkeypatch, clips):
    """A user's folder, with the schedule cut to one epoch."""
    short = changed(compact.RECIPE, {"epochs": 1, "min_steps": 0, "crop_frames": 0})
    spec = registry.SPECS["compact"]
    monkeypatch.setitem(registry.SPECS, "compact", type(spec)(**{**vars(spec), "recipe": short}))
    monkeypatch.setattr(custom, "_RECIPE", short)
    monkeypatch.setattr("earmark.datasets.splits.FOLDS", 2)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(clips, "clips")
    class_folders(tmp_path / "new-clips", clips=2, seed=1)
    write(tmp_path / "bark.wav", sound("low", 1))
    for name in ("night.wav", "site/a.wav", "site/b.wav"):
        write(tmp_path / name, recording(4, [(1, 2, "low")]))
    return tmp_path


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, project, run):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, code in blocks:
        shutil.rmtree("runs", ignore_errors=True)
        if "train" not in code:
            shutil.copytree(run.folder, "runs/birds")
        if code.startswith("# my_net.py"):
            Path("my_net.py").write_text(code)
        elif language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else []:
            if line.startswith("earmark ") and "demo" not in line:
                with pytest.raises(SystemExit) as stop:
                    main(shlex.split(line, comments=True)[1:])
                assert stop.value.code == 0, line


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module, project, run):
    shutil.copytree(run.folder, "runs/birds")
    failed, attempted = doctest.testmod(
        importlib.import_module(module),
        extraglobs={"earmark": earmark},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
        verbose=False,
    )
    assert attempted
    assert not failed


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^ +- (\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted([*earmark.__all__, *nn.__all__])


def test_the_plain_onnx_example_gives_the_answer_of_predict(project, run, model):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/model-file.md").read_text(), re.DOTALL
    )
    shutil.copytree(run.folder, "runs/birds")
    exec(code, names := {})
    assert names["confidence"] == pytest.approx(model.predict("bark.wav").confidence, abs=1e-4)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")
        ):
            linked = page.parent / target
            assert linked.exists(), target
            assert (
                not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()
            )
