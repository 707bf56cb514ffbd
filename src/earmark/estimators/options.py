"""The options of `train` and `crossval`, for Python and the command line alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from earmark.datasets.options import DataOptions
from earmark.errors import UsageError
from earmark.files import PathLike
from earmark.models.catalogue import Effort

if TYPE_CHECKING:
    from earmark.models.registry import Model

MAX_SEED = 2**32 - 1


# The command line takes each option's type, default and help from here.
@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The keyword arguments that `earmark.train` and `earmark.crossval` share.

    Attributes:
        model: A name from `earmark models`, or FILE.py:FUNCTION for a network of your own.
        backbone: A pretrained encoder: a name from `earmark models`, OWNER/NAME on Hugging Face,
            a folder, a run of your own, or an ONNX file.
        fine_tune: Also train the backbone's last layers.
        effort: Trade training time for accuracy.
        epochs: The number of passes over the data. Default: from the model and the data.
        settings: Changes to the model's settings, which `earmark models NAME` lists.
        seed: One seed gives one result on one machine.
        test_fold: Score on this fold only, and never fit on it.
        split: How clips are held out. auto takes the data's own folds, or else is grouped, which
            keeps each source on one side. random leaks, and is only for comparisons.
        folds: How many folds to make. Default: 5.
        device: cpu, cuda or mps. For networks, the default is the fastest present.
        allow_narrow_band: Go on when a sample rate is too low for the sounds.
        report_audio: Put playable clips in report.html.
        overwrite: Replace what is at the outputs, but never an input.
        options: How to read the data.
    """

    model: "Model | Sequence[Model] | None" = None
    backbone: PathLike | Sequence[PathLike] | None = None
    fine_tune: bool = False
    effort: Effort = "normal"
    epochs: int | None = None
    settings: Mapping[str, object] | None = None
    seed: int = 0
    test_fold: int | str | None = None
    split: Literal["auto", "grouped", "random"] = "auto"
    folds: int | None = None
    device: str | None = None
    allow_narrow_band: bool = False
    report_audio: bool = False
    overwrite: bool = False
    options: DataOptions | None = None

    def __post_init__(self) -> None:
        if self.effort not in (efforts := get_args(Effort)):
            raise UsageError(f"The effort is one of {', '.join(efforts)}, not '{self.effort}'.")
        if self.fine_tune and not self.backbone:
            raise UsageError("--fine-tune needs a --backbone.")
        if not 0 <= self.seed <= MAX_SEED:
            raise UsageError(f"The seed must be from 0 to {MAX_SEED}.")
        if self.epochs is not None and "epochs" in (self.settings or {}):
            raise UsageError("Give the number of epochs once: with --epochs or with --set.")

    @property
    def changes(self) -> dict[str, object]:
        """The changed settings, with the number of epochs among them."""
        return {**(self.settings or {}), **({} if self.epochs is None else {"epochs": self.epochs})}
