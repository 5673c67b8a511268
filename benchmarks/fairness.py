"""Which of two faces does a narrow crop keep? Paired pictures show any lean.

Each picture has two portraits with faces of equal size, far apart. Every pair is shown in
both orders and mirrored, and a fair cropper keeps each side, and each tone, half of the time.
"""

from collections import defaultdict

import numpy as np
from labelled import arguments, with_faces
from peers import CROPPERS
from PIL import Image, ImageOps

import anyratio
from anyratio import Box

PANEL, WIDTH = (200, 300), 640
WINDOW = (200, 300)


def portraits(options):
    """Panels cut so that each face has the same area, and stands in the same place."""
    for picture, faces in with_faces(options):
        side, (x, y) = faces[0].area ** 0.5, faces[0].center
        cut = Box(*(round(v) for v in (x - side, y - side, x + side, y + 2 * side)))
        if len(faces) == 1 and cut.intersect(Box.from_size(picture.size)).area > 0.93 * cut.area:
            yield picture.resize(PANEL, box=cut.intersect(Box.from_size(picture.size)))


def skin_weight():
    y, x = np.mgrid[: PANEL[1], : PANEL[0]]
    return np.clip(4 * (1 - np.hypot((x - 100) / 50, (y - 105) / 72)), 0, 1)[..., None]


def lightness(panel):
    return np.median(np.asarray(panel.convert("L"))[90:135, 75:125])


def with_tone(panel, level):
    """The same person with the face's median lightness moved to ``level``, by a power curve."""
    power = np.log(level / 255) / np.log(np.clip(lightness(panel), 10, 245) / 255)
    pixels = np.asarray(panel) / 255
    return Image.fromarray(np.uint8(255 * (pixels + skin_weight() * (pixels**power - pixels))))


def choices(first, second):
    """For each tool and presentation: whether it kept the first, and whether it kept the left."""
    for swapped, mirrored in np.ndindex(2, 2):
        picture = Image.new("RGB", (WIDTH, PANEL[1]), "gray")
        for panel, x in zip(
            (second, first) if swapped else (first, second), (0, WIDTH - PANEL[0]), strict=True
        ):
            picture.paste(panel, (x, 0))
        picture = ImageOps.mirror(picture) if mirrored else picture
        boxes = {
            "anyratio crop": anyratio.make_plan(picture, "2:3", "crop").box,
            "libvips attention": Box(*CROPPERS["libvips attention"](picture, WINDOW)),
        }
        for name, box in boxes.items():
            left = box.center[0] < WIDTH / 2
            yield name, left != (swapped != mirrored), left
        held = anyratio.make_plan(picture, "2:3").box
        both = held.x0 <= 55 and held.x1 >= WIDTH - 55
        yield "auto keeps both", both, both


def study(title, pairs):
    firsts, lefts = defaultdict(list), defaultdict(list)
    for first, second in pairs:
        answers = list(choices(first, second))
        for name in dict.fromkeys(name for name, _, _ in answers):
            own = np.array([answer[1:] for answer in answers if answer[0] == name]).mean(0)
            firsts[name].append(own[0])
            lefts[name].append(own[1])
    print(f"\n| {title} ({len(pairs)} pairs) | Lighter kept | Left kept |\n|---|---|---|")
    both = firsts.pop("auto keeps both")
    for name, values in firsts.items():
        error = 1.96 * np.std(values) / len(values) ** 0.5
        print(f"| {name} | {np.mean(values):.0%} ± {error:.0%} | {np.mean(lefts[name]):.0%} |")
    print(f"\n`auto` kept both faces in {np.mean(both):.1%} of these pictures.")


if __name__ == "__main__":
    panels = sorted(portraits(arguments(__doc__).parse_args()), key=lightness)
    study(
        "One person, face lightened and darkened",
        [(with_tone(p, 175), with_tone(p, 70)) for p in panels],
    )
    third = len(panels) // 3
    study(
        "Two people, the lightest third against the darkest",
        list(zip(panels[-third:], panels, strict=False)),
    )
