"""Scores and audits as plain text, the same in a terminal, a log and a notebook."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from earmark.messages import count, duration, printable, some


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Align `rows`, of which the first is the header, with the first `left` columns flush left."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(line(row, widths, left) for row in cells)


def line(cells: Sequence[str], widths: Sequence[int], left: int) -> str:
    """Pad `cells` to `widths`, with the first `left` flush left and the others flush right."""
    padded = (
        cell + " " * (width - cell_len(cell)) if column < left else cell.rjust(width)
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )
    return "  ".join(padded).rstrip()


def percent(share: float | None) -> str:
    """Format a `share` from 0 to 1 as a percentage without the sign, or `None` as a dash."""
    return "-" if share is None else f"{100 * share:.1f}"


def _with_interval(metrics: Mapping[str, Any], name: str) -> str:
    low, high = metrics[f"{name}_interval"]
    return f"{percent(metrics[name])}% (95% interval {percent(low)} to {percent(high)})"


def metrics_text(metrics: Mapping[str, Any]) -> str:
    """Format the `metrics` of a run: its tables, its headline figures and how it was scored."""
    if metrics["accuracy"] is None and "events" in metrics:
        scores = []
    elif metrics["accuracy"] is None:
        scores = ["No independent score exists: no class has a second source to test it on."]
    elif "models" in metrics:
        scores = [
            class_comparison(metrics["models"]),
            "",
            table(comparison_rows(metrics["models"])),
        ]
    else:
        scores = [_classes(metrics), "", *_headline(metrics)]
    events = ["", *_events(metrics["events"])] if "events" in metrics else []
    failed = [f"{printable(line)}\n" for line in trivial_answer_warnings(metrics)]
    return "\n".join([*failed, *scores, *map(printable, method(metrics)), *events])


def trivial_answer_warnings(metrics: Mapping[str, Any]) -> Iterable[str]:
    """Yield a sentence for each model in `metrics` that does not beat the trivial answer."""
    for name, own in (metrics.get("models") or {"The model": metrics}).items():
        if (trivial := own.get("trivial")) and trivial["not_beaten_in"]:
            key = trivial["not_beaten_in"][0]
            yield (
                f"{name} does not beat the trivial answer. Its {key.replace('_', ' ')} is "
                f"{_with_interval(own, key)}, and always giving the same answer scores "
                f"{percent(trivial[key])}%."
            )


def event_rows(events: Mapping[str, Any]) -> list[list[object]]:
    """Return a header and a row for each class of `metrics["events"]`, counted in events."""
    names = {"precision": "Precision", "recall": "Recall"}
    names |= {"onset_f1": "Onset F1", "event_f1": "Event F1"}
    rows: list[list[object]] = [["Class", "Events", "Found", *names.values(), "False alarms/h"]]
    for label, own in [*events["classes"].items(), ("All", events)]:
        shares, rate = (percent(own.get(name)) for name in names), own["false_alarms_per_hour"]
        rows.append([label, own["events"], own["detections"], *shares, f"{rate:.1f}"])
        if "wanted_precision" in events:
            threshold = own.get("threshold_for_precision")
            rows[-1].append("-" if threshold is None else f"{threshold:g}")
    if "wanted_precision" in events:
        rows[0].append(f"Threshold for {events['wanted_precision']:.0%}")
    return rows


def segment_rows(events: Mapping[str, Any]) -> list[list[object]]:
    """Return the like of `event_rows`, counted in segments of one second."""
    names = {"segment_precision": "Precision", "segment_recall": "Recall", "segment_f1": "F1"}
    return [["Class", *names.values()]] + [
        [label, *(percent(own.get(name)) for name in names)]
        for label, own in [*events["classes"].items(), ("All", events)]
    ]


def expectations(events: Mapping[str, Any]) -> Iterable[str]:
    """Yield sentences on what `detect` will do on like recordings, from `metrics["events"]`."""
    if "false_alarms_per_hour_interval" not in events:  # A run of format version 1.
        return
    for name in ("precision", "recall"):
        if events[name] is not None:
            yield f"Expect a {name} of {_with_interval(events, name)}."
    low, high = events["false_alarms_per_hour_interval"]
    yield (
        f"Expect {events['false_alarms_per_hour']:.0f} false alarms an hour "
        f"(95% interval {low:.0f} to {high:.0f})."
    )
    if aim := events.get("aimed_precision"):
        yield f"The thresholds aim at a precision of {aim:.0%}, on other held-out recordings."
    if lost := events["undetected"]:
        yield f"These classes cannot be detected yet, and need more examples: {some(lost, 20)}."


def _events(events: Mapping[str, Any]) -> Iterable[str]:
    yield f"Events in {duration(events['hours'])} of held-out recordings:"
    yield table(event_rows(events))
    segments = (
        f"{name} {percent(events.get(f'segment_{name.lower()}'))}%"
        for name in ("precision", "recall", "F1")
    )
    yield f"In segments of 1 s: {', '.join(segments)}.\n"
    yield from map(printable, expectations(events))


def _classes(metrics: Mapping[str, Any]) -> str:
    names = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    if metrics["multi_label"]:
        names["average_precision"] = "Average precision"
    rows = [
        [label, scores["clips"], *(percent(scores[name]) for name in names)]
        for label, scores in metrics["classes"].items()
    ]
    return table([["Class", "Clips", *names.values()], *rows])


def _headline(metrics: Mapping[str, Any]) -> Iterable[str]:
    yield f"Accuracy           {_with_interval(metrics, 'accuracy')}"
    yield f"Balanced accuracy  {_with_interval(metrics, 'balanced_accuracy')}"
    yield f"Macro F1           {percent(metrics['macro_f1'])}%"
    if metrics["multi_label"]:
        yield f"Mean av. precision {percent(metrics['mean_average_precision'])}%"
    if len(folds := metrics.get("folds", [])) > 1:
        yield f"By fold            {'  '.join(percent(fold['accuracy']) for fold in folds)}"


def fold_spread(metrics: Mapping[str, Any]) -> float | None:
    """Return the standard deviation of the accuracy of folds in `metrics`, or `None` for one."""
    accuracies = [fold["accuracy"] for fold in metrics["folds"]]
    return statistics.stdev(accuracies) if len(accuracies) > 1 else None


def difference(against: Mapping[str, Any] | None) -> str:
    """Format the paired difference `against` a baseline, and its interval, in percentage points."""
    if against is None:
        return "-"
    low, high = (100 * edge for edge in against["interval"])
    return f"{100 * against['difference']:+.1f} ({low:+.1f} to {high:+.1f})"


def worst_first(classes: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Sort the items of `classes` by rising F1, with untested classes last."""
    return sorted(classes.items(), key=lambda pair: 2 if pair[1]["f1"] is None else pair[1]["f1"])


