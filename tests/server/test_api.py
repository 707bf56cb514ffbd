import csv
import io
import json
from urllib.parse import urlencode

import pytest
import soundfile
from api_client import client_for, searched, send
from PIL import Image
from sounds import recording, write

import earmark
from earmark.server.app import create_app

PLACED = [(1, 2, "low"), (4, 5, "high")]
DECISION = {"path": "a.wav", "start": 0, "end": 1, "detected": "low", "verdict": "accept"}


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
        ("/review/undo", {"json": DECISION}, 400, "earmark serve FOLDER"),
    ],
)
def test_bad_requests_get_their_cause(model, path, sent, status, cause):
    with client_for(model, max_upload_mb=0.001) as client:
        response = client.post(path, **sent)
    assert (response.status_code, cause in response.text) == (status, True)


def test_only_audio_under_the_folder_is_served(model, night, tmp_path):
    private = write(tmp_path / "private.wav", recording(6, PLACED))
    (night.parent / "link.wav").symlink_to(private)
    with client_for(model, night.parent) as client:
        page = searched(client)
        assert (page["recordings"], "link.wav: a link" in page["failures"][0]) == ([1, 1], True)
        source = urlencode({"recording": night.name})
        sound = client.get(f"/sound?{source}&start=1&end=2.5")
        assert soundfile.info(io.BytesIO(sound.content)).duration == 1.5
        for columns in (2, 300):
            picture = client.get(f"/spectrogram?{source}&start=0&end=6&columns={columns}")
            assert Image.open(io.BytesIO(picture.content)).width == columns
        for source in ("recording=link.wav", "recording=../private.wav", f"upload={private}"):
            assert client.get(f"/sound?{source}&start=0&end=1").status_code == 400


def test_decisions_outlive_the_server_and_edits_in_a_spreadsheet(model, night):
    table = night.with_name("reviews.csv")
    with client_for(model, night.parent) as client:
        first, second = searched(client)["detections"]
        assert first["confidence"] <= second["confidence"]
        send(client, first, "accept")
        summary = earmark.check(table).summary
        assert (summary["clips"], list(summary["classes"])) == (1, [first["label"]])
        send(client, first, "accept", route="undo")
        send(client, first, "reject")
        assert f"'-{first['label']}" in table.read_text()
        send(client, first, "reject", route="undo")
        assert searched(client)["detections"] == [first, second]
        send(client, first, "accept")
    header, row = table.read_text().splitlines()
    assert (row.startswith("'=2024"), "accept" in row) == (True, True)
    edited = f"{header.title()},Note\r\n{row},windy\r\n".replace(",", ";")
    table.write_text("My review\r\n" + edited, "utf-8-sig")
    with client_for(model, night.parent) as client:
        assert searched(client)["detections"] == [second]
        send(client, second, "relabel", "=cow", is_new_class=True)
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
                send(client, one, "accept")
        rows = csv.DictReader(table.read_text().splitlines())
        return found, [(row.get("clear_from"), row.get("clear_until")) for row in rows]

    table = night.with_name("reviews.csv")
    (first, second), spans = noted()
    assert spans == [("0.0", str(second["start"])), (str(first["end"]), "6.0")]
    # Events that a stricter threshold hides are no background.
    strictest = max(first["confidence"], second["confidence"]) - 0.001
    assert noted(options=earmark.DetectOptions(strictest))[1] == [(None, None)]


def test_a_decision_adds_one_row_and_leaves_every_other_byte(model, night):
    table = night.with_name("reviews.csv")
    above = (
        "Survey;;2024\r\n\r\nNote;Path;Start;End;Label;Decision;Detected;Note;clear_from;clear_until;"
        "Model\r\n"
        '"two\r\nlines";old.wav;1,5;2,5;-low;reject;low;=D4-C4\r\n'
    )
    below = "Total;;;=SUM(D4:D4)\r\n"
    table.write_bytes(saved := (above + below).encode("utf-8-sig"))
    with client_for(model, night.parent) as client:
        first, second = searched(client)["detections"]
        send(client, first, "accept")
        row = table.read_bytes().decode("utf-8-sig").removeprefix(above).removesuffix(below)
        start = str(first["start"]).replace(".", ",")
        assert row.startswith(f";'{night.name};{start};")
        assert (row.count("\n"), row[-2:]) == (1, "\r\n")
        send(client, first, "accept", route="undo")
        assert table.read_bytes() == saved
        table.write_bytes(saved := saved.replace(b"Survey", b"Spring"))  # Of the same size.
        send(client, second, "accept")
        assert "Spring" in table.read_text()


def test_another_tab_cannot_replace_a_decision_or_undo_an_edited_one(model, night):
    table = night.with_name("reviews.csv")
    with client_for(model, night.parent) as client:
        first, second = searched(client)["detections"]
        send(client, first, "accept")
        saved = table.read_text()
        assert send(client, first, "reject").status_code == 409
        assert send(client, first, "reject", route="undo").status_code == 409
        send(client, second, "accept", route="undo")
        assert table.read_text() == saved
        table.write_text(noted := saved.rstrip() + ",windy\n")
        assert send(client, first, "accept", route="undo").status_code == 409
        assert table.read_text() == noted


def test_a_decision_stays_with_its_recording_over_a_restart(model, night):
    with client_for(model, night.parent) as client:
        shown = searched(client)["detections"][0]
    write(night.with_name("0_sorts_first.wav"), recording(6, PLACED, seed=1))
    with client_for(model, night.parent) as client:
        searched(client)
        assert send(client, shown, "accept").status_code == 200
        assert send(client, shown | {"start": 0.123}, "accept").status_code == 409
    (row,) = csv.DictReader(night.with_name("reviews.csv").read_text().splitlines())
    assert (row["path"], float(row["start"])) == (f"'{night.name}", shown["start"])


def test_a_review_is_a_text_table_with_one_server(model, night):
    with pytest.raises(earmark.UsageError, match=r"not written as \.xlsx"):
        create_app(model, night.parent, reviews=night.with_name("reviews.xlsx"))
    with client_for(model, night.parent), pytest.raises(earmark.UsageError, match="is writing"):
        create_app(model, night.parent)
    with pytest.raises(earmark.UsageError, match="needs a FOLDER"):
        create_app(model, reviews=night.with_name("reviews.csv"))
