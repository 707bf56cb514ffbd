"""The examples in the docs run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from sounds import class_folders, sound, write

from earmark.cli.main import main
from earmark.models import compact, own, registry
from earmark.models.settings import changed

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/training.md", "docs/predicting.md", "docs/capsule-gmm.md"]


@pytest.fixture
def project(tmp_path, monkeypatch, clips):
    """A user's folder, with the schedule cut to one epoch."""
    short = changed(compact.RECIPE, {"epochs": 1, "min_steps": 0, "crop_frames": 0})
    spec = registry.SPECS["compact"]
    monkeypatch.setitem(registry.SPECS, "compact", type(spec)(**{**vars(spec), "recipe": short}))
    monkeypatch.setattr(own, "_RECIPE", short)
    monkeypatch.setattr("earmark.data.splits.FOLDS", 2)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(clips, "clips")
    class_folders(tmp_path / "new-clips", clips=2, seed=1)
    write(tmp_path / "bark.wav", sound("low", 1))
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