def comparison_rows(models: Mapping[str, Any]) -> list[list[str]]:
    """Return a header and a row of headline figures for the metrics of each of `models`."""
    header = ["Model", "Accuracy", "SD of folds", "Balanced", "Macro F1", "Paired difference (95%)"]
    rows = [
        [
            name,
            *map(percent, (m["accuracy"], fold_spread(m), m["balanced_accuracy"], m["macro_f1"])),
            difference(m.get("against")),
        ]
        for name, m in models.items()
    ]
    return [header, *rows]


def class_comparison(models: Mapping[str, Any]) -> str:
    """Format a table of each class's recall under each of `models`."""
    labels = next(iter(models.values()))["classes"]
    rows = [[c, *(percent(m["classes"][c]["recall"]) for m in models.values())] for c in labels]
    return table([["Recall", *models], *rows])


def method(metrics: Mapping[str, Any]) -> Iterable[str]:
    """Yield sentences on how `metrics` were obtained, with their caveats."""
    split = metrics.get("split")
    if metrics["accuracy"] is not None:
        where = f": {split['scored_on']}" if split else ""
        yield f"Scored on {count(metrics['test_clips'], 'held-out clip')}{where}."
    if trivial := metrics.get("trivial"):
        yield (
            f"Always giving the same answer would score {percent(trivial['accuracy'])}% "
            f"({percent(trivial['balanced_accuracy'])}% balanced)."
        )
    if split and (purged := split.get("purged_clips")):
        yield f"Kept {count(purged, 'clip')} out of training, for sharing a source with test clips."
    for source in split.get("shared_sources", []) if split else []:
        yield (
            f"Each {source} is on both sides of the split, so the score holds only for these, and "
            f"not for a new {source}."
        )
    if split and split["leaky"]:
        cause = (
            "A random split is leaky" if split["method"] == "random" else "The given split leaks"
        )
        yield (
            f"{cause}: {count(split['leaking_test_clips'], 'test clip')} in "
            f"{count(split['leaking_groups'], 'group')} share a known source with training clips. "
            "--split grouped keeps sources apart."
        )
    if lone := metrics.get("single_source_classes"):
        yield f"A single source, so no independent score: {some(lone, 10)}."
    for reason, number in metrics.get("left_out", {}).items():
        yield f"Left out {count(number, 'clip')}: {reason}."
    if metrics["failures"]:
        yield f"{count(len(metrics['failures']), 'input')} could not be used."
    if saw := metrics.get("model_saw"):
        yield f"The saved model was fitted on {saw['fit_clips']} of {saw['of_clips']} clips."
    yield from metrics.get("advice", [])


