"""Opening picture files within the limits, with every failure told as the user's to fix."""

import base64
import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from burnfed.shared.data import dicom
from burnfed.shared.data.problems import unreadable
from burnfed.shared.data.text import name_key, read_json
from burnfed.shared.errors import InputError

MAX_PIXELS = 500_000_000
MAX_FILE_BYTES = 4_000_000_000
FORMAT_NAMES = "JPEG, PNG, HEIC, TIFF, WebP, BMP or DICOM"
SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif", ".hif", ".tif", ".tiff", ".webp", ".bmp"]
)
_LABEL_SUFFIXES = frozenset([".json", ".txt", ".csv"])
_SUFFIX_OF = {"PNG": ".png", "BMP": ".bmp", "TIFF": ".tif", "WEBP": ".webp", "HEIF": ".heic"}

# Whatever a file's name says, no other decoder sees it: some of Pillow's start outside programs.
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "HEIF")

pillow_heif.register_heif_opener()
# Pillow's own limit refuses a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Yield the picture undecoded. A failure to decode it inside the block becomes an InputError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB a file. Save it smaller."
            )
        if _is_dicom(path):
            yield dicom.open_dicom(path, MAX_PIXELS)
            return
        # Given a name, Pillow maps uncompressed files into memory, which scrambles a turned TIFF.
        with open_bytes(path) as file, Image.open(file, formats=_DECODERS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield picture
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Save it smaller."
        ) from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is damaged, or is not a {FORMAT_NAMES} picture. Save it again as one, or remove it."
        ) from error
    except Exception as error:  # Decoders raise many types for a damaged file.
        if isinstance(error, OSError) and error.filename:
            raise unreadable(path, error) from error
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again, or remove it.") from error


def turn_upright(picture: Image.Image) -> None:
    picture.getexif()
    # Pillow would write the tags out again, which fails for any that a camera gave an unusual type.
    picture.info.pop("exif", None)
    ImageOps.exif_transpose(picture, in_place=True)


def file_digest(path: Path) -> str:
    try:
        with open_bytes(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def open_bytes(path: Path) -> io.BufferedReader | io.BytesIO:
    """A picture's own bytes. A LabelMe file stands for the photo that it embeds."""
    if name_key(path.suffix) != ".json":
        return path.open("rb")
    document = read_json(path)
    try:
        return io.BytesIO(base64.b64decode(document["imageData"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} embeds no readable photo. Put the photo beside it.") from error


def is_picture(path: Path) -> bool:
    try:
        return name_key(path.suffix) in SUFFIXES or _is_dicom(path)
    except OSError as error:
        raise unreadable(path, error) from error


def stem_of(path: PurePath) -> str:
    """What a photo and its label files have in common. A dot in a name need not start an extension."""
    is_extension = name_key(path.suffix) in SUFFIXES | dicom.SUFFIXES | _LABEL_SUFFIXES
    return name_key(path.stem if is_extension else path.name)


def photo_name(path: Path) -> Path:
    """A name for a copy of the photo, with an extension even if it is embedded or a bare DICOM file."""
    if name_key(path.suffix) == ".json":
        with open_picture(path) as picture:
            return Path(f"{path.stem}{_SUFFIX_OF.get(picture.format or '', '.jpg')}")
    return Path(path.name if name_key(path.suffix) in SUFFIXES | dicom.SUFFIXES else f"{path.name}.dcm")


def _is_dicom(path: Path) -> bool:
    suffix = name_key(path.suffix)
    if suffix in SUFFIXES or suffix in _LABEL_SUFFIXES:
        return False
    return suffix in dicom.SUFFIXES or (path.is_file() and dicom.has_dicom_mark(path))
