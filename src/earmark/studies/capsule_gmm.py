"""Huang, "Research on dynamic routing algorithm based on gaussian mixture model"."""

from earmark.datasets.splits import Splitter
from earmark.studies.study import PublishedScores, Row, Section, Study, as_printed, first_fold

_CLASSES = (
    *("air_conditioner", "car_horn", "children_playing", "dog_bark", "drilling"),
    *("engine_idling", "gun_shot", "jackhammer", "siren", "street_music"),
)
_VALIDATION = PublishedScores(
    _CLASSES,
    {
        "cnn-lstm": (86.3, 81.4, 96.2, 75.1, 84.5, 93.3, 94.6, 91.4, 86.2, 83.9, 76.8),
        "capsule-lstm": (89.8, 85.6, 97.0, 79.5, 88.1, 96.7, 97.2, 95.3, 90.8, 87.3, 80.4),
        "capsule-gmm-lstm": (94.7, 90.7, 99.1, 89.6, 95.3, 99.7, 99.8, 96.8, 94.2, 95.5, 86.4),
    },
)
_TEST = PublishedScores(
    _CLASSES,
    {
        "cnn-lstm": (82.7, 76.3, 94.1, 69.9, 81.5, 90.0, 92.7, 88.6, 83.5, 79.4, 70.7),
        "capsule-lstm": (87.4, 81.6, 96.1, 74.3, 85.9, 94.4, 96.7, 94.2, 88.2, 85.0, 77.2),
        "capsule-gmm-lstm": (92.2, 87.4, 97.9, 87.2, 91.7, 98.3, 99.1, 93.2, 89.8, 93.7, 83.9),
    },
)
_ROWS = tuple(Row(name, name) for name in ("capsule-lstm", "cnn-lstm", "capsule-gmm-lstm"))
# The paper's averages are unweighted means over classes.
_HEADLINE = "balanced_accuracy"

STUDY = Study(
    "Capsule routing by a Gaussian mixture",
    (
        Section(
            "folds",
            "Tables 1 and 2, by fold",
            _ROWS,
            Splitter.with_validation,
            _TEST,
            _VALIDATION,
            headline=_HEADLINE,
        ),
        Section(
            "random",
            "Tables 1 and 2, on a random 80/10/10 split, which leaks",
            _ROWS,
            Splitter.eighty_ten_ten,
            _TEST,
            _VALIDATION,
            random_seeds=3,
            headline=_HEADLINE,
        ),
        Section(
            "as-printed",
            "Table 2, with each model as printed",
            as_printed(_ROWS),
            first_fold,
            _TEST,
            headline=_HEADLINE,
        ),
        Section(
            "activation",
            "Ablation: the activation of equation 13",
            tuple(
                Row(form, "capsule-gmm-lstm", {"activation": form})
                for form in ("corrected", "printed")
            ),
            first_fold,
            is_ablation=True,
            headline=_HEADLINE,
        ),
    ),
    shows_spectrograms=True,
)
