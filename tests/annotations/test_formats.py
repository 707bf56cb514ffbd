import json
from dataclasses import replace

import crowsetta
import pytest

from earmark import EarmarkError
from earmark.annotations import Box, audacity, dcase, raven, read_annotations

HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
BOXES = [Box(0.5, 1.25, "wren", 2000, 8000, 1), Box(3, 4.000001, "horn, truck", 100, 900, 1)]


def read(tmp_path, text, name="a.txt", **options):
    (tmp_path / name).write_text(text)
    return read_annotations(tmp_path / name, **options)


def written(tmp_path, write, *arguments):
    with (tmp_path / "out.txt").open("w", newline="") as file:
        write(file, *arguments)
    return tmp_path / "out.txt"


def test_raven_views_short_rows_and_label_column(tmp_path):
    rows = [
        f"{HEADER}\tSpecies\tNotes",
        "1\tWaveform 1\t1\t1.0\t2.0\t0\t24000\twren\tfaint",
        "1\tSpectrogram 1\t1\t1.0\t2.0\t300\t900\twren",
        "2\tSpectrogram 1\t2\t3,5\t4,5\t300\t900",
    ]
    boxes = read(tmp_path, "\n".join(rows)).boxes
    assert boxes == [Box(1, 2, "wren", 300, 900, 1), Box(3.5, 4.5, "", 300, 900, 2)]


def test_raven_times_become_relative_to_each_file(tmp_path):
    rows = [
        "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tClass",
        "1\t2\ta.wav\t1\tfish",
        "125\t125.5\tc.wav\t5\tfish",
    ]
    boxes = read(tmp_path, "\n".join(rows)).boxes
    assert [(b.file, b.start_s, b.end_s) for b in boxes] == [("a.wav", 1, 2), ("c.wav", 5, 5.5)]


def test_raven_asks_which_of_two_unusual_columns_is_the_label(tmp_path):
    text = f"{HEADER}\tBird\tCall\n1\tSpectrogram 1\t1\t1\t2\t3\t4\twren\tsong\n"
    with pytest.raises(EarmarkError, match="Bird, Call"):
        read(tmp_path, text)
    assert read(tmp_path, text, label_column="call").boxes[0].label == "song"


def test_a_raven_header_alone_means_no_events(tmp_path):
    assert read(tmp_path, HEADER + "\tSpecies\t\n").boxes == []


def test_audacity_points_and_bands(tmp_path):
    boxes = read(tmp_path, "1.5\t1.5\tclick\n2\t3\t007\n\\\t100\t200\n").boxes
    assert boxes == [Box(1.5, 1.5, "click"), Box(2, 3, "007", 100, 200)]


@pytest.mark.parametrize(
    "text",
    [
        "b.wav\t\t\t\na.wav\t1\t2\thorn, truck\n",
        "b.wav\tstreet\na.wav\tstreet\t1\t2\thorn, truck\n",
        "filename\tonset\toffset\tevent_label\na.wav\t1\t2\thorn, truck\nb.wav\t\t\t\n",
    ],
)
def test_dcase_lists(tmp_path, text):
    found = read(tmp_path, text)
    assert found.boxes == [Box(1, 2, "horn, truck", file="a.wav")]
    assert found.without_events == ["b.wav"]


def test_label_studio_regions_choices_and_cancelled_work(tmp_path):
    def task(name, values, **more):
        done = {"result": [{"value": value} for value in values], **more}
        return {"data": {"audio": f"/data/upload/3/0a1b2c3d-{name}"}, "annotations": [done]}

    region = {"start": 1, "end": 2, "labels": ["dog"]}
    tasks = [
        task("a.wav", [region]),
        task("b.wav", [{"choices": ["rain"]}]),
        task("c.wav", [region], was_cancelled=True),
        task("d.wav", []),
    ]
    found = read(tmp_path, json.dumps(tasks), "export.json")
    assert found.boxes == [Box(1, 2, "dog", file="a.wav")]
    assert (found.clip_labels, found.without_events) == ({"b.wav": ("rain",)}, ["d.wav"])


def test_a_box_that_ends_before_it_starts_names_its_line(tmp_path):
    with pytest.raises(EarmarkError, match="line 2"):
        read(tmp_path, "1\t2\ta\n5\t4\tb\n")


def test_a_faulty_first_event_is_not_taken_for_a_title(tmp_path):
    assert len(read(tmp_path, "My labels\n1\t2\ta\n").boxes) == 1
    with pytest.raises(EarmarkError, match="line 1"):
        read(tmp_path, "about 1\t2\ta\n3\t4\tb\n")


def test_raven_measurements_and_units_are_not_labels(tmp_path):
    rows = [
        "Begin Time (s)\tEnd Time (s)\tPeak Freq Contour (Hz)\tSound type",
        "s\ts\tHz",
        "1 s\t2 s\t10;20;30\tgrunt",
    ]
    assert read(tmp_path, "\n".join(rows)).boxes == [Box(1, 2, "grunt")]


