"""`to_frame`: results as a pandas DataFrame."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from earmark.errors import EarmarkError, UsageError, needs_extra
from earmark.inference.detector import Event
from earmark.inference.tasks import Embeddings, Prediction
from earmark.outputs import summary
from earmark.outputs.run_folder import Run
from earmark.surveys.survey import Survey
from earmark.surveys.validation import Validation

if TYPE_CHECKING:
    import pandas

_Row = Prediction | Event | EarmarkError | Mapping[str, Any]
Results = _Row | Iterable[_Row] | Embeddings | Run | summary.Summary | Survey | Validation


def to_frame(results: Results) -> "pandas.DataFrame":
    """Turn results into a pandas DataFrame.

    | Results | A row for each | Columns |
    |---|---|---|
    | Predictions | File | `path`, `label`, `confidence`, `duration`, `labels`, `score_CLASS` |
    | Events, or an empty list | Event | `start`, `end`, `label`, `confidence` |
    | Embeddings | Window | `start`, `end`, `embedding_0` and so on |
    | A `Run` | Class | `label`, and its scores as fractions |
    | The totals of `detect` | Folder, day and class | Those of `--summary` |
    | A `Survey`, or its `counts` | Site and class | Those of `summarize` |
    | A `Validation` | Class | Those of `validate` |

    A file that failed keeps its row among the predictions, with its message in a column `error`.

    Args:
        results: What a function or method of earmark returned.

    Returns:
        The table. Times are in seconds.

    Raises:
        UsageError: `results` has no form as a table, or pandas is missing.

    Examples:
        >>> import earmark
        >>> model = earmark.load("runs/birds")
        >>> earmark.to_frame(model.detect("night.wav"))["label"].tolist()
        ['low']
    """
    with needs_extra("pandas"):
        import pandas

    match results:
        case Embeddings():
            times = pandas.DataFrame({"start": results.starts, "end": results.ends})
            return times.join(pandas.DataFrame(results.vectors).add_prefix("embedding_"))
        case summary.Summary():
            return pandas.DataFrame(results.rows(), columns=summary.COLUMNS)
        case Run(metrics={"classes": classes}):
            rows = [{"label": label, **scores} for label, scores in classes.items()]
        case Survey():
            rows = results.counts()
        case Validation():
            rows = results.rows()
        case Iterable() if not isinstance(results, str | Mapping):
            rows = [_row(one) for one in results]
        case _:
            rows = [_row(results)]
    return pandas.DataFrame(rows, columns=None if rows else [one.name for one in fields(Event)])


def _row(result: object) -> dict[str, Any]:
    match result:
        case Prediction():
            own = {name: value for name, value in vars(result).items() if name != "scores"}
            return own | {f"score_{label}": score for label, score in result.scores.items()}
        case Event():
            return asdict(result)
        case EarmarkError():
            return {"error": str(result)}
        case Mapping():
            return dict(result)
    raise UsageError(
        f"This {type(result).__name__} has no form as a table. "
        "Pass predictions, events, embeddings, or the scores of one model."
    )
