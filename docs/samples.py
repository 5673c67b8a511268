"""Copy scikit-image's bundled sample photos into a directory: python docs/samples.py DIR"""

import shutil
import sys
from importlib.resources import files
from pathlib import Path

NAMES = [
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
]


def get_sample_path(name: str) -> Path:
    return Path(str(files("skimage.data") / name))


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        shutil.copy(get_sample_path(name), directory)
