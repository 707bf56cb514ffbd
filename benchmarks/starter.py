"""The starter model beside its teacher on UrbanSound8K's classes, with no training.

Usage: python benchmarks/starter.py URBANSOUND8K YAMNET.tflite
For both, a class's score is the highest of its AudioSet classes in any window of the clip.
"""

import sys
import zipfile

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter
from common import clips_of
from sklearn.metrics import average_precision_score
from yamnet import HOP, RATE, WINDOW

import earmark

AUDIOSET = {
    "air_conditioner": ["Air conditioning", "Mechanical fan"],
    "car_horn": ["Vehicle horn, car horn, honking"],
    "children_playing": ["Children playing", "Child speech, kid speaking"],
    "dog_bark": ["Dog", "Bark"],
    "drilling": ["Drill", "Power tool"],
    "engine_idling": ["Idling", "Engine"],
    "gun_shot": ["Gunshot, gunfire"],
    "jackhammer": ["Jackhammer"],
    "siren": ["Siren"],
    "street_music": ["Music"],
}


def yamnet_scores(model, paths):
    net = Interpreter(model)
    net.allocate_tensors()
    labels = zipfile.ZipFile(model).read("yamnet_label_list.txt").decode().splitlines()
    for path in paths:
        audio = soxr.resample(*soundfile.read(path, dtype="float32"), RATE)
        audio, best = np.pad(audio, (0, max(0, WINDOW - len(audio)))), 0
        for first in range(0, len(audio) - WINDOW + 1, HOP):
            net.set_tensor(net.get_input_details()[0]["index"], audio[first : first + WINDOW])
            net.invoke()
            best = np.maximum(best, net.get_tensor(net.get_output_details()[0]["index"])[0])
        yield dict(zip(labels, best, strict=True))


def mean_average_precision(name, clips, scores):
    precisions = {
        label: average_precision_score(
            [label in clip.labels for clip in clips], [max(map(s.get, names)) for s in scores]
        )
        for label, names in AUDIOSET.items()
    }
    each = ", ".join(f"{label} {value:.2f}" for label, value in precisions.items())
    print(f"{name}: mAP {(mean := np.mean([*precisions.values()])):.3f} ({each})", flush=True)
    return mean


def main(data, yamnet):
    clips = clips_of(data)
    paths = [clip.path for clip in clips]
    answers = [answer.scores for answer in earmark.load().predict_files(paths)]
    ours = mean_average_precision("starter", clips, answers)
    theirs = mean_average_precision("YAMNet", clips, list(yamnet_scores(yamnet, paths)))
    print(f"Ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
