"""A study's tables, with the paper's figures in brackets."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from earmark.messages import count, printable
from earmark.report.text import difference, fold_spread, percent, table

INTRODUCTION = (
    "Figures are in percent. Those in brackets are the paper's, from its own data and split, so "
    "compare the differences between models rather than their levels. Every fit keeps its last "
    "epoch. A paired difference is in accuracy, from the first column and on the same clips. Its "
    "95% interval covers the choice of test recordings, and not the seed."
)


def markdown(metrics: Mapping[str, Any], pictures: Sequence[str] = ()) -> str:
    """Format a study's `metrics` as Markdown, with links to the files `pictures`."""
    parts = [f"# {metrics['study']}", INTRODUCTION, *map(printable, changed_settings(metrics))]
    for entry in metrics["tables"]:
        parts += [
            f"## {entry['title']} ({entry['clips']} clips)",
            printable(protocol(entry)),
            # Indented, so that class names are shown as they are and not read as markup.
            textwrap.indent(table(list(rows(entry))), "    "),
            *conclusions(entry),
        ]
    return "\n\n".join([*parts, *(f"![]({name})" for name in pictures)]) + "\n"


def protocol(entry: Mapping[str, Any]) -> str:
    """Say how the models of `entry`, one table of a study's metrics, were trained and scored."""
    split, epochs = entry["split"], count(entry["epochs"], "epoch")
    leak = " Some recordings are on both sides of the split, which flatters every score."
    return (
        f"Each model had {epochs}, and was scored on {split['scored_on']}.{leak * split['leaky']}"
    )


def conclusions(entry: Mapping[str, Any]) -> Iterator[str]:
    """Yield what each paired difference in the table `entry` shows, beside the paper's."""
    printed = {name: row["overall"] for name, row in entry["printed"].items()}
    for name, model in entry["models"].items():
        if against := model.get("against"):
            baseline, (low, high) = against["model"], (100 * one for one in against["interval"])
            verdict = "better than" if low > 0 else "worse than" if high < 0 else ""
            text = f"{name} is {verdict or 'not shown to differ from'} {baseline}: "
            text += f"{difference(against)} points."
            if {name, baseline} <= printed.keys():
                claimed = printed[name] - printed[baseline]
                place = "inside" if low <= claimed <= high else "outside"
                text += f" The paper's {claimed:+.1f} lies {place} that interval."
            yield text


def changed_settings(metrics: Mapping[str, Any]) -> list[str]:
    """Return a sentence on what `--set` changed, if anything."""
    changes = ", ".join(f"{key}={value}" for key, value in metrics["changed_settings"].items())
    return [f"Changed in every row that does not name its own value: {changes}."] * bool(changes)


def rows(entry: Mapping[str, Any]) -> Iterator[list[str]]:
    """Yield the header and the rows of `entry`, which is one table of a study's metrics."""
    models = {name: m for name, m in entry["models"].items() if m["accuracy"] is not None}
    printed = {name: entry["printed"].get(name, {"classes": {}}) for name in models}
    yield ["", *models]
    for label in next(iter(models.values()), {"classes": []})["classes"]:
        cells = (
            _with_published(m["classes"][label]["recall"], printed[name]["classes"].get(label))
            for name, m in models.items()
        )
        yield [label, *cells]
    for key in ("accuracy", "balanced_accuracy"):
        cells = (
            _with_published(
                m[key], printed[name].get("overall") if key == entry["headline"] else None
            )
            for name, m in models.items()
        )
        yield [key.replace("_", " ").capitalize(), *cells]
    yield ["Trivial answer", *(percent(m["trivial"][entry["headline"]]) for m in models.values())]
    yield ["SD of folds", *(percent(fold_spread(m)) for m in models.values())]
    yield ["Paired difference", *(difference(m.get("against")) for m in models.values())]


def _with_published(measured: float | None, printed: float | None) -> str:
    return percent(measured) + ("" if printed is None else f" [{printed:g}]")
