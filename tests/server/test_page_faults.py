"""What the page does when things go wrong, in one browser and on one server."""

import csv
import shutil
import zipfile

import pytest
from browser import fits_a_phone, page_in_chromium, served
from playwright.sync_api import expect
from sounds import recording, sound, tone, write

CALLS = [(1 + 2 * n, 1.8 + 2 * n, "low") for n in range(12)]
NIGHT = "marsh/20240501_235950.wav"
COUNT_STREAMS = """{
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.streams = [];
    navigator.mediaDevices.getUserMedia = async (w) => streams[streams.push(await open(w)) - 1];
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def server(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "survey"
    write(folder / NIGHT, recording(26, CALLS))
    write(folder / "wood/20240502_220000.wav", recording(3, [(1, 2, "mid")]))
    (folder / "wood/broken.wav").write_bytes(b"?" * 99)
    with (
        page_in_chromium() as page,
        served(folder, "-m", run.folder, "--max-upload-mb", "3") as url,
    ):
        yield page, url, folder


@pytest.fixture
def page(server):
    page, url, folder = server
    (folder / "reviews.csv").unlink(missing_ok=True)
    page.unroute_all()
    page.set_viewport_size({"width": 1100, "height": 800})
    page.goto(url)
    expect(page.locator("#progress")).to_have_text("0 decided, 13 to go")
    return page


def decisions(server):
    rows = csv.DictReader((server[2] / "reviews.csv").read_text().splitlines())
    return [(row["start"], row["decision"]) for row in rows]


def choose(page, *files):
    page.click("text=Try a sound")
    page.set_input_files("#file", files)


def test_the_header_names_the_model_and_a_bad_recording_is_named(page, run):
    expect(page.locator("#model")).to_contain_text(run.folder.name)
    expect(page.locator("#left-out")).to_contain_text("broken.wav: empty, damaged or not audio")


def test_keys_work_in_the_class_list_and_a_skip_stays_with_its_detection(page):
    page.select_option("#order", "least")
    page.select_option("#class", "low")
    expect(page.locator("#next li")).to_have_count(7)
    expect(page.locator("#question")).to_contain_text("%")
    page.focus("#class")
    page.locator("#next button").nth(2).click()
    expect(page.locator("#next li").first).to_be_visible()
    first = page.evaluate("fetch('/review?label=low').then((r) => r.json())")["detections"]
    places = [f"0:{one['start']:04.1f}" for one in first]
    expect(page.locator("#where")).to_contain_text(places[3])
    page.focus("#class")
    page.keyboard.press("s")
    for place in (*places[:3], places[4]):
        expect(page.locator("#where")).to_contain_text(place)
        page.keyboard.press("a")
    expect(page.locator("#progress")).to_have_text("4 decided, 9 to go")
    expect(page.locator("#class")).to_have_value("low")


def test_a_decision_that_was_not_saved_says_so_and_stops_the_keys_behind_it(page, server):
    shown, held = page.text_content("#where"), []
    page.route("**/review/decide", lambda route: held.append(route))
    with page.expect_request("**/review/decide"):
        page.keyboard.type("arr")
    page.wait_for_timeout(50)
    held[0].fulfill(status=502, body="Bad Gateway")
    expect(page.locator("#problem")).to_have_text("Not saved. The server failed, with status 502.")
    page.unroute_all()
    assert (page.text_content("#where"), len(held)) == (shown, 1)
    page.keyboard.press("a")
    expect(page.locator("#progress")).to_have_text("1 decided, 12 to go")
    assert [decision for _, decision in decisions(server)] == ["accept"]


def test_a_recording_that_has_gone_and_a_search_that_died_are_plain(page, server, tmp_path):
    def died(route):
        route.fulfill(json=route.fetch().json() | {"error": "The disk is full."})

    page.route("**/review?*", died)
    shutil.move(server[2] / "wood", tmp_path)
    try:
        page.click("#question")  # The browser plays sound only after a click.
        page.select_option("#class", "mid")
        expect(page.locator("#review-view")).to_contain_text("can no longer be found")
        expect(page.locator("#playback")).to_contain_text("No sound. wood/20240502_220000.wav can")
        expect(page.locator("#search-error")).to_contain_text("detections are missing. The disk")
    finally:
        shutil.move(tmp_path / "wood", server[2])


def test_from_the_sample_to_thresholds_counts_and_a_download(page):
    page.select_option("#class", "low")
    page.keyboard.type("a" * 12)
    expect(page.locator("#nothing")).to_contain_text("The sample is complete")
    page.click("text=Survey")
    page.select_option("#survey-class", "low")
    page.select_option("[name=by]", "site,night")
    rows = ["marsh2024-05-01low1212", "wood2024-05-02low00"]
    expect(page.locator("#counts tbody tr")).to_contain_text(rows)
    expect(page.locator("#thresholds tbody tr")).to_contain_text(["12 of 12"])
    for plot in ("#activity", "#curve"):
        expect(page.locator(plot)).to_have_js_property("naturalWidth", 880)
    assert fits_a_phone(page)
    with page.expect_download() as download:
        page.click("text=Download tables")
    assert b"wood,NA,0," in zipfile.ZipFile(download.value.path()).read("histories/low.csv")
    page.fill("[name=timezone]", "Mars")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("'Mars' is not a time zone")


def test_a_double_click_opens_one_microphone_and_stop_closes_it(page):
    page.click("text=Try a sound")
    page.evaluate(f"() => {COUNT_STREAMS}")
    page.dblclick("#record")
    expect(page.locator("#record")).to_have_text("Stop recording")
    page.click("#record")
    expect(page.locator("#record")).to_have_text("Record")
    assert page.evaluate("streams.map((stream) => stream.active)") == [False]


def test_an_oversized_file_is_not_sent_and_a_late_error_wipes_nothing(page, tmp_path):
    held = []
    page.route("**/look?name=*big.wav", lambda route: held.append(route))
    choose(page, write(tmp_path / "too-big.wav", tone(400, 100)))
    expect(page.locator("#problem")).to_contain_text("too-big.wav is over the limit of 3 MB")
    assert not held
    with page.expect_request("**/look*"):
        choose(page, write(tmp_path / "big.wav", tone(400, 1)))
    choose(page, write(tmp_path / "new.wav", sound("mid", 0)))
    expect(page.locator("#name")).to_have_text("new.wav")
    held[0].fulfill(status=500, body="Internal Server Error")
    page.wait_for_timeout(100)
    assert (page.is_visible("#result"), page.is_visible("#problem")) == (True, False)


def test_a_long_file_of_a_low_rate_keeps_its_list_in_place_and_can_be_stopped(page, tmp_path):
    calls = [(1 + 3 * n, 1.5 + 3 * n, "low") for n in range(30)]
    choose(page, write(tmp_path / "a.wav", recording(92, calls, rate=8000), 8000))
    expect(page.locator("#answer-title")).to_contain_text("The whole file: ")
    expect(page.locator("#try-view .hz")).to_have_text(["250 Hz", "1000 Hz", "2250 Hz"])
    listed, row = page.locator("#events li").count(), page.locator("#events button").nth(25)
    row.click()
    expect(page.locator("#try-view .axis span").first).to_contain_text("1:")
    expect(row).to_be_focused()
    assert page.locator("#events li").count() == listed >= 30
    page.click("#hear")
    expect(page.locator("#try-view .playhead")).to_be_visible()
    page.click("#try-page .stop")
    expect(page.locator("#try-view .playhead")).to_be_hidden()
    expect(page.locator("#player")).to_have_js_property("paused", True)


def test_each_of_two_overlapping_events_can_be_clicked(page, tmp_path):
    def overlapping(route):
        events = [(0.1, 0.9, "low"), (0.2, 0.8, "high")]
        listed = [{"start": s, "end": e, "label": name, "confidence": 0.9} for s, e, name in events]
        route.fulfill(json=looked | {"events": listed})

    file = write(tmp_path / "a.wav", sound("low", 0, 1))
    looked = page.request.post(f"{page.url}look", data=file.read_bytes()).json()
    page.route("**/look*", overlapping)
    choose(page, file)
    for name in ("low", "high"):
        page.click(f"#try-view button[title^={name}]", timeout=5000)
        expect(page.locator("#events [aria-current=true]")).to_contain_text(name)


def test_a_dropped_folder_gets_an_answer_for_each_file(page, tmp_path):
    write(tmp_path / "calls/a.wav", sound("low", 0))
    write(tmp_path / "calls/deeper/b.FLAC", sound("high", 0))
    (tmp_path / "calls/c.wav").write_bytes(b"?" * 99)
    (tmp_path / "calls/notes.txt").touch()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "calls")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    answers = ["calls/a.wavlow", "c.wav: empty, damaged", "calls/deeper/b.FLAChigh"]
    expect(page.locator("#files li")).to_contain_text(answers)
    page.locator("#files button").last.click()
    expect(page.locator("#name")).to_have_text("calls/deeper/b.FLAC")
