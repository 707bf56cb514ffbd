import pytest
from hypothesis import settings
from sounds import TINY, class_folders

import earmark
from earmark.cli.main import main

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="session")
def run(clips, tmp_path_factory, private_cache):
    return earmark.train(clips, tmp_path_factory.mktemp("run"), epochs=50, folds=2, settings=TINY)


@pytest.fixture(scope="session")
def model(run):
    return earmark.load(run)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its status, output and messages."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return call
