"""Learn sounds from labelled audio, score the result honestly, and run it.

Names are imported on first use, so that `earmark.load` never pays for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from earmark.errors import EarmarkError, UsageError, needs_extra

if TYPE_CHECKING:
    from earmark.datasets.options import DataOptions as DataOptions
    from earmark.estimators.options import TrainOptions as TrainOptions
    from earmark.inference.classifier import Classifier as Classifier
    from earmark.inference.classifier import load as load
    from earmark.inference.detector import DetectOptions as DetectOptions
    from earmark.inference.detector import Event as Event
    from earmark.inference.tasks import Prediction as Prediction
    from earmark.models.registry import create_model as create_model
    from earmark.outputs.run_folder import Run as Run
    from earmark.surveys.history import DetectionHistory as DetectionHistory
    from earmark.surveys.options import SurveyOptions as SurveyOptions
    from earmark.surveys.survey import Survey as Survey
    from earmark.surveys.validation import ClassValidation as ClassValidation
    from earmark.surveys.validation import Validation as Validation
    from earmark.workflows.check import check as check
    from earmark.workflows.crossval import crossval as crossval
    from earmark.workflows.detect import detect as detect
    from earmark.workflows.embed import embed as embed
    from earmark.workflows.evaluate import evaluate as evaluate
    from earmark.workflows.explain import explain as explain
    from earmark.workflows.export import export as export
    from earmark.workflows.fetch import fetch as fetch
    from earmark.workflows.reproduce import reproduce as reproduce
    from earmark.workflows.sample import sample as sample
    from earmark.workflows.search import Match as Match
    from earmark.workflows.search import SearchResult as SearchResult
    from earmark.workflows.search import search as search
    from earmark.workflows.sound_classifier import SoundClassifier as SoundClassifier
    from earmark.workflows.summarize import summarize as summarize
    from earmark.workflows.to_frame import to_frame as to_frame
    from earmark.workflows.train import train as train
    from earmark.workflows.validate import validate as validate

__version__ = "0.1.0"

_HOMES = {
    "ClassValidation": "surveys.validation",
    "Classifier": "inference.classifier",
    "DataOptions": "datasets.options",
    "DetectOptions": "inference.detector",
    "DetectionHistory": "surveys.history",
    "Event": "inference.detector",
    "Match": "workflows.search",
    "Prediction": "inference.tasks",
    "Run": "outputs.run_folder",
    "SoundClassifier": "workflows.sound_classifier",
    "SearchResult": "workflows.search",
    "Survey": "surveys.survey",
    "SurveyOptions": "surveys.options",
    "TrainOptions": "estimators.options",
    "Validation": "surveys.validation",
    "check": "workflows.check",
    "create_model": "models.registry",
    "crossval": "workflows.crossval",
    "detect": "workflows.detect",
    "embed": "workflows.embed",
    "evaluate": "workflows.evaluate",
    "explain": "workflows.explain",
    "export": "workflows.export",
    "fetch": "workflows.fetch",
    "load": "inference.classifier",
    "reproduce": "workflows.reproduce",
    "sample": "workflows.sample",
    "search": "workflows.search",
    "summarize": "workflows.summarize",
    "to_frame": "workflows.to_frame",
    "train": "workflows.train",
    "validate": "workflows.validate",
}
__all__ = ["EarmarkError", "UsageError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'earmark' has no attribute '{name}'")
    with needs_extra():
        return getattr(importlib.import_module(f"earmark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
