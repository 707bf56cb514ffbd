"""The errors that earmark raises on purpose. Each message gives a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class EarmarkError(Exception):
    """An input (audio, a table, a model file) cannot be used."""


class UsageError(EarmarkError):
    """The request itself is wrong: an unknown name, a bad value, a missing extra."""


class WriteError(EarmarkError):
    """An output cannot be written. Unlike a bad input, that stops a batch."""


def file_failure(path: object, error: Exception) -> EarmarkError:
    """Turn whatever went wrong with one file of a batch into an error that names the file.

    Raises:
        WriteError: If that is what went wrong, since the next file would fail as well.
    """
    if isinstance(error, WriteError):
        raise error
    if isinstance(error, EarmarkError):
        return error
    return EarmarkError(f"{path}: failed with {type(error).__name__} ({first_line(error)}).")


def first_line(error: BaseException) -> str:
    """Return the first line of `error`, to give as the cause in a one-line message."""
    return str(error).strip().partition("\n")[0]


@contextmanager
def needs_extra(extra: str = "train") -> Iterator[None]:
    """Turn a missing module in the block into a `UsageError` that says to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs the {extra} extra ({error.name} is missing). "
            f'Run: pip install "earmark[{extra}]"'
        ) from error
