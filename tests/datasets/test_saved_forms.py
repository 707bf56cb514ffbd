"""However a table is saved, and wherever its columns are, it gives the same clips."""

import csv
import io
import random

import pytest
from sounds import noise, write

from earmark import DataOptions, EarmarkError
from earmark.datasets.load import load_data

NAMES = ["alder", "birch", "cedar", "hazel"]
RAVEN = ["Begin File", "Begin Time (s)", "End Time (s)", "Annotation", "File Offset (s)"]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(NAMES):
        write(tmp_path / "audio" / f"{name}.wav", noise(4, seed))
    return tmp_path


def save(path, rows, chance):
    """Write `rows` with a separator, a column order, a title and an encoding drawn at random."""
    delimiter, order = chance.choice(",;\t"), chance.sample(range(len(rows[0])), len(rows[0]))
    mark = chance.choice(".," if delimiter == ";" else ".")
    case = chance.choice([str, str.upper, str.lower])
    rows = [[case(name) for name in rows[0]], *rows[1:]]
    cells = [
        [str(row[n]).replace(".", mark) if isinstance(row[n], float) else row[n] for n in order]
        for row in rows
    ]
    cells.insert(chance.randint(1, len(cells)), [])
    text = io.StringIO()
    title = [["Survey of the marsh"], []] * chance.randint(0, 1)
    csv.writer(text, delimiter=delimiter).writerows([*title, *cells])
    path.write_bytes(text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("header", [["file", "onset", "offset", "species"], RAVEN])
def test_events_are_read_as_they_were_written(folder, header, seed):
    chance = random.Random(seed)
    starts = {name: chance.randrange(200) / 100 for name in NAMES}
    events = [(f"{n}.wav", s, s + 1.25, chance.choice(["owl", "007"])) for n, s in starts.items()]
    save(folder / "t.csv", [header, *([*event, event[1]] for event in events)], chance)
    annotated = load_data(folder, DataOptions()).dataset.annotated
    found = [(p.name, b.start_s, b.end_s, *b.labels) for p in annotated for b in annotated[p]]
    assert found == events


@pytest.mark.parametrize("seed", range(20))
def test_marks_are_read_as_they_were_written(folder, seed):
    chance = random.Random(seed)
    no, yes = chance.choice([("0", "1"), (0.0, 1.0), ("0E+00", "1E+00"), ("NEG", "POS"), (-1, 1)])
    truth = dict(zip(NAMES, chance.sample([(), ("a",), ("b",), ("a", "b")], 4), strict=True))
    rows = [[name, *(yes if c in own else no for c in "ab")] for name, own in truth.items()]
    save(folder / "t.csv", [["clip", "a", "b"], *rows], chance)
    clips = load_data(folder, DataOptions()).dataset.clips
    assert {clip.path.stem: tuple(map(str.lower, clip.labels)) for clip in clips} == truth


@pytest.mark.parametrize("seed", range(5))
def test_the_columns_of_published_lists_are_found_by_name(folder, seed):
    header = ["YTID", "start_seconds", "end_seconds", "positive_labels"]
    save(folder / "t.csv", [header, ["alder", 30.0, 40.0, "/m/1,/m/2"]], random.Random(seed))
    assert [clip.labels for clip in load_data(folder, DataOptions()).dataset.clips] == [
        ("/m/1", "/m/2")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clip,start,end,kind\nalder,1,soon,owl\n", "line 2: 'soon' is not a number"),
        ("clip,owl,frog\nalder,1,0\nbirch,0,1\ncedar,maybe,0\nhazel,0,0\n", "'owl'.*holds 'maybe'"),
    ],
)
def test_a_fault_in_a_short_table_is_named(folder, text, cause):
    (folder / "t.csv").write_text(text)
    with pytest.raises(EarmarkError, match=cause):
        load_data(folder, DataOptions())
