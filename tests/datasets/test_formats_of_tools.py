"""The files of annotation tools, each of which must give the same events."""

import csv
import io
import json

import crowsetta
import numpy as np
import pytest
from sounds import RATE, noise, write

from earmark import DataOptions, EarmarkError
from earmark.annotations import read_annotations
from earmark.datasets.load import load_data

EVENTS = [(1.0, 2.0, "owl"), (4.0, 5.0, "frog")]
UPLOAD = "/data/upload/1/0a1b2c3d-a.wav"


def load(folder, files, **options):
    if not (folder / "a.wav").exists():
        write(folder / "a.wav", noise(8))
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return load_data(folder, DataOptions(**options)).dataset


def events(dataset):
    return [(clip.start_s, clip.end_s, *clip.labels) for clip in dataset.clips if clip.labels]


def background(dataset):
    return [(clip.start_s, clip.end_s) for clip in dataset.clips if not clip.labels]


def lines(form, header=None):
    rows = [form.format(s=start, e=end, d=end - start, c=label) for start, end, label in EVENTS]
    return "\n".join([header, *rows] if header else rows) + "\n"


def textgrid(*tiers):
    text = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = 8\n'
    text += f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    for number, (name, intervals) in enumerate(tiers, 1):
        text += f'item [{number}]:\nclass = "IntervalTier"\nname = "{name}"\nxmin = 0\nxmax = 8\n'
        text += f"intervals: size = {len(intervals)}\n"
        for index, (start, end, label) in enumerate(intervals, 1):
            text += f'intervals [{index}]:\nxmin = {start}\nxmax = {end}\ntext = "{label}"\n'
    return text


INTERVALS = [(0, 1, ""), EVENTS[0], (2, 4, ""), EVENTS[1], (5, 8, "")]
SHORT_GRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n0 8 <exists> 1 ! 3 "remarks"\n'
    '"IntervalTier" "calls" 0 8 2\n' + lines('{s} {e} "{c}"')
)


def batdetect2(expansion=1, **more):
    band = {"low_freq": 500 * expansion, "high_freq": 4000 * expansion}
    calls = [
        {"start_time": start / expansion, "end_time": end / expansion, "class": label, **band}
        for start, end, label in EVENTS
    ]
    return {"id": "a.wav", "annotated": True, "time_exp": expansion, "annotation": calls, **more}


def whombat(state="completed", clip_end_s=8, keys=("species", "event")):
    tags = [{"id": n, "key": keys[0], "value": event[2]} for n, event in enumerate(EVENTS)]
    geometries = [
        {"type": "BoundingBox", "coordinates": [1, 500, 2, 4000]},
        {"type": "Polygon", "coordinates": [[[4, 500], [5, 500], [4.5, 4000]]]},
    ]
    data = {
        "collection_type": "annotation_project",
        "tags": [*tags, {"id": 2, "key": keys[1], "value": "song"}],
        "recordings": [{"uuid": "r", "path": "a.wav", "duration": 8}],
        "clips": [{"uuid": "c", "recording": "r", "start_time": 0, "end_time": clip_end_s}],
        "sound_events": [{"uuid": f"e{n}", "geometry": g} for n, g in enumerate(geometries)],
        "sound_event_annotations": [
            {"uuid": f"a{n}", "sound_event": f"e{n}", "tags": [n, 2]} for n in range(2)
        ],
        "clip_annotations": [{"clip": "c", "sound_events": ["a0", "a1"]}],
        "tasks": [{"clip": "c", "status_badges": [{"state": state}]}],
    }
    return {"version": "1.1.0", "data": data}


def studio_task(*annotations, audio=UPLOAD):
    done = [{"result": [{"from_name": n, "value": v} for n, v in own]} for own in annotations]
    return {"data": {"audio": audio}, "annotations": done}


def studio_flat(label, audio=UPLOAD, number=1):
    return {"audio": audio, "annotator": 1, "annotation_id": number, "lead_time": 2, "label": label}


