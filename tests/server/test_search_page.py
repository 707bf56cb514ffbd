import base64
import csv
import time

import numpy as np
import pytest
from api_client import client_for
from browser import DROP, MARKUP, fits_a_phone, page_in_chromium, served
from playwright.sync_api import expect
from sounds import recording, sound, write

import earmark
from earmark.errors import WriteError
from earmark.retrieval import store

PLACED = [(2, 3, "high"), (7, 8, "low")]
expect.set_options(timeout=60_000)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.wav", "b.wav", "c.flac", "d.wav")):
        write(tmp_path / "site" / name, recording(20, PLACED, seed))
    return tmp_path / "site"


@pytest.fixture(scope="module")
def starter():
    return earmark.load(threads=1)


def saved(site):
    with (site / "searches.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def ranked(client, **query):
    while (page := client.get("/search", params=query).json())["indexing"]["searching"]:
        time.sleep(0.02)
    return page


def decide(client, path, start, end, label="beep", verdict="accept", route="decide", **query):
    answer = {"path": path, "start": start, "end": end, "detected": label, "verdict": verdict}
    return client.post(f"/search/{route}", json=answer, params=query)


def test_draw_a_box_decide_by_key_and_save_a_model(site):
    with page_in_chromium() as page, served(site) as url:
        page.goto(f"{url}/#search")
        page.fill("#example-recording", "a.wav")
        page.keyboard.press("Enter")
        picture = page.locator("#example-view img")
        expect(picture).to_have_js_property("naturalHeight", 160)
        box = picture.bounding_box()
        page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 40)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 90)
        page.mouse.up()
        page.fill("#example-label", "beep")
        page.keyboard.press("Enter")
        expect(page.locator("#candidates li")).to_have_count(9)
        page.select_option("#search-order", "best")
        marked, places = (
            page.locator("#candidates [aria-current=true]"),
            page.locator("#candidates li > span"),
        )
        expect(places.nth(2)).to_contain_text("at 0:0")
        for picture in page.locator("#candidates img").all():
            expect(picture).to_have_js_property("naturalHeight", 160)
        for key in "aaarru":
            page.keyboard.press(key)
        expect(page.locator("#search-saved")).to_contain_text("Undone")
        expect(page.locator("#sought")).to_have_text("beep (4 yes, 1 no)")
        page.keyboard.press("ArrowRight")
        expect(marked.locator("> span")).to_have_text(places.nth(1).inner_text())
        expect(page.locator("#player")).to_have_js_property("ended", True)
        page.click("#search-save")
        expect(page.locator("#search-saved")).to_contain_text("search-1")
        assert fits_a_phone(page)
        page.reload()
        expect(page.locator("#sought")).to_have_text("beep (4 yes, 1 no)")
    first, *accepted, rejected = saved(site)  # The server was killed.
    assert [float(first[name]) for name in ("start", "end")] == pytest.approx([2, 3], abs=0.03)
    assert sorted(row["path"] for row in accepted) == ["b.wav", "c.flac", "d.wav"]
    assert all(1 < float(row["start"]) < 3 for row in accepted)
    assert rejected["label"] == "'-beep"
    (event,) = earmark.load("runs/search-1").detect(recording(12, PLACED, 9), 16000)
    assert (event.label, event.start) == ("beep", pytest.approx(2, abs=1))


def test_a_dropped_example_is_kept_and_failures_show(site, tmp_path):
    audio = write(tmp_path / "x.wav", sound("low", 50, 1.0))
    (site / "broken.wav").write_bytes(b"?" * 99)
    with page_in_chromium() as page:
        with served(site) as url:
            page.goto(f"{url}/#search")
            expect(page.locator("#search-table")).to_contain_text("searches.csv")
            page.evaluate(DROP, ["bad.wav", "AAAA"])
            expect(page.locator("#problem")).to_contain_text("bad.wav: empty, damaged")
            page.evaluate(DROP, [MARKUP, base64.b64encode(audio.read_bytes()).decode()])
            expect(page.locator("#example-name")).to_have_text(MARKUP)
            page.fill("#example-label", MARKUP)
            page.keyboard.press("Enter")
            expect(page.locator("#search-question")).to_have_text(f"Is the marked one {MARKUP}?")
            expect(page.locator("#left-out-count")).to_have_text("1 recording was left out")
        page.keyboard.press("a")
        expect(page.locator("#problem")).to_contain_text("Not saved. The server does not answer")
    audio.unlink()
    found = earmark.search(site / "searches.csv", site, top=4)
    assert [match.start for match in found.matches] == pytest.approx([7] * 4, abs=1)


def test_rejections_change_the_ranking_and_train_reads_the_table(starter, site):
    # The example holds both sounds, and only the decisions tell which is meant.
    write(site / "both.wav", recording(6, [(2, 3, "high"), (2, 3, "low")], 8))
    with client_for(starter, site) as client:
        decide(client, "both.wav", 2, 3, is_example=True).raise_for_status()
        for meant, other in ((2, 7), (7, 2)):
            answers = [("a.wav", meant, "accept"), ("a.wav", other, "reject")]
            for path, start, verdict in answers:
                decide(client, path, start, start + 1, "BEEP", verdict).raise_for_status()
            page = ranked(client, order="best", size=3)
            assert [one["start"] for one in page["candidates"]] == pytest.approx([meant] * 3, abs=1)
            assert page["classes"] == [["beep", 2, 1]]
            for path, start, verdict in answers * (meant == 2):
                decide(client, path, start, start + 1, "beep", verdict, "undo").raise_for_status()
    run = earmark.train(site / "searches.csv", "run", unlabelled=site)
    assert run.metrics["classes"]["beep"].items() >= {("examples", 2), ("counter_examples", 1)}


def test_a_faulty_example_is_refused_and_not_saved(starter, site):
    write(site / "silent.wav", np.zeros(16000))
    with client_for(starter, site) as client:
        assert "Give an example" in client.post("/search/save").json()["detail"]
        decide(client, "a.wav", 2, 3).raise_for_status()
        for arguments, message in [
            (("a.wav", 2, 3), "decided already"),
            (("../a.wav", 2, 3), "no such recording"),
            (("a.wav", 3, 2), "end comes after"),
            (("a.wav", 0, 100), "at most 60 s"),
            (("a.wav", 40, 41), "only silence"),
            (("silent.wav", 0, 1), "only silence"),
            (("a.wav", 4, 5, "background"), "Give the sound a name"),
        ]:
            assert message in decide(client, *arguments, is_example=True).json()["detail"]
        assert len(saved(site)) == 1
        decide(client, "b.wav", 2, 3).raise_for_status()
        (site / "b.wav").unlink()
        assert ranked(client)["missing"] == ["b.wav"]


def test_a_full_disk_stops_indexing_with_a_message(starter, site, monkeypatch):
    def full(*_):
        raise WriteError("The disk is full.")

    monkeypatch.setattr(store, "write_rows", full)
    with client_for(starter, site) as client:
        decide(client, "a.wav", 2, 3).raise_for_status()
        page = ranked(client)
    assert (page["indexing"]["error"], page["candidates"]) == ("The disk is full.", [])
