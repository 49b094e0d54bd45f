"""Opening picture files within the limits, with every failure told as the user's to fix."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pillow_heif
from PIL import Image, ImageFile, UnidentifiedImageError

from burnfed.shared.errors import InputError

MAX_PIXELS = 500_000_000
MAX_FILE_BYTES = 4_000_000_000
FORMAT_NAMES = "JPEG, PNG, HEIC, TIFF, WebP or BMP"
SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif", ".hif", ".tif", ".tiff", ".webp", ".bmp"]
)

# Whatever a file's name says, no other decoder sees it: some of Pillow's start outside programs.
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "HEIF")

pillow_heif.register_heif_opener()
# Pillow's own limit refuses a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def open_picture(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Yield the picture undecoded. A failure to decode it inside the block becomes an InputError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB a file. Save it smaller."
            )
        # Given a name, Pillow maps uncompressed files into memory, which scrambles a turned TIFF.
        with path.open("rb") as file, Image.open(file, formats=_DECODERS) as picture:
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


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")
