"""Copy scikit-image's bundled sample photos into a folder: python docs/samples.py DIR"""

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


def sample(name: str) -> Path:
    return Path(str(files("skimage.data") / name))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        shutil.copy(sample(name), folder)
