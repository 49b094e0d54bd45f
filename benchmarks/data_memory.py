"""Peak memory and CPU time of reading 1,000 and 10,000 small photos, each count in a fresh process."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (1_000, 10_000)
HEIGHT, WIDTH = 240, 320
CORNERS = 40


def add_photo(folder: Path, number: int) -> str:
    """Write a photo with a LabelMe polygon, in its patient's folder, and return its row of labels.csv."""
    random = np.random.default_rng(number)
    photo = folder / f"p{number // 2}" / f"{number % 2}.jpg"
    photo.parent.mkdir(exist_ok=True)
    Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8)).resize((WIDTH, HEIGHT), 2).save(photo)
    angles = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    points = np.c_[np.cos(angles), np.sin(angles)] * random.uniform(40, 100, (CORNERS, 1)) + (160, 120)
    document = {"imagePath": photo.name, "shapes": [{"label": "second", "points": points.tolist()}]}
    photo.with_suffix(".json").write_text(json.dumps(document))
    return f"{photo.parent.name}/{photo.name},{photo.parent.name},north"


def measure(folder: str) -> None:
    from burnfed.shared.data.folder import read_dataset

    samples = read_dataset(folder)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    cpu_s = usage.ru_utime + usage.ru_stime
    print(f"{len(samples)} photos: {usage.ru_maxrss / 1024:.0f} MiB, {cpu_s:.1f} CPU s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows: list[str] = []
        for count in COUNTS:
            rows += [add_photo(Path(folder), number) for number in range(len(rows), count)]
            Path(folder, "labels.csv").write_text("\n".join(["image,patient,site", *rows]))
            subprocess.run([sys.executable, __file__, folder], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