def as_csv(records, delimiter=","):
    file = io.StringIO()
    writer = csv.DictWriter(file, records[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


REGIONS = [{"start": s, "end": e, "channel": 0, "labels": [c]} for s, e, c in EVENTS]
TAXONOMY = [("kind", {"start": s, "end": e, "taxonomy": [["animal", c]]}) for s, e, c in EVENTS]
QUALITY = ("quality", {"start": 1, "end": 2, "choices": ["faint"]})
SVL = "".join(
    f'<point frame="{s * RATE:.0f}" value="500" duration="{RATE}" extent="3500" label="{c}"/>'
    for s, _, c in EVENTS
)
RAVEN = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TextGrid", textgrid(("calls", INTERVALS))),
        ("a.TextGrid", SHORT_GRID),
        ("a.wav.json", batdetect2()),
        ("all.json", [batdetect2(expansion=10)]),
        ("project.json", whombat()),
        ("a.txt", lines("{s:.9f}\t3\t{d:.9f}\t{c}")),
        ("a.csv", lines("{s:.9f},{e:.9f},500,4000,{c}")),
        ("a.csv", lines("{s},3,{d},{c}", "TIME,VALUE,DURATION,LABEL")),
        ("a.csv", "FRAME,VALUE,DURATION,LABEL\n16000,3,16000,owl\n64000,3,16000,frog"),
        ("a.csv", lines("{c},{s},3,{d},", "Owls\nLABEL,TIME,VALUE,DURATION,")),
        ("a.csv", lines("{s:.9f},440,{d:.9f},0.8,{c}")),
        ("a.csv", lines("{s},440,{d},0.8,{c}", "TIME,VALUE,DURATION,LEVEL,LABEL")),
        ("a.txt", lines("{s}\t{e}\t{c}", "Begin Time - ss.msec\tEnd Time - ss.msec\tcalls")),
        (
            "a.csv",
            lines("0:0:{s},0:0:{e},{c}", "Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms,x"),
        ),
        ("export.csv", as_csv([studio_flat(json.dumps(REGIONS * 1500))])),
        ("t.txt", lines("a.wav {s} {e} {c}")),
        ("t.json", lines('{{"audio": "a.wav", "offset": {s}, "duration": {d}, "label": "{c}"}}')),
        ("a.csv", lines("a.csv,{s},{e},{c}", "Audiofilename,Starttime,Endtime,label")),
        ("export.json", [studio_flat(REGIONS) | {"weather": "dry", "agreement": 100}]),
        ("a.svl", f'<sv><data><model sampleRate="{RATE}"/><dataset>{SVL}</dataset></data></sv>'),
        ("export.json", [studio_task([*(("label", r) for r in REGIONS), QUALITY])]),
        ("export.json", [studio_task(TAXONOMY)]),
        ("7.json", {"task": studio_task(), **studio_task(TAXONOMY)["annotations"][0]}),
        ("export.json", [studio_flat(REGIONS)]),
        ("export.csv", as_csv([studio_flat(json.dumps(REGIONS))])),
        ("export.tsv", as_csv([studio_flat(json.dumps(REGIONS))], "\t")),
        ("a.csv", "Audiofilename,Starttime,Endtime,owl,frog\na.wav,1,2,POS,NEG\na.wav,4,5,NEG,POS"),
        ("t.csv", "file,start_ms,end_ms,label\na.wav,1000,2000,owl\na.wav,4000,5000,frog"),
        ("a.csv", "onset_sample,offset_sample,label\n16000,32000,owl\n64000,80000,frog"),
        ("t.csv", lines("a,{c},{s},500,{e},4000", "recording_id,species,t_min,f_min,t_max,f_max")),
        ("a.json", {"events": [{"start": s, "end": e, "label": c} for s, e, c in EVENTS]}),
    ],
)
def test_every_format_gives_the_same_clips(tmp_path, name, content):
    dataset = load(tmp_path, {name: content})
    assert events(dataset) == EVENTS
    assert background(dataset) == [(2.25, 3.75), (5.25, 8)]
    assert dataset.band_hz in (None, (350, 5210))


def test_a_recording_keeps_its_boxes_with_their_bands(tmp_path):
    dataset = load(tmp_path, {"a.txt": "1\t2\towl\n\\\t300\t900\n4\t5\tfrog\n"})
    boxes = [
        (box.start_s, box.labels, box.band_hz) for box in dataset.annotated[tmp_path / "a.wav"]
    ]
    assert boxes == [(1, ("owl",), (300, 900)), (4, ("frog",), None)]


def test_a_textgrid_reads_as_in_crowsetta(tmp_path):
    path = tmp_path / "a.TextGrid"
    path.write_text(textgrid(("calls", [(0, 0.25, "a b"), (0.25, 1.5, ""), (1.5, 8, "x=1")])))
    theirs = crowsetta.formats.seq.TextGrid.from_file(path).tiers[0].intervals
    ours = [(box.start_s, box.end_s, box.label) for box in read_annotations(path).boxes]
    assert ours == [(one.xmin, one.xmax, one.text) for one in theirs if one.text]


