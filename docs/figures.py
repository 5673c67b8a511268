"""Redraw the pictures in the docs with the product: python docs/figures.py"""

from pathlib import Path

from PIL import Image
from samples import sample

import anyratio
from anyratio.lab.contact_sheet import draw_contact_sheet
from anyratio.lab.sdr import plan_center_crop


def before_and_after(name, targets):
    scene = anyratio.analyse(sample(name))
    group = [(Image.open(sample(name)).convert("RGB"), "Source")]
    for target in targets:
        centered = anyratio.apply_plan(
            scene, plan_center_crop(scene, anyratio.Target.parse(target))
        )
        result = anyratio.fit(scene, target)
        group += [
            (centered.image, "Centre crop"),
            (result.image, f"anyratio: {result.plan.method}"),
        ]
    return group


def every_method(name, target):
    methods = ("crop", "carve", "retarget", "extend")
    group = [(anyratio.fit(sample(name), target, method).image, method) for method in methods]
    blurred = anyratio.fit(sample(name), target, "extend", fill="blur").image
    return [(Image.open(sample(name)).convert("RGB"), "Source"), *group, (blurred, "extend, blur")]


def failure(name, target, method):
    result = anyratio.fit(sample(name), target, method)
    return [(result.image, f"{method}: {', '.join(result.review) or 'not flagged'}")]


if __name__ == "__main__":
    sheets = {
        "before-after": [
            before_and_after("astronaut.png", ["2:1"]),
            before_and_after("coffee.png", ["3:5"]),
            before_and_after("motorcycle_left.png", ["4:5"]),
        ],
        "methods": [every_method("coffee.png", "2:3"), every_method("rocket.jpg", "2:3")],
        "failures": [
            failure("motorcycle_left.png", "2:3", "carve"),
            failure("motorcycle_left.png", "5:2", "extend"),
            failure("chelsea.png", "3:4", "crop"),
        ],
    }
    folder = Path(__file__).with_name("images")
    folder.mkdir(exist_ok=True)
    for name, groups in sheets.items():
        draw_contact_sheet(groups, 240, 1500).save(folder / f"{name}.jpg", quality=85)