def test_raven_reads_back_here_and_in_crowsetta(tmp_path):
    path = written(tmp_path, raven.write, BOXES, 8000)
    assert read_annotations(path).boxes == BOXES
    theirs = crowsetta.formats.bbox.Raven.from_file(path).to_bbox()
    found = [Box(b.onset, b.offset, b.label, b.low_freq, b.high_freq, 1) for b in theirs]
    assert found == BOXES


def test_a_combined_raven_table_reads_back(tmp_path):
    boxes = [replace(BOXES[0], file="a.wav"), replace(BOXES[0], file="c.wav")]
    path = written(tmp_path, raven.write, boxes, 8000, {"a.wav": 0, "b.wav": 60, "c.wav": 120})
    assert read_annotations(path).boxes == boxes
    assert "\t120.500000\t" in path.read_text()


def test_audacity_reads_back_here_and_in_crowsetta(tmp_path):
    banded = [replace(box, channel=None) for box in BOXES]
    assert read_annotations(written(tmp_path, audacity.write, banded)).boxes == banded
    plain = [Box(box.start_s, box.end_s, box.label) for box in BOXES]
    theirs = crowsetta.formats.seq.AudSeq.from_file(written(tmp_path, audacity.write, plain))
    assert list(map(Box, theirs.start_times, theirs.end_times, theirs.labels, strict=True)) == plain


def test_dcase_reads_back(tmp_path):
    boxes = [Box(1, 2, "=horn, truck", file="a.wav")]
    found = read_annotations(written(tmp_path, dcase.write, boxes, ["b.wav"]))
    assert (found.boxes, found.without_events) == (boxes, ["b.wav"])


def test_an_event_list_keeps_its_files_in_any_column_order_and_drops_a_total(tmp_path):
    rows = ["event_label,note,offset,onset,filename", "dog,,2,1,a.wav", ",,,,b.wav", "Total,,2,1,"]
    found = read(tmp_path, "\n".join(rows), "events.csv")
    assert (found.boxes, found.without_events) == ([Box(1, 2, "dog", file="a.wav")], ["b.wav"])


@pytest.mark.parametrize(
    "label",
    ['5" gun', '"song" type', '"open', 'shut"', '"a"', '"a, b"', '""', "a, b; c", "-A", "=x"],
)
def test_raven_and_audacity_labels_are_plain_text_and_read_back(tmp_path, label):
    boxes = [Box(1, 2, label, 100, 900, 1), Box(3, 4, label, 100, 900, 1)]
    for write, arguments, column in ((raven.write, [8000], 7), (audacity.write, [], 2)):
        path = written(tmp_path, write, boxes, *arguments)
        line = next(line for line in path.read_text().splitlines() if line.startswith("1"))
        assert line.split("\t")[column].strip() == label
        assert [box.label for box in read_annotations(path).boxes] == [label, label]


def test_tabs_and_line_breaks_in_a_label_become_spaces(tmp_path):
    boxes = [Box(1, 2, "a\tb\r\nc\rd\ne")]
    for write, arguments in ((raven.write, [8000]), (audacity.write, [])):
        (box,) = read_annotations(written(tmp_path, write, boxes, *arguments)).boxes
        assert box.label == "a b c d e"


def test_a_raven_table_that_a_spreadsheet_saved_loses_its_quotes(tmp_path):
    text = f'{HEADER}\tSpecies\n1\tSpectrogram 1\t1\t"1,5"\t2\t3\t4\t"5"" gun, far"\n'
    assert read(tmp_path, text).boxes == [Box(1.5, 2, '5" gun, far', 3, 4, 1)]


def test_dcase_names_are_bare_where_they_are_unique():
    paths = ["s/a/x.wav", "s/b/X.wav", "s/b/y.wav", "s/b/y.wav"]
    assert dcase.file_names(paths) == {p: p for p in paths[:2]} | {"s/b/y.wav": "y.wav"}


@pytest.mark.filterwarnings("ignore")
def test_sed_eval_finds_our_events_under_the_names_of_the_ground_truth(tmp_path):
    import sed_eval

    truth = ["Y00pbt6aJV8Y_350.000_360.000.wav", "--PJHxphWEs_30.000_40.000.wav"]
    names = dcase.file_names([f"audio/validation/{name}" for name in [*truth, "=1+1.wav"]])
    path = written(tmp_path, dcase.write, [Box(1, 2, "Dog", file=n) for n in names.values()])
    theirs = sed_eval.io.load_event_list(str(path), file_format="CSV", delimiter="\t")
    assert [len(theirs.filter(filename=name)) for name in truth] == [1, 1]
    assert "\n'=1+1.wav" in path.read_text()