@pytest.mark.parametrize(
    ("name", "content", "field"),
    [
        ("a.TextGrid", textgrid(("weather", [(0, 8, "rain")]), ("calls", INTERVALS)), "calls"),
        ("project.json", whombat(keys=("animal", "event")), "animal"),
        ("export.json", [studio_task([*TAXONOMY, QUALITY])], "kind"),
    ],
)
def test_several_tiers_tags_or_controls_are_a_question(tmp_path, name, content, field):
    with pytest.raises(EarmarkError, match=f"{field}.*--label-column"):
        load(tmp_path, {name: content})
    assert events(load(tmp_path, {}, label_column=field)) == EVENTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TextGrid", textgrid(("calls", INTERVALS))[:-60]),
        ("a.wav.json", batdetect2(annotation=[{"start_time": 1}])),
        ("a.svl", "<sv><data>"),
        ("export.json", [studio_task([("label", {"start": 3, "end": 2, "labels": ["owl"]})])]),
    ],
)
def test_a_damaged_file_is_named_with_its_format(tmp_path, name, content):
    with pytest.raises(EarmarkError, match=f"{name}: not a valid"):
        load(tmp_path, {name: content})


def test_only_completed_whombat_clips_give_background(tmp_path):
    assert background(load(tmp_path, {"p.json": whombat(clip_end_s=5)})) == [(2.25, 3.75)]
    dataset = load(tmp_path, {"p.json": whombat(state="assigned")})
    assert (events(dataset), background(dataset)) == (EVENTS, [])


def test_label_studio_choices_go_by_majority_and_unlabelled_tasks_are_left_out(tmp_path):
    write(tmp_path / "b.wav", noise(1))
    rows = [studio_flat(choice, number=n) for n, choice in enumerate(["owl", "frog", "owl"], 1)]
    dataset = load(tmp_path, {"export.csv": as_csv([*rows, studio_flat("", "b.wav", "")])})
    assert [(clip.path.name, clip.labels) for clip in dataset.clips] == [("a.wav", ("owl",))]


def test_unsure_events_are_neither_class_nor_background(tmp_path):
    marks = "file,start,end,owl\na.wav,1,2,POS\na.wav,3,8,UNK\n"
    for table in (marks, "file,start,end,label\na.wav,1,2,owl\na.wav,3,8,Unknown\n"):
        assert [clip.labels for clip in load(tmp_path, {"t.csv": table}).clips] == [("owl",)]


def test_a_mistyped_mark_never_drops_its_class(tmp_path):
    table = "file,start,end,owl,frog\na.wav,1,2,{},NEG\na.wav,4,5,NEG,POS\na.wav,7,8,UNK,NEG\n"
    with pytest.raises(EarmarkError, match="'owl' would be a class, but holds 'pso'"):
        load(tmp_path, {"t.csv": table.format("PSO")})
    assert events(load(tmp_path, {"t.csv": table.format("\uff30OS")})) == EVENTS


def test_a_raven_selection_over_two_channels_is_one_event(tmp_path):
    write(tmp_path / "a.wav", np.stack([noise(8), noise(8, 1)], axis=1))
    rows = [f"1\t{channel}\t1\t2\t500\t4000\towl" for channel in (1, 2)]
    dataset = load(tmp_path, {"a.txt": "\n".join([RAVEN, *rows])})
    assert [(clip.labels, clip.channel) for clip in dataset.clips] == [(("owl",), None), ((), None)]


def test_channels_that_count_from_zero_do_so_in_every_file(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.wav", np.stack([noise(2), noise(2, 1)], axis=1))
    tables = {f"{n}.csv": f"start,end,label,channel\n0,2,owl,{c}\n" for c, n in enumerate("ab")}
    assert [clip.channel for clip in load(tmp_path, tables).clips] == [1, 2]


@pytest.mark.parametrize(
    "cells",
    ["1.0\t2.0\t500\t4,000", "1,0\t2,0\t500\t4.000", "1\t2\t500\t4,000", "1,000\t2,000\t500\t4000"],
)
def test_thousands_separators_are_told_from_decimal_marks(tmp_path, cells):
    dataset = load(tmp_path, {"a.txt": f"{RAVEN}\n1\t1\t{cells}\towl\n"})
    assert (events(dataset), dataset.band_hz) == (EVENTS[:1], (350, 5210))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{RAVEN}\n1\t1\t1\t2\t900\t300\towl\n", "line 2: a band cannot"),
        (f"{RAVEN}\n1\t1\t1\t2\t20000\t60000\towl\n", "audio ends at 8000 Hz"),
        ("start,end,low_freq,high_freq,label\n1,2,0.5,4,owl\n", "kHz"),
    ],
)
def test_impossible_bands_are_refused(tmp_path, text, cause):
    with pytest.raises(EarmarkError, match=cause):
        load(tmp_path, {"a.txt": text})


