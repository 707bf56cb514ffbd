import functools
import hashlib
import io
import re
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import earmark
from earmark.datasets.catalogue import PUBLIC_SETS, PublicSet


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Put archives on a local server, and point a set's name at them."""
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def put(name, archives):
            for file, content in archives.items():
                (served / file).write_bytes(content)
            digests = {
                f"http://127.0.0.1:{server.server_port}/{file}": f"md5:{hashlib.md5(c).hexdigest()}"
                for file, c in archives.items()
            }
            monkeypatch.setitem(PUBLIC_SETS, name, PublicSet("A set", "CC BY 3.0", "1 kB", digests))
            return served

        yield put
        server.shutdown()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_archives_are_merged_and_a_second_try_goes_on(publish, tmp_path, capsys):
    archives = {"1.zip": zipped({"top/meta.csv": "m"}), "2.zip": zipped({"top/audio/a.wav": "a"})}
    served = publish("tut2018", archives)
    (served / "2.zip").write_bytes(b"corrupted on the way")
    with pytest.raises(earmark.EarmarkError, match="checksum"):
        earmark.fetch("tut2018", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (served / "1.zip").unlink()
    (served / "2.zip").write_bytes(archives["2.zip"])
    assert files_in(earmark.fetch("tut2018", tmp_path / "out")) == ["audio/a.wav", "meta.csv"]
    assert "Licence: CC BY 3.0" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "served"]


def test_esc10_becomes_class_folders(publish, tmp_path):
    table = "filename,category,esc10\na.wav,dog,True\nb.wav,cow,False\n"
    files = {"meta/esc50.csv": table, "audio/a.wav": "", "audio/b.wav": "", "LICENSE": ""}
    publish("esc10", {"m.zip": zipped({f"master/{name}": text for name, text in files.items()})})
    assert files_in(earmark.fetch("ESC-10", tmp_path / "out")) == ["LICENSE", "dog/a.wav"]


@pytest.mark.parametrize("member", ["top/a.wav", "../../escaped"])
def test_a_tar_archive_stays_in_its_folder(publish, tmp_path, member):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(member))
    publish("urbansound8k", {"u.tar.gz": content.getvalue()})
    if member.startswith("top"):
        assert files_in(earmark.fetch("urbansound8k", tmp_path / "out")) == ["a.wav"]
    else:
        with pytest.raises(earmark.EarmarkError, match="unsafe"):
            earmark.fetch("urbansound8k", tmp_path / "out")
        assert not (tmp_path / "escaped").exists()


def test_a_folder_in_use_is_refused(publish, tmp_path):
    publish("esc50", {})
    with pytest.raises(earmark.UsageError, match="not empty"):
        earmark.fetch("esc50", tmp_path)


ESC_TABLE = "filename,category,esc10\na.wav,dog,True\nb.wav,cow,False\n"
ESC_FILES = {"meta/esc50.csv": ESC_TABLE, "audio/a.wav": "a", "audio/b.wav": "b", "LICENSE": ""}


def esc_archive(files):
    return zipped({f"ESC/{name}": text for name, text in files.items() if text is not None})


@pytest.fixture(params=["esc10", "esc50"])
def esc(request, publish, monkeypatch):
    """The set's name, and the served archive, which has no checksum."""
    served = publish(name := request.param, {"c.zip": b""})
    digest = hashlib.sha256(ESC_TABLE.strip().encode()).hexdigest()
    unchecked = dict.fromkeys(PUBLIC_SETS[name].archives)
    public = replace(PUBLIC_SETS[name], archives=unchecked, table_digest=digest)
    monkeypatch.setitem(PUBLIC_SETS, name, public)
    return name, served / "c.zip"


@pytest.mark.parametrize("name", ["esc10", "esc50"])
def test_esc_is_pinned_to_a_commit_and_not_to_an_archives_bytes(name):
    ((address, checksum),) = PUBLIC_SETS[name].archives.items()
    assert re.search(r"/[0-9a-f]{40}\.zip$", address)
    assert checksum is None
    assert PUBLIC_SETS[name].table_digest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (esc_archive(ESC_FILES | {"audio/b.wav": None}), "1 of its 2 clips"),
        (esc_archive(ESC_FILES | {"audio/a.wav": ""}), "1 of its 2 clips"),
        (esc_archive(ESC_FILES | {"meta/esc50.csv": ESC_TABLE.replace("cow", "hen")}), "table"),
        (esc_archive(ESC_FILES | {"meta/esc50.csv": None}), "table"),
        (esc_archive({}), "table"),
        (esc_archive(ESC_FILES).replace(b"dog", b"dig"), "damaged"),
        (b"<html>Sign in to this network</html>", "damaged"),
    ],
    ids=["missing", "empty", "relabelled", "no table", "nothing", "bad CRC", "no archive"],
)
def test_wrong_esc_content_is_refused_and_downloaded_again(esc, tmp_path, content, cause):
    name, archive = esc
    archive.write_bytes(content)
    with pytest.raises(earmark.EarmarkError, match=cause):
        earmark.fetch(name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    archive.write_bytes(
        esc_archive(ESC_FILES | {"meta/esc50.csv": ESC_TABLE.replace("\n", "\r\n")})
    )
    assert any(file.endswith("a.wav") for file in files_in(earmark.fetch(name, tmp_path / "out")))
