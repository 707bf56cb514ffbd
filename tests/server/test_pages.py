import base64
import csv
import shutil

from browser import DROP, MARKUP, fits_a_phone, page_in_chromium, served
from playwright.sync_api import expect
from sounds import TINY, recording, write

import earmark

expect.set_options(timeout=30_000)


def test_drop_a_file_hear_an_event_and_record(run, tmp_path):
    audio = write(tmp_path / "a.wav", recording(6, [(1, 2, "low"), (4, 5, "high")]))
    heard = write(tmp_path / "microphone.wav", recording(2, [(0, 2, "mid")]))
    with (
        page_in_chromium(f"--use-file-for-fake-audio-capture={heard}") as page,
        served("-m", run.folder) as url,
    ):
        page.goto(url)
        expect(page.locator("#drop")).to_be_visible()
        page.evaluate(DROP, [MARKUP, base64.b64encode(audio.read_bytes()).decode()])
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#events li")).to_contain_text(["low", "high"])
        expect(page.locator("#try-view img")).to_have_js_property("naturalHeight", 160)
        page.locator("#try-view button").last.click()
        expect(page.locator("#player")).to_have_js_property("ended", True)
        assert 1 < page.locator("#player").evaluate("player => player.duration") < 2
        assert fits_a_phone(page)
        page.get_by_role("button", name="Zoom in").click()
        expect(page.locator("#try-view .axis span").first).to_have_text("0:02.0")
        page.set_input_files(
            "#file", {"name": "x.wav", "mimeType": "audio/wav", "buffer": b"?" * 99}
        )
        expect(page.locator("#problem")).to_contain_text("x.wav: empty, damaged or not audio")
        page.click("#record")
        expect(page.locator("#record")).to_have_text("Stop recording")
        page.wait_for_timeout(1500)
        page.click("#record")
        expect(page.locator("#scores li").first).to_contain_text("mid")


def test_a_list_of_classes_can_start_with_only_its_entry_for_all(run):
    fill = """async () => {
        const module = new URL("dom.js", document.querySelector("script").src);
        const { fillSelect } = await import(module);
        const select = document.createElement("select");
        fillSelect(select, [["", "All classes (0)"]]);
        return select.textContent;
    }"""
    with page_in_chromium() as page, served("-m", run.folder) as url:
        page.goto(url)
        assert page.evaluate(fill) == "All classes (0)"


def test_review_by_keyboard_and_retrain(run, clips, tmp_path):
    # In pairs that lie far apart, each event has one clear stretch to itself, on its outer side.
    # So the counts below do not depend on which events the model ranks first.
    placed = [one for s in (5, 45, 85) for one in ((s, s + 1, "low"), (s + 3, s + 4, "high"))]
    folder = write(tmp_path / "site/night.wav", recording(94, placed)).parent
    with page_in_chromium() as page, served(folder, "-m", run.folder) as url:
        page.goto(url)
        expect(page.locator("#progress")).to_have_text("0 decided, 6 to go")
        page.select_option("#class", "high")
        expect(page.locator("#question")).to_contain_text("Is this high?")
        for key in "aur":
            page.keyboard.press(key)
        expect(page.locator("#progress")).to_have_text("1 decided, 5 to go")
        page.select_option("#class", "low")
        for key in "sal":
            page.keyboard.press(key)
        page.keyboard.type("rural\n")
        expect(page.locator("#unknown-class")).to_have_text("There is no class 'rural'.")
        page.click("#add-class")
        expect(page.locator("#progress")).to_have_text("3 decided, 3 to go")
        assert fits_a_phone(page)
    with (folder / "reviews.csv").open() as table:  # The server was killed.
        assert [row["label"] for row in csv.DictReader(table)] == ["'-high", "low", "rural"]
    data, options = [clips, folder / "reviews.csv"], earmark.DataOptions(window_s=2.5)
    again = earmark.train(data, tmp_path / "run", epochs=1, folds=2, settings=TINY, options=options)
    assert (again.metrics["multi_label"], again.metrics["test_clips"]) == (True, 32)
    assert again.metrics["model_saw"]["of_clips"] == 36  # With three clear stretches.
    assert "rural" in earmark.load(again).labels


def test_the_report(run, clips, tmp_path):
    rows = [
        (path, path.parent.name, MARKUP if n % 2 else "b")
        for n, path in enumerate(sorted(clips.rglob("*.wav")))
    ]
    rows[0] = (shutil.copy(rows[0][0], tmp_path / "a&lt;b.wav"), "low", "b")
    rows[1] = (rows[1][0], MARKUP, "b")
    rows[2] = (rows[2][0], MARKUP, "b")
    with (tmp_path / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("path", "label", "device"), *rows])
    options = {"epochs": 15, "folds": 2, "settings": TINY, "report_audio": True}
    scored = earmark.crossval(tmp_path / "labels.csv", tmp_path / "cv", **options)
    with page_in_chromium() as page:
        page.goto((tmp_path / "cv/report.html").as_uri())
        expect(page.locator(".scores b").first).to_have_text(f"{100 * scored.accuracy:.1f}%")
        expect(page.locator("td", has_text=MARKUP)).to_have_count(2)
        mistake = page.locator(".examples figure", has_text="a&lt;b.wav")
        expect(mistake).to_contain_text("Labelled low, heard as")
        played = (
            "async (audio) => { audio.muted = true; await audio.play(); return audio.duration }"
        )
        assert 0.5 <= mistake.locator("audio").evaluate(played) < 0.7
        counts = page.locator(".matrix g g text").all_text_contents()
        assert sum(map(int, counts)) == 30
        assert fits_a_phone(page)