def test_times_past_the_audio_ask_for_their_unit(tmp_path):
    with pytest.raises(EarmarkError, match="--time-unit"):
        load(tmp_path, {"a.txt": "1000\t2000\towl\n4000\t5000\tfrog\n"})
    assert events(load(tmp_path, {}, time_unit="ms")) == EVENTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", lines("{s},{e},{c},0.8,a.wav", "Start (s),End (s),Common name,Confidence,File")),
        (
            "a.wav.csv",
            lines("0.6,{s},{e},{c},0.5", "det_prob,start_time,end_time,class,class_prob"),
        ),
        ("a.wav.json", batdetect2(annotated=False, notes="Automatically generated.")),
        ("t.txt", lines("a.wav\t{s}\t{e}\t{c}\t0.93")),
        ("a.txt", lines("{s}\t{e}\t{c}\t0.93")),
        ("t.csv", lines("a.wav,{s},{d},{c}", "IN FILE,OFFSET,DURATION,AUTO ID")),
        ("t.csv", lines("a.wav,{s},{e},{c},8.5", "file,start,end,label,score")),
    ],
)
def test_detections_are_labels_only_once_reviewed(tmp_path, name, content):
    with pytest.raises(EarmarkError, match="--reviewed"):
        load(tmp_path, {name: content})
    dataset = load(tmp_path, {}, reviewed=True)
    assert (events(dataset), background(dataset)) == (EVENTS, [])


def test_a_person_may_rate_their_own_confidence(tmp_path):
    table = lines("a.wav,{s},{e},{c},3", "path,start,end,label,confidence")
    assert events(load(tmp_path, {"t.csv": table})) == EVENTS


def test_a_column_of_verdicts_rejects_detections(tmp_path):
    table = "file,start,end,label,correct\na.wav,1,2,frog,yes\na.wav,4,5,owl,no\na.wav,6,7,owl,\n"
    table += "a.wav,7,8,owl,yes\n"
    found = [(clip.labels, clip.negatives) for clip in load(tmp_path, {"t.csv": table}).clips]
    assert found == [(("frog",), None), ((), ("owl",)), (("owl",), None)]


@pytest.mark.parametrize(
    "text", ["Time (s),Freq (Hz)\n1,4\n2,5\n", "1\t2\t0.25\n3\t4\t0.5\n", "von,bis,was\n1,2,owl\n"]
)
def test_two_numbers_beside_a_recording_are_not_always_an_event(tmp_path, text):
    with pytest.raises(EarmarkError, match="--start-column"):
        load(tmp_path, {"a.txt": text})


def test_the_values_of_sonic_visualiser_points_are_no_end_times(tmp_path):
    (tmp_path / "a.txt").write_text("1.500000000\t7\towl\n")
    (box,) = read_annotations(tmp_path / "a.txt").boxes
    assert (box.start_s, box.end_s, box.label) == (1.5, 1.5, "owl")


def test_minutes_are_never_read_as_seconds(tmp_path):
    table = "start_min,end_min,label\n0.05,0.1,owl\n"
    assert events(load(tmp_path, {"a.csv": table})) == [(3, 6, "owl")]
    with pytest.raises(EarmarkError, match="minutes"):
        load(tmp_path, {"a.csv": "start_min,start_sec,end_min,end_sec,label\n1,2,1,3,owl\n"})


@pytest.mark.parametrize(
    "content",
    [
        [{**studio_task(TAXONOMY), "data": {"audio": UPLOAD, "farm": "x", "split": "test"}}],
        [studio_flat(REGIONS) | {"farm": "x", "split": "test"}],
        lines("{s}\t{e}\t{c}\tx\ttest", "Begin Time (s)\tEnd Time (s)\tSpecies\tFarm\tSplit"),
    ],
)
def test_a_tool_s_own_fields_give_groups_and_splits(tmp_path, content):
    name = "a.txt" if isinstance(content, str) else "export.json"
    dataset = load(tmp_path, {name: content}, group_by="farm")
    assert events(dataset) == EVENTS
    assert {(clip.group, clip.split) for clip in dataset.clips} == {("x", "test")}


