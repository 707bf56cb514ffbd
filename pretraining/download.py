"""Download the Debian packages in packages.txt, and keep their audio files and licences.

Everything in Debian's `main` section may be used and changed for any purpose. Each package's
authors and licences are in the `copyright` file that is saved beside its audio.
"""

import argparse
import hashlib
import io
import lzma
import re
import subprocess
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MIRROR = "http://deb.debian.org/debian"
INDEX = "dists/trixie/main/binary-amd64/Packages.xz"
AUDIO = (".ogg", ".oga", ".opus", ".wav", ".flac", ".mp3", ".aif", ".aiff", ".au")
ZIPS = (".zip", ".pk3", ".wz")
RESOURCE_BUNDLES = (".gresource", ".rcc")
_OGG_FIRST_PAGE = b"OggS\x00\x02"


def package_names() -> list[str]:
    """Return the names in packages.txt."""
    return re.sub("#.*", "", Path(__file__).with_name("packages.txt").read_text()).split()


def read_index() -> dict[str, dict[str, str]]:
    """Return the fields of each package in Debian's index, by its name."""
    with urllib.request.urlopen(f"{MIRROR}/{INDEX}") as response:
        paragraphs = lzma.decompress(response.read()).decode().split("\n\n")
    records = (dict(re.findall(r"^(\w+): (.*)", text, re.MULTILINE)) for text in paragraphs)
    return {record["Package"]: record for record in records if record}


def audio_in(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each audio file in a file, which may be an archive."""
    if name.lower().endswith(AUDIO):
        yield name, content
    elif name.endswith(RESOURCE_BUNDLES):
        # These store Ogg streams as they are, and a decoder stops at a stream's last page.
        for number, rest in enumerate(content.split(_OGG_FIRST_PAGE)[1:]):
            yield f"{name}/{number}.ogg", _OGG_FIRST_PAGE + rest
    elif zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for member in archive.namelist():
            if member.lower().endswith(AUDIO):
                yield f"{name}/{member}", archive.read(member)


def fetch(record: dict[str, str], folder: Path) -> None:
    """Put the audio of the package that `record` describes into `folder`, unless it is there."""
    if folder.exists():
        return
    with tempfile.TemporaryDirectory(dir=folder.parent.parent) as scratch:
        deb, partial = Path(scratch, "package.deb"), Path(scratch, "audio")
        partial.mkdir()
        urllib.request.urlretrieve(f"{MIRROR}/{record['Filename']}", deb)
        with deb.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != record["SHA256"]:
                raise OSError(f"{record['Filename']} does not match its checksum.")
        command = ["dpkg-deb", "--fsys-tarfile", deb]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as unpacker,
            tarfile.open(fileobj=unpacker.stdout, mode="r|", bufsize=1 << 20) as files,
        ):
            for file in filter(tarfile.TarInfo.isfile, files):
                if file.name.endswith(f"/{record['Package']}/copyright"):
                    (partial / "copyright").write_bytes(files.extractfile(file).read())
                elif file.name.lower().endswith(AUDIO + ZIPS + RESOURCE_BUNDLES):
                    for name, audio in audio_in(file.name, files.extractfile(file).read()):
                        (partial / re.sub(r"[^\w.]+", "-", name[2:])[-200:]).write_bytes(audio)
        partial.rename(folder)
    print(record["Package"], len(list(folder.iterdir())), "files", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the working folder of pretraining")
    packages = parser.parse_args().folder / "packages"
    packages.mkdir(parents=True, exist_ok=True)
    index = read_index()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: fetch(index[name], packages / name), package_names()))


if __name__ == "__main__":
    main()
