import csv
import io
import json
import time

import pytest
import soundfile
from fastapi.testclient import TestClient
from PIL import Image
from sounds import recording, write

import earmark
from earmark.server.app import create_app

PLACED = [(1, 2, "low"), (4, 5, "high")]


def client_for(model, folder=None, **options):
    return TestClient(create_app(model, folder, **options), base_url="http://127.0.0.1:8000")


def searched(client):
    while (page := client.get("/review").json())["searching"]:
        time.sleep(0.02)
    return page


@pytest.fixture
def night(tmp_path):
    return write(tmp_path / "site/=20240501_220000.flac", recording(6, PLACED))


def test_answers_equal_the_command_lines(model, run, cli, night, monkeypatch):
    monkeypatch.chdir(night.parent)
    expected = {
        command: list(
            map(
                json.loads,
                cli(command, night.name, "-m", run.folder, "--format", "jsonl")[1].splitlines(),
            )
        )
        for command in ("predict", "detect")
    }
    with client_for(model) as client:
        as_form = {"files": {"file": (night.name, night.read_bytes())}}
        as_body = {"content": night.read_bytes(), "params": {"name": night.name}}
        for sent in (as_form, as_body):
            answer = client.post("/predict", **sent).json()
            scores = pytest.approx(expected["predict"][0]["scores"], abs=1e-6)
            assert (answer.keys(), answer["scores"]) == (expected["predict"][0].keys(), scores)
            assert client.post("/detect", **sent).json()["events"] == expected["detect"]
        assert len(client.post("/detect?threshold=low=1", **as_form).json()["events"]) == 1
        assert client.get("/health").json()["labels"] == list(model.labels)
        assert set(client.get("/openapi.json").json()["paths"]) == {
            "/health",
            "/predict",
            "/detect",
        }


@pytest.mark.parametrize(
    ("path", "sent", "status", "cause"),
    [
        ("/predict?name=a.wav", {"content": b"not audio" * 9}, 422, "a.wav: empty, damaged"),
        ("/predict", {}, 422, "upload: the audio is empty"),
        ("/predict", {"files": {"other": b"x"}}, 422, "field 'file'"),
        ("/predict?channel=0", {}, 422, "channel"),
        ("/detect?threshold=cat=0.5", {}, 400, "no class 'cat'"),
        ("/predict", {"content": bytes(2000)}, 413, "at most"),
        ("/predict", {"content": iter([bytes(600)] * 3)}, 413, "at most"),
        ("/predict", {"headers": {"Origin": "http://example.test"}}, 403, "other sites"),
        ("/predict", {"headers": {"Origin": "http://127.0.0.1:9"}}, 403, "other sites"),
        ("/predict", {"headers": {"Sec-Fetch-Site": "cross-site"}}, 403, "other sites"),
        ("/predict", {"headers": {"Host": "example.test:8000"}}, 403, "host name"),
        ("/review/undo", {}, 400, "earmark serve FOLDER"),
    ],
)
def test_bad_requests_get_their_cause(model, path, sent, status, cause):
    with client_for(model, max_upload_mb=0.001) as client:
        response = client.post(path, **sent)
    assert (response.status_code, cause in response.text) == (status, True)


def test_only_audio_under_the_folder_is_served(model, night, tmp_path):
    (night.parent / "link.wav").symlink_to(write(tmp_path / "private.wav", recording(6, PLACED)))
    with client_for(model, night.parent) as client:
        assert searched(client)["recordings"] == [1, 1]
        sound = client.get("/sound?recording=0&start=1&end=2.5")
        assert soundfile.info(io.BytesIO(sound.content)).duration == 1.5
        for columns in (2, 300):
            picture = client.get(f"/spectrogram?recording=0&start=0&end=6&columns={columns}")
            assert Image.open(io.BytesIO(picture.content)).width == columns
        for source in ("recording=1", "recording=-1", f"tape={tmp_path}/private.wav"):
            assert client.get(f"/sound?{source}&start=0&end=1").status_code == 400


def test_decisions_outlive_the_server_and_edits_in_a_spreadsheet(model, night):
    table = night.with_name("reviews.csv")
    with client_for(model, night.parent) as client:
        first, second = searched(client)["detections"]
        assert first["confidence"] <= second["confidence"]
        client.post("/review/decide", json={"id": first["id"], "verdict": "accept"})
        summary = earmark.check(table).summary
        assert (summary["clips"], list(summary["classes"])) == (1, [first["label"]])
        client.post("/review/decide", json={"id": first["id"], "verdict": "reject"})
        assert f"'-{first['label']}" in table.read_text()
        assert client.post("/review/undo").json() == first
    header, row = table.read_text().splitlines()
    assert (row.startswith("'=2024"), "accept" in row) == (True, True)
    edited = f"{header.title()},Note\r\n{row},windy\r\n".replace(",", ";")
    table.write_text("My review\r\n" + edited, "utf-8-sig")
    with client_for(model, night.parent) as client:
        assert searched(client)["detections"] == [second]
        client.post(
            "/review/decide", json={"id": second["id"], "verdict": "relabel", "label": "=cow"}
        )
    assert ("windy" in table.read_text(), "'=cow" in table.read_text()) == (True, True)


def test_another_table_is_never_taken_for_a_review(model, night):
    night.with_name("reviews.csv").write_text("path,label\na.wav,dog\n")
    with pytest.raises(earmark.EarmarkError, match="--reviews"):
        create_app(model, night.parent)


def test_a_decision_notes_where_nothing_else_was_detected(model, night):
    def noted(**options):
        table.unlink(missing_ok=True)
        with client_for(model, night.parent, **options) as client:
            found = sorted(searched(client)["detections"], key=lambda one: one["start"])
            for one in found:
                client.post("/review/decide", json={"id": one["id"], "verdict": "accept"})
        rows = csv.DictReader(table.read_text().splitlines())
        return found, [(row.get("clear_from"), row.get("clear_until")) for row in rows]

    table = night.with_name("reviews.csv")
    (first, second), spans = noted()
    assert spans == [("0.0", str(second["start"])), (str(first["end"]), "6.0")]
    # Events that a stricter threshold hides are no background.
    strictest = max(first["confidence"], second["confidence"]) - 0.001
    assert noted(options=earmark.DetectOptions(strictest))[1] == [(None, None)]
