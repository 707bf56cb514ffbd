import csv
import io
import json
import shutil
import unicodedata
import zipfile
from dataclasses import asdict, replace

import pytest
from api_client import client_for, searched, send
from sounds import recording, write

import earmark
from earmark.datasets.corpus import read_corpus
from earmark.inference.classifier import Classifier
from earmark.onnx_export.convert import with_metadata

PLACED = [(1, 2, "low"), (4, 5, "high")]
HEADER = "path,start,end,label,decision,detected\n"


@pytest.fixture
def site(tmp_path):
    return write(tmp_path / "site/a.wav", recording(8, PLACED)).parent


def in_order(client):
    return sorted(searched(client)["detections"], key=lambda one: one["start"])


def saved(site, encoding="utf-8"):
    return list(csv.DictReader((site / "reviews.csv").read_text(encoding).splitlines()))


def test_decisions_hold_under_another_threshold(model, site):
    with client_for(model, site, options=earmark.DetectOptions(0.85)) as client:
        first = in_order(client)
        for one, verdict in zip(first, ("accept", "reject"), strict=True):
            send(client, one, verdict)
    options = earmark.DetectOptions(0.4)
    moved = list(model.detect(site / "a.wav", options=options))
    assert {(e.start, e.end) for e in moved} != {(one["start"], one["end"]) for one in first}
    with client_for(model, site, options=options) as client:
        page = searched(client)
        assert (page["detections"], page["decided"]) == ([], 2)
        again = {"recording": "a.wav", **asdict(moved[0])}
        assert send(client, again, "reject").status_code == 409
    assert len(saved(site)) == 2


def test_no_row_contradicts_another_and_no_clear_stretch_covers_a_named_sound(model, site):
    (site / "reviews.csv").write_text(
        f"{HEADER}a.wav,6.5,7,mid,accept,mid\na.wav,0.9,2.1,-mid,reject,mid\n"
    )
    with client_for(model, site) as client:
        low, high = in_order(client)
        refused = send(client, low, "relabel", "mid")
        assert (refused.status_code, "Line 3" in refused.text) == (409, True)
        send(client, high, "accept")
    assert (len(saved(site)), saved(site)[-1]["clear_until"]) == (3, "6.5")


def test_a_sound_that_is_accepted_later_is_not_learned_as_a_clear_stretch(site, clips):
    (table := site / "reviews.csv").write_text(
        f"{HEADER.strip()},clear_from,clear_until\n"
        "a.wav,1,2,-low,reject,low,0,8\na.wav,4,5,high,accept,high,,\n"
    )
    learned = read_corpus([clips, table], earmark.DataOptions(), for_training=True).clips
    assumed = [clip for clip in learned if clip.is_assumed]
    assert assumed
    assert all(clip.end_s <= 4 or clip.start_s >= 5 for clip in assumed)


def test_a_mistyped_label_makes_no_class(model, site):
    with client_for(model, site) as client:
        low, high = in_order(client)
        refused = send(client, low, "relabel", "hihg")
        assert (refused.status_code, "Did you mean 'high'?" in refused.text) == (404, True)
        assert send(client, low, "relabel", "-high", is_new_class=True).status_code == 400
        send(client, low, "relabel", "Barn  owl", is_new_class=True)
        send(client, high, "relabel", " barn OWL")
    assert [row["label"] for row in saved(site)] == ["Barn owl", "Barn owl"]


def test_names_in_decomposed_unicode(model, site):
    decomposed = unicodedata.normalize("NFD", "é")
    (site / "a.wav").rename(site / f"{decomposed}.wav")
    info = replace(model.info, labels=tuple(decomposed + label for label in model.labels))
    renamed = Classifier(with_metadata(model.content, info, {}), model.name, 1, False)
    with client_for(renamed, site) as client:
        low, high = in_order(client)
        send(client, low, "accept")
        assert in_order(client) == [high]
        assert earmark.check(site / "reviews.csv").summary["clips"] == 1
        send(client, low, "accept", route="undo")
        assert in_order(client) == [low, high]


def test_a_table_in_a_code_page_stays_in_it(model, site):
    (site / "reviews.csv").write_text(f"Forêt\n{HEADER}", "cp1252")
    with pytest.raises(earmark.EarmarkError, match="--encoding cp1252"):
        client_for(model, site)
    with client_for(model, site, encoding="cp1252") as client:
        low, high = in_order(client)
        send(client, low, "relabel", "mésange", is_new_class=True)
        assert "CSV UTF-8" in send(client, high, "relabel", "梟", is_new_class=True).text
    text = (site / "reviews.csv").read_text("cp1252")
    assert (text.startswith("Forêt"), ",mésange," in text, text.count("\n")) == (True, True, 3)


def test_a_search_that_died_says_so_and_gives_no_download(model, site, monkeypatch):
    def broken(*_):
        raise MemoryError("no room")

    monkeypatch.setattr("earmark.server.folder_detection.event_array", broken)
    with client_for(model, site) as client:
        page = searched(client)
        assert (page["error"], page["recordings"]) == ("MemoryError: no room", [0, 1])
        assert client.get("/survey/survey.zip").status_code == 409


def test_a_missing_recording_is_named_and_not_decided_on(model, site):
    (site / "reviews.csv").write_text(f"{HEADER}lost.wav,1,2,low,accept,low\n")
    with client_for(model, site) as client:
        low, _ = in_order(client)
        assert searched(client)["absent"] == [1, ["lost.wav"]]
        (site / "a.wav").unlink()
        for response in (
            send(client, low, "reject"),
            client.get("/sound?recording=a.wav&start=0&end=1"),
        ):
            assert "a.wav can no longer be found" in response.text
    assert len(saved(site)) == 1


def test_the_page_and_the_commands_give_the_same_sample_and_survey(model, tmp_path):
    calls = [(0.5 + 2 * n, 1.3 + 2 * n, "low") for n in range(14)]
    site = write(tmp_path / "site/20240501_220000.wav", recording(28, calls)).parent
    earmark.detect(model, site, events := tmp_path / "events.csv")
    sheet = earmark.sample(events, tmp_path / "sample", size=11).read_text().splitlines()
    with client_for(model, site) as client:
        searched(client)
        for row in csv.DictReader(sheet):
            shown = client.get("/review?order=sample&sample_size=11").json()["detections"][0]
            assert shown["start"] == float(row["start"])
            send(client, shown, "accept")
        assert client.get("/review?order=sample&sample_size=11").json()["detections"] == []
        packed = zipfile.ZipFile(io.BytesIO(client.get("/survey/survey.zip").content))
    validation = earmark.validate(events, out := tmp_path / "out")
    earmark.summarize(events, out, thresholds=validation)
    written = {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("[!.]*.*")}
    assert {name: packed.read(name) for name in packed.namelist()} == written
    assert {"validation/low.png", "histories/low.csv"} < written.keys()


def test_a_model_is_not_validated_on_the_decisions_that_it_learned_from(run, site, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "settings.json").write_text(json.dumps({"data": [str(site / "reviews.csv")]}))
    (site / "reviews.csv").write_text(f"{HEADER}a.wav,1,2,low,accept,low\n")
    with client_for(earmark.load(folder), site) as client:
        send(client, *in_order(client), "accept")
    earmark.detect(folder, site, tmp_path / "events.csv")
    classes = earmark.validate(tmp_path / "events.csv").classes
    assert {name: len(one.correct) for name, one in classes.items()} == {"high": 1, "low": 0}
