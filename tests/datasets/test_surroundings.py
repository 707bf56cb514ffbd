import numpy as np
import pytest
from sounds import TINY, recording, write

import earmark
from earmark.datasets.corpus import read_corpus
from earmark.datasets.splits import Splitter

HEADER = "path,start,end,label,decision,detected,clear_from,clear_until\n"
ROWS = [
    "{},2,3,low,accept,low,0,8",
    "{},8,8.5,-high,reject,high,3,12",
    "{},20,21,low,accept,low,,",
]
OPTIONS = earmark.DataOptions(window_s=1.0)


def review(folder, rows=ROWS, names=("a.wav",)):
    for seed, name in enumerate(names):
        write(folder / name, recording(24, [(2, 3, "low"), (20, 21, "low")], seed=seed))
    lines = (row.format(name) for name in names for row in rows)
    (folder / "reviews.csv").write_text(HEADER + "\n".join(lines))
    return folder / "reviews.csv"


def assumed(data, for_training=True):
    corpus = read_corpus(data, OPTIONS, for_training=for_training)
    return [(c.start_s, c.end_s, c.labels, c.negatives) for c in corpus.clips if c.is_assumed]


def test_only_clear_audio_is_taken_and_only_against_the_classes_that_were_found(clips, tmp_path):
    stretches = [(0, 1.75), (3.25, 7.5), (7.5, 11.75)]
    expected = [(*times, (), ("high", "low")) for times in stretches]
    assert assumed([clips, review(tmp_path)]) == expected


def test_they_are_for_training_a_multi_label_model_alone(clips, tmp_path):
    assert not assumed([clips, review(tmp_path)], for_training=False)
    assert not assumed([clips, review(tmp_path, ROWS[:1])])


@pytest.mark.parametrize("method", ["auto", "random"])
def test_they_are_never_held_out_nor_leak_into_a_score(clips, tmp_path, method):
    table = review(tmp_path, names=("a.wav", "b.wav", "c.wav"))
    corpus = read_corpus([clips, table], OPTIONS, for_training=True)
    own = np.flatnonzero([clip.is_assumed for clip in corpus.clips])
    splitter = Splitter(corpus.dataset, corpus.groups, method, 3, 0)
    groups = corpus.groups.index
    plans = splitter.for_crossval(), splitter.with_validation(), splitter.for_training("1", False)
    for partition in (partition for plan in plans for partition in plan.partitions):
        held = np.concatenate([partition.calibration, partition.test])
        assert not np.isin(own, held).any()
        assert method == "random" or not np.isin(groups[held], groups[partition.fit]).any()
    assert np.isin(own, splitter.for_training(None, False).partitions[-1].fit).all()


def test_a_run_scores_the_labelled_clips_alone(clips, tmp_path):
    data = [clips, review(tmp_path, names=("a.wav", "b.wav"))]
    run = earmark.train(data, tmp_path / "run", epochs=1, folds=2, settings=TINY, options=OPTIONS)
    labelled = earmark.check(data, options=OPTIONS).summary["clips"]
    assert run.metrics["test_clips"] == labelled
    assert run.metrics["model_saw"]["fit_clips"] == labelled + 6
