"""Golden plans and pixel digests for a grid of photos, targets and options.

python -m tests.regression.goldens record    # after an intended change of behavior
python -m tests.regression.goldens compare   # exact, digests included

Digests depend on the CPU and on library versions, so compare them on the machine that recorded
them. The test suite checks the plans alone, with a tolerance.
"""

import hashlib
import json
import sys
from importlib.resources import files
from itertools import product
from pathlib import Path

import anyratio

GOLDENS_PATH = Path(__file__).with_name("goldens.jsonl")
PHOTOS = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "logo.png",
    "motorcycle_left.png",
    "page.png",
    "rocket.jpg",
)
TARGETS = ("1:1", "9:16", "3:1", "300x375", "400x210")
VARIANTS = {
    "auto": {},
    "crop": {"method": "crop"},
    "zoom": {"zoom": True},
    "carve": {"method": "carve"},
    "retarget": {"method": "retarget", "fill": "patch"},
    "paper": {"method": "retarget", "preset": "paper", "fill": "patch"},
    "extend-patch": {"method": "extend", "fill": "patch"},
    "extend-blur": {"method": "extend", "fill": "blur"},
}


def compute_records(photo, *, with_digests):
    """Yield one record for each target and variant of a scikit-image sample photo."""
    scene = anyratio.analyse(str(files("skimage.data") / photo))
    for target, (variant, options) in product(TARGETS, VARIANTS.items()):
        record = {"photo": photo, "target": target, "variant": variant}
        if with_digests:
            result = anyratio.fit(scene, target, **options)
            plan = result.plan
            record["review"] = result.review
            record["digest"] = hashlib.sha256(result.image.tobytes()).hexdigest()[:12]
        else:
            plan = anyratio.make_plan(scene, target, **options)
        geometry = {
            name: [int(value) for value in getattr(plan, name)]
            for name in ("box", "margins", "size")
        }
        yield record | {"method": plan.method} | geometry


def load_goldens():
    return [json.loads(line) for line in GOLDENS_PATH.read_text().splitlines()]


def main(command):
    records = [record for photo in PHOTOS for record in compute_records(photo, with_digests=True)]
    if command == "record":
        GOLDENS_PATH.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return 0
    mismatches = [pair for pair in zip(load_goldens(), records, strict=True) if pair[0] != pair[1]]
    for expected, actual in mismatches:
        print(f"expected {expected}\n  actual {actual}")
    print(f"{len(records) - len(mismatches)} of {len(records)} cases match exactly")
    return int(bool(mismatches))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
