"""The public data sets that `earmark fetch` knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublicSet:
    """Where a set is published, and how a download of it is verified."""

    credit: str
    licence: str
    size: str
    archives: dict[str, str | None]
    """The checksum of each address, as the soundata and dcase_util loaders give it."""
    table_digest: str | None = None
    """For ESC-50, whose archive has no checksum: the SHA-256 of its table's parsed rows."""


_ESC_COMMIT = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6"
# GitHub makes an archive on request, so its bytes may change though its content does not.
_ESC: dict[str, str | None] = {
    f"https://github.com/karolpiczak/ESC-50/archive/{_ESC_COMMIT}.zip": None
}
_ESC_TABLE = "8dc284c5541b9a3bae11fd254d3193e9ca40888241f1bd7ca153b0c768a2c05d"
_TUT = "https://zenodo.org/record/1228142/files/TUT-urban-acoustic-scenes-2018-development"
_TUT_PARTS = {
    "doc": "28a4a9c46a6f46709ecc8eece365a3a4",
    "meta": "e196065ee83c07af03a11a310364377d",
    "audio.1": "62f97087c447e29def8716204469bf89",
    "audio.2": "8e569a92025d82bff6b02b956d7c6dc9",
    "audio.3": "00d2020582a4535af5e65322fb2bad56",
    "audio.4": "d691eb4271f83ba6ba9a28797accc497",
    "audio.5": "c4d64b5483b60f85e9fe080b3435a6be",
    "audio.6": "2f0feee78f216697eb19497714d97642",
    "audio.7": "07cfefe80a0731de6819181841239f3a",
    "audio.8": "213f3c012859c2e9dcb74aacc8558458",
    "audio.9": "b724442b09abcb3bd095ebff497cef85",
    "audio.10": "a27a32fa52e283ed8013375b8a16f269",
    "audio.11": "7073a121e825ffef99832507f30d6644",
    "audio.12": "6567aa61db12776568b6267ce122fb18",
    "audio.13": "d00eeb2db0e093d8975521323a96c519",
}

PUBLIC_SETS = {
    "esc10": PublicSet(
        "ESC-10, by K. J. Piczak", "CC BY 3.0", "all of ESC-50's archive", _ESC, _ESC_TABLE
    ),
    "esc50": PublicSet("ESC-50, by K. J. Piczak", "CC BY-NC 3.0", "about 0.6 GB", _ESC, _ESC_TABLE),
    "urbansound8k": PublicSet(
        "UrbanSound8K, by J. Salamon, C. Jacoby and J. P. Bello",
        "CC BY-NC 3.0",
        "about 6 GB",
        {
            "https://zenodo.org/record/1203745/files/UrbanSound8K.tar.gz": (
                "md5:9aa69802bbf37fb986f71ec1483a196e"
            )
        },
    ),
    "tut2018": PublicSet(
        "TUT Urban Acoustic Scenes 2018, by the Audio Research Group, "
        "Tampere University of Technology",
        "experimental, non-commercial use only",
        "about 21 GB",
        {f"{_TUT}.{part}.zip": f"md5:{digest}" for part, digest in _TUT_PARTS.items()},
    ),
}