def test_whombat_recordings_may_be_tagged_as_a_whole(tmp_path):
    recordings = [{"uuid": "r", "path": "a.wav", "duration": 8, "tags": [0]}]
    tags = [{"id": 0, "key": "species", "value": "owl"}]
    data = {"collection_type": "dataset", "tags": tags, "recordings": recordings}
    assert events(load(tmp_path, {"p.json": {"data": data}})) == [(0, None, "owl")]


def test_whombat_events_take_the_tags_of_their_sequences(tmp_path):
    data = (project := whombat())["data"]
    data["sound_event_annotations"][0]["tags"] = None
    data["sequences"] = [{"uuid": "s", "sound_events": ["e0"]}]
    data["sequence_annotations"] = [{"uuid": "b", "sequence": "s", "tags": [0]}]
    data["clip_annotations"][0]["sequences"] = ["b"]
    assert events(load(tmp_path, {"p.json": project})) == EVENTS


def test_a_whombat_clip_with_a_class_that_has_no_box_gives_no_background(tmp_path):
    data = (project := whombat())["data"]
    data["clip_annotations"][0] |= {"sound_events": ["a0"], "tags": [1]}
    dataset = load(tmp_path, {"p.json": project})
    assert (events(dataset), background(dataset)) == (EVENTS[:1], [])


def test_the_tags_of_whombat_recordings_give_sources_and_splits(tmp_path):
    data = (project := whombat())["data"]
    data["tags"] += [
        {"id": 3, "key": "site", "value": "x"},
        {"id": 4, "key": "split", "value": "test"},
    ]
    data["recordings"][0]["tags"] = [3, 4]
    clips = load(tmp_path, {"p.json": project}).clips
    assert {(clip.sources, clip.split) for clip in clips} == {((("site", "x"),), "test")}
    assert {clip.group for clip in load(tmp_path, {}, group_by="site").clips} == {"x"}


@pytest.mark.parametrize(("name", "is_background"), [("", False), ("Not Bat", True)])
def test_batdetect2_s_blank_class_and_not_bat_are_no_classes(tmp_path, name, is_background):
    document = batdetect2()
    document["annotation"][1]["class"] = name
    dataset = load(tmp_path, {"a.wav.json": document})
    assert (dataset.labels, (4, 5) in background(dataset)) == (("owl",), is_background)


def test_audioset_s_frames_count_only_without_its_events(tmp_path):
    write(tmp_path / "Yx_y_30000.wav", noise(8))
    header = "segment_id\tstart_time_seconds\tend_time_seconds\tlabel"
    frames = f"{header}\tpresent\nx_y_30000\t0.96\t1.92\t/m/owl\tPRESENT\n"
    frames += "x_y_30000\t2.88\t3.84\t/m/owl\tNOT_PRESENT\n"
    frames += "x_y_30000\t4.80\t5.76\t/m/frog\tPRESENT\n"
    files = {
        "audioset_eval_strong_framed_posneg.tsv": frames,
        "mid_to_display_name.tsv": "/m/owl\towl\n/m/frog\tfrog\n",
    }
    found = [(clip.labels, clip.negatives) for clip in load(tmp_path, files).clips]
    assert found == [(("owl",), None), ((), ("owl",)), (("frog",), None)]
    strong = lines("x_y_30000\t{s}\t{e}\t/m/{c}", header)
    assert events(load(tmp_path, {"audioset_eval_strong.tsv": strong})) == EVENTS


def test_folders_may_name_the_query_sounds_of_few_shot_tables(tmp_path):
    for folder in ("HB", "PB"):
        write(tmp_path / folder / "a.wav", noise(8, seed=ord(folder[0])))
        rows = "Audiofilename,Starttime,Endtime,Q\na.wav,1,2,POS\na.wav,4,5,UNK\n"
        (tmp_path / folder / "a.csv").write_text(rows)
    assert "--label-column folder1" in load_data(tmp_path, DataOptions()).provenance.doubts[0]
    dataset = load_data(tmp_path, DataOptions(label_column="folder1")).dataset
    assert events(dataset) == [(1, 2, "HB"), (1, 2, "PB")]
    assert set(background(dataset)) == {(2.25, 3.75), (5.25, 8)}


def test_accents_are_composed_in_every_format(tmp_path):
    grid = textgrid(("calls", [(1, 2, "he\u0301ron")]))
    assert load(tmp_path, {"a.TextGrid": grid}).labels == ("h\u00e9ron",)
