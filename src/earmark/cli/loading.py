"""Opening the model that a command names."""

import earmark
from earmark.errors import UsageError
from earmark.messages import log


def listed_classes(given: list[str] | None) -> list[str]:
    """Split the value of `--classes` at commas. Repeating the option lets a label hold a comma."""
    listed = given[0].split(",") if given and len(given) == 1 else given or []
    return [name.strip() for name in listed if name.strip()]


def load_model(
    model: str | None,
    threads: int | None,
    allow_narrow_band: bool,
    device: str = "cpu",
    scheduler: str | None = None,
    classes: list[str] | None = None,
) -> "earmark.Classifier":
    """Open the model that `-m` names, or else the starter."""
    if threads and scheduler:
        raise UsageError("A cluster's workers set their own threads. Leave out --threads.")
    classifier = earmark.load(
        model or "starter",
        classes=listed_classes(classes),
        threads=threads,
        device=device,
        allow_narrow_band=allow_narrow_band,
    )
    if model is None and not classes:
        log.info(
            f"Using the starter model, which knows {len(classifier.labels)} everyday sounds. "
            "Keep some with --classes, or give your own model with -m."
        )
    return classifier
