"""Downloading a published file once, and checking it."""

import sys
from pathlib import Path

import pooch

from earmark.errors import EarmarkError
from earmark.messages import log


def download(address: str, digest: str | None, folder: Path) -> Path:
    """Return the file at `address`, which is fetched unless `folder` holds it already.

    Args:
        address: Its URL.
        digest: Its checksum, as in `sha256:...`, if one is published.
        folder: Where it is kept.

    Raises:
        EarmarkError: It cannot be fetched, or has another checksum.
    """
    name = address.rpartition("/")[2]
    if not (folder / name).exists():
        log.info(f"Downloading {address}")
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(address, digest, name, folder, progressbar=sys.stderr.isatty()))
    except ValueError as error:
        raise EarmarkError(
            f"{name} does not have its published checksum, and was discarded. "
            "Try again; if it stays so, the publisher has changed the file."
        ) from error
    except OSError as error:
        raise EarmarkError(f"{address} could not be downloaded ({error}). Try again.") from error
