"""Nandi et al., "Acoustic Scene Classification using Kervolution-Based SubSpectralNet"."""

from earmark.datasets.splits import Splitter
from earmark.studies.study import PublishedScores, Row, Section, Study, as_printed, first_fold

_CLASSES = (
    *("airport", "bus", "metro", "metro_station", "park"),
    *("public_square", "shopping_mall", "street_pedestrian", "street_traffic", "tram"),
)
_TABLE_1 = """
dcase2018               58.3  58.5  66.5  51.3  52.1  74.4  50.9  59.5  46.6  80.1  42.9
dcase2018-polynomial    61.20 44.15 65.70 51.34 58.69 79.75 47.22 78.85 53.44 84.55 47.51
dcase2018-gaussian      65.85 60.75 64.88 49.81 72.20 82.64 50.46 66.67 61.94 82.11 66.28
subspectral             72.18 63.77 77.69 69.35 69.88 88.02 57.41 78.85 71.66 91.46 56.32
subspectral-polynomial  73.52 65.75 68.22 71.67 76.04 88.88 63.8  76.68 66.94 94.43 62.58
subspectral-gaussian    75.76 68.02 70.48 73.94 78.91 91.15 65.74 78.95 68.41 96.7  64.85
"""
_PRINTED = {
    name: tuple(map(float, figures))
    for name, *figures in map(str.split, _TABLE_1.strip().splitlines())
}
_POLYNOMIAL, _GAUSSIAN = "subspectral-polynomial", "subspectral-gaussian"


def _table(family: str, title: str) -> Section:
    rows = tuple(Row(name, name) for name in _PRINTED if name.startswith(family))
    return Section(
        family, title, rows, Splitter.with_validation, PublishedScores(_CLASSES, _PRINTED)
    )


def _as_printed(table: Section) -> Section:
    title, rows = f"{table.title}, as printed", as_printed(table.rows)
    return Section(f"{table.key}-as-printed", title, rows, first_fold, table.printed)


def _ablation(
    key: str, title: str, model: str, setting: str, printed: dict[object, float | None]
) -> Section:
    rows = tuple(Row(f"{setting}={value}", model, {setting: value}) for value in printed)
    figures = {f"{setting}={value}": (figure,) for value, figure in printed.items() if figure}
    return Section(
        key, f"Ablation: {title}", rows, first_fold, PublishedScores((), figures), is_ablation=True
    )


_TABLES = (
    _table("dcase2018", "Table 1: the DCASE 2018 baseline"),
    _table("subspectral", "Table 1: SubSpectralNet"),
)
STUDY = Study(
    "Kervolution SubSpectralNet",
    (
        *_TABLES,
        *map(_as_printed, _TABLES),
        _ablation(
            "degree", "the polynomial's degree", _POLYNOMIAL, "degree", {2: 73.52, 3: None, 4: None}
        ),
        _ablation(
            "gamma",
            "gamma, which here multiplies the patch's mean square and so is not the paper's",
            _GAUSSIAN,
            "gamma",
            {0.5: 75.76, 0.1: 70.39, 1.0: 67.29},
        ),
        _ablation(
            "polynomial-bands",
            "band size, polynomial kernel",
            _POLYNOMIAL,
            "band_size",
            {20: 73.52, 10: None, 30: None},
        ),
        _ablation(
            "gaussian-bands",
            "band size, Gaussian kernel",
            _GAUSSIAN,
            "band_size",
            {20: 75.76, 10: None, 30: None},
        ),
        _ablation(
            "kernel",
            "the Gaussian kernel as printed",
            _GAUSSIAN,
            "kernel",
            {"gaussian": None, "gaussian-printed": 75.76},
        ),
        _ablation("mel-bands", "200 mel bands", _GAUSSIAN, "bands", {40: 75.76, 200: None}),
    ),
)
