"""The entry point's short path does what the full command line does."""

import subprocess
import sys

import pytest
from sounds import recording, write

from earmark.cli.entry_point import plain_request

PROGRAM = """import atexit, sys
from earmark.cli.entry_point import main
atexit.register(lambda: print("typer" in sys.modules, file=sys.stderr))
main()"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "site/a.wav", recording(3, [(1, 2, "mid")]))
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "needs_typer"),
    [
        ("predict site/a.wav", False),
        ("predict --format csv site gone.wav -m starter", False),
        ("predict site --model gone", False),
        ("predict site -o a.xlsx", False),
        ("detect site --classes beep,dog --format jsonl", False),
        ("detect site --classes nonsense", False),
        ("detect site --threshold 0.1", True),
        ("predict site --format xml", True),
    ],
)
def test_both_paths_give_the_same_output_and_status(arguments, needs_typer, site, cli):
    command = [sys.executable, "-c", PROGRAM, *arguments.split()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    status, output, errors = cli(*arguments.split())
    assert (done.returncode, done.stdout.splitlines()) == (status, output.splitlines())
    assert done.stderr == f"{errors}{needs_typer}\n"


@pytest.mark.parametrize("command", ["predict", "detect"])
def test_both_paths_write_the_same_file(command, site, cli):
    subprocess.run([sys.executable, "-m", "earmark", command, "site", "-o", "a.csv"], check=True)
    assert cli(command, "site", "--out", "b.csv")[0] == 0
    assert (site / "a.csv").read_text() == (site / "b.csv").read_text()


@pytest.mark.parametrize(
    "arguments", ["", "-m a", "a -h", "a -m", "a -m -o b", "a -m b --model c", "-- a", "a -mb"]
)
def test_anything_unusual_is_left_to_typer(arguments):
    assert plain_request(arguments.split()) is None