def audit_text(
    summary: Mapping[str, Any], findings: Sequence[Any], provenance: Sequence[str]
) -> str:
    """Return the text of `check`: what was read, example clips, classes, counts and findings.

    Args:
        summary: The result of `audit.describe`.
        findings: `Finding` records, of which the first five items each are shown.
        provenance: Sentences on the files and columns that were read.
    """
    classes = dict(summary["classes"])
    if summary["background"]["clips"]:
        classes["(background)"] = summary["background"]
    rows = [[name, c["clips"], f"{c['hours']:.3f}", c["groups"]] for name, c in classes.items()]
    stats = {
        "Clips": f"{summary['clips']}, {summary['hours']:.2f} hours",
        "Lengths": "{min:.2f} to {max:.2f} s, median {median:.2f}".format(**summary["duration_s"]),
        "Sample rates": _tally(summary["sample_rates"]),
        "Channels": _tally(summary["channels"]),
        "Folds": _tally(summary["folds"]),
        "Splits": _tally(summary["splits"]),
        "Sources": summary["groups"],
    }
    lines = [f"{name:14}{value}" for name, value in stats.items() if value] + [""]
    for finding in findings:
        lines.append(f"{'SERIOUS' if finding.serious else 'Note'}: {finding.summary}")
        lines += [f"    {item}" for item in finding.items[:5]]
        if len(finding.items) > 5:
            lines.append(f"    and {len(finding.items) - 5} more (--format json lists all)")
    if not findings:
        lines.append("No problems found.")
    listing = table([["Class", "Clips", "Hours", "Sources"], *rows])
    examples = _example_table(summary["examples"])
    return "\n".join(
        [*map(printable, provenance), "", examples, "", listing, "", *map(printable, lines)]
    )


def _example_table(examples: Sequence[Mapping[str, Any]]) -> str:
    rows = [["Example", "Label", "Group", "Split", "Start (s)", "End (s)"]]
    for clip in examples:
        absent = ", ".join(f"not {label}" for label in clip["known_absent"] or [])
        parts = clip["split"], clip["fold"] and f"fold {clip['fold']}"
        rows.append(
            [
                str(Path(*Path(clip["file"]).parts[-2:])),
                "; ".join(clip["labels"]) or absent or "(background)",
                clip["given_group"] or f"#{clip['group']}",
                ", ".join(filter(None, parts)) or "-",
                *(f"{clip[edge]:.2f}" for edge in ("start_s", "end_s")),
            ]
        )
    return table(rows, left=4)


def _tally(counts: Mapping[str, int]) -> str:
    return some([f"{value} ({count(number, 'clip')})" for value, number in counts.items()], 10)
