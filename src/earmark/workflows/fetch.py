"""Downloading a public data set from its publisher."""

import csv
import hashlib
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from earmark.datasets.catalogue import PUBLIC_SETS
from earmark.download import download
from earmark.errors import EarmarkError, UsageError
from earmark.files import PathLike
from earmark.messages import log
from earmark.outputs.owner import OutputOwner

MAX_UNPACKED_BYTES = 64 << 30


def fetch(name: str, folder: PathLike) -> Path:
    """Download and unpack a set into `folder`, which appears only when it is whole.

    Archives that were already downloaded are kept until then, so a second try goes on from them.

    Args:
        name: `esc10`, `esc50`, `urbansound8k` or `tut2018`.
        folder: A new or empty folder.

    Returns:
        `folder`.

    Raises:
        UsageError: The name is unknown, or the folder is not empty.
        EarmarkError: The download failed, or is not what was published.
    """
    key = name.casefold().replace("-", "")
    if key not in PUBLIC_SETS:
        raise UsageError(f"There is no set '{name}'. Choose from {', '.join(PUBLIC_SETS)}.")
    public, target = PUBLIC_SETS[key], Path(folder).resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UsageError(f"{folder} is not empty. Give a new folder.")
    log.info(f"{public.credit}. Licence: {public.licence}. Download: {public.size}.")
    work = target.with_name(f".{target.name}.download")
    with OutputOwner() as owner:
        owner.claim_folder(work, name)
        _fill(target, key, work)
    return Path(folder)


def _fill(target: Path, key: str, work: Path) -> None:
    public = PUBLIC_SETS[key]
    archives = [download(address, digest, work) for address, digest in public.archives.items()]
    unpacked = work / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    try:
        for archive in archives:
            _unpack(archive, unpacked)
        if public.table_digest:
            _check_esc50(unpacked, public.table_digest)
    except EarmarkError:
        if public.table_digest:
            shutil.rmtree(
                work, ignore_errors=True
            )  # With no checksum, a second try would take the same archive.
        raise
    top = next(entry for entry in sorted(unpacked.iterdir()) if entry.is_dir())
    if key == "esc10":
        top = _esc10_class_folders(top, unpacked / ".esc10")
    target.mkdir(exist_ok=True)
    for entry in top.iterdir():
        entry.rename(target / entry.name)
    shutil.rmtree(work, ignore_errors=True)


def _unpack(archive: Path, folder: Path) -> None:
    """Neither way writes outside `folder`, and neither makes a device or a link that leaves it."""
    log.info(f"Unpacking {archive.name}")
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                _check_size(archive, sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
            return
        with tarfile.open(archive, "r|*") as tar:
            size = 0
            for member in tar:
                _check_size(archive, size := size + member.size)
                tar.extract(member, folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise EarmarkError(f"{archive.name} is damaged or unsafe to unpack ({error}).") from error


def _check_size(archive: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise EarmarkError(f"{archive.name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.")


def _check_esc50(unpacked: Path, digest: str) -> None:
    """The table is the published one, and each clip in it is there. The ZIP's CRCs cover those."""
    remedy = "The download was discarded. Try again."
    table = next(unpacked.glob("*/meta/esc50.csv"), None)
    lines = table.read_text("utf-8-sig", "replace").splitlines() if table else []
    rows = list(filter(None, csv.reader(lines)))
    found = hashlib.sha256("\n".join(map(",".join, rows)).encode()).hexdigest()
    if table is None or found != digest:
        raise EarmarkError(f"ESC-50's table is missing, or is not the published one. {remedy}")
    listed = {row[0] for row in rows[1:]}
    there = {path.name for path in table.parents[1].glob("audio/*") if path.stat().st_size}
    if missing := listed - there:
        raise EarmarkError(f"ESC-50 lacks {len(missing)} of its {len(listed)} clips. {remedy}")


def _esc10_class_folders(esc50: Path, folder: Path) -> Path:
    with (esc50 / "meta" / "esc50.csv").open(newline="", encoding="utf-8") as table:
        for row in csv.DictReader(table):
            if row["esc10"] == "True":
                category, name = (Path(row[column]).name for column in ("category", "filename"))
                (folder / category).mkdir(parents=True, exist_ok=True)
                (esc50 / "audio" / name).rename(folder / category / name)
    # It credits the recordist of each clip, as CC BY requires.
    (esc50 / "LICENSE").rename(folder / "LICENSE")
    return folder
