import pytest
from sounds import noise, write

from earmark import DataOptions, UsageError
from earmark.datasets.load import load_data

RAVEN = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\n"


def annotate(folder, boxes, name="a", table=None):
    write(folder / f"{name}.wav", noise(30))
    rows = "".join(f"{n}\t1\t{a}\t{b}\t100\t400\t{c}\n" for n, (a, b, c) in enumerate(boxes))
    table = table or folder / f"{name}.Table.1.selections.txt"
    table.parent.mkdir(parents=True, exist_ok=True)
    table.write_text(RAVEN + rows)


def load(data, **options):
    return load_data(data, DataOptions(**options)).dataset


def at(dataset, second):
    return [clip for clip in dataset.clips if clip.start_s <= second <= clip.end_s]


def test_boxes_set_the_window_and_band_and_the_rest_is_background(tmp_path):
    annotate(tmp_path, [(0, 0.05, "fish"), (10, 10.05, "fish"), (20, 21, "fish?"), (25, 26, "")])
    dataset = load(tmp_path)
    assert (dataset.labels, dataset.window_s) == (("fish",), 0.5)
    assert dataset.band_hz[0] < 100 < 400 < dataset.band_hz[1] < 600
    assert [(c.labels, c.start_s, c.end_s) for c in at(dataset, 0.02)] == [(("fish",), 0, 0.5)]
    assert [clip.labels for clip in at(dataset, 10.02)] == [("fish",)]
    assert [clip.labels for clip in at(dataset, 5)] == [()]
    assert at(dataset, 20.5) == at(dataset, 25.5) == []


def test_the_user_overrides_window_band_and_completeness(tmp_path):
    annotate(tmp_path, [(10, 10.5, "fish")])
    dataset = load(tmp_path, window_s=2, band_hz=(20, 90), partial=True)
    assert [(clip.start_s, clip.end_s) for clip in dataset.clips] == [(9.25, 11.25)]
    assert dataset.band_hz == (20, 90)


def test_overlapping_boxes_share_labels_and_a_sliver_is_masked(tmp_path):
    annotate(tmp_path, [(1, 2, "a"), (1.1, 2.1, "b"), (5, 6, "a"), (5.9, 6.9, "b")])
    dataset = load(tmp_path)
    assert {clip.labels for clip in at(dataset, 1.5)} == {("a", "b")}
    assert [(clip.labels, clip.negatives) for clip in at(dataset, 5.5)] == [(("a",), ())]


def test_an_empty_table_is_negative_data_and_no_table_is_no_data(tmp_path):
    annotate(tmp_path, [(1, 2, "a")])
    annotate(tmp_path, [], name="quiet")
    write(tmp_path / "unheard.wav", noise(5))
    clips = load(tmp_path).clips
    assert {clip.path.stem for clip in clips} == {"a", "quiet"}
    assert sum(c.end_s - c.start_s for c in clips if c.path.stem == "quiet") == pytest.approx(30)


def test_repeated_names_are_paired_by_folder(tmp_path):
    for site in ("north", "south"):
        table = tmp_path / "tables" / site / "0600.Table.1.selections.txt"
        annotate(tmp_path / "audio" / site, [(1, 2, site)], "0600", table)
    for data in (tmp_path, [tmp_path / "audio", tmp_path / "tables"]):
        labelled = [clip for clip in load(data).clips if clip.labels]
        assert [(c.path.parent.name, *c.labels) for c in labelled] == [
            ("north",) * 2,
            ("south",) * 2,
        ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "3\t4\tdog\n"),
        ("a_labels.txt", "3.0 4.0 dog\n"),
        ("events.txt", "a.wav\t3\t4\tdog\n"),
        ("events.tsv", "filename\tonset\toffset\tevent_label\na.wav\t3\t4\tdog\n"),
        ("events.csv", "file;start;end;label\na.wav;0:03,0;4,0;dog\n"),
        ("events.csv", "file,offset,duration,label\na.wav,3,1,dog\n"),
        ("a.csv", "start,end,label\n3,4,dog\n"),
        ("a.csv", "label,start,end\ndog,3,4\n"),
    ],
)
def test_every_timed_format_gives_the_same_windows(tmp_path, name, text):
    write(tmp_path / "a.wav", noise(8))
    (tmp_path / name).write_text(text)
    found = [(clip.start_s, clip.end_s, clip.labels) for clip in load(tmp_path).clips]
    assert found == [(0, 2.75, ()), (3, 4, ("dog",)), (4.25, 8, ())]


def test_a_group_column_that_no_table_has_is_refused(tmp_path):
    annotate(tmp_path, [(1, 2, "a")])
    with pytest.raises(UsageError, match="'site'"):
        load(tmp_path, group_by="site")


def test_a_box_past_the_end_is_reported(tmp_path):
    annotate(tmp_path, [(1, 2, "a"), (40, 41, "a")])
    assert "after the end" in load_data(tmp_path, DataOptions()).failures[0]


def test_a_review_with_rejections_adds_no_background(tmp_path):
    write(tmp_path / "a.wav", noise(8))
    (tmp_path / "reviews.csv").write_text(
        "path,start,end,label\na.wav,1,2,cat\na.wav,3,4,dog\na.wav,5,6,-dog\n"
    )
    found = [(clip.labels, clip.negatives) for clip in load(tmp_path).clips]
    assert found == [(("cat",), None), (("dog",), None), ((), ("dog",))]
