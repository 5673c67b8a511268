"""The cropper's quality on FCDB and GenCrop's sets, and its time beside the paper's model."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import anyratio
from anyratio.core.geometry import compute_box_iou
from anyratio.lab.cropper.baselines import FULL_FRAME, BaselineComposition
from anyratio.lab.cropper.config import TrainingConfig
from anyratio.lab.cropper.evaluate import evaluate_croppers, format_markdown_table, open_cropper
from anyratio.lab.cropper.export import serialize_graphs
from anyratio.lab.cropper.loaders import read_examples
from anyratio.lab.cropper.models import build_network
from anyratio.lab.onnx_export import write_model
from anyratio.lab.sdr import plan_center_crop
from anyratio.perception.crop_scorer import DEFAULT_CROPPER_DIRECTORY, OnnxCropper


def milliseconds(call, repeats=30):
    """The median CPU time. Croppers run on the calling thread."""
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return 1000 * float(np.median(times))


def timings(folder, seen):
    cropper = OnnxCropper(folder)
    composition, boxes = cropper(*seen), np.tile([0.1, 0.1, 0.9, 0.9], (300, 1))
    return (
        milliseconds(lambda: cropper(*seen).box),
        milliseconds(lambda: composition.scores(boxes)),
        milliseconds(lambda: OnnxCropper(folder), 3),
    )


def speed(data):
    seen = read_examples(data / "fcdb", "train")[0].load_inputs()
    print(
        "| ONNX Runtime, one core, ms | A photo's box | 300 scores | Loading |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as paper:
        # Time does not depend on the weights, so the paper's model is left untrained.
        graphs = serialize_graphs(
            build_network(TrainingConfig(), pretrained=False).eval(), TrainingConfig.side
        )
        write_model(Path(paper), "cropper", graphs, {"side": TrainingConfig.side, "padded": True})
        for name, folder in (("shipped", DEFAULT_CROPPER_DIRECTORY), ("GenCrop, ResNet-50", paper)):
            print(f"| {name} |", *(f"{value:.1f} |" for value in timings(folder, seen)))


def quality(folder, split, croppers):
    for group, table in evaluate_croppers(read_examples(folder, split), croppers).items():
        print("", *format_markdown_table(group or f"{folder.name} {split}", table), sep="\n")


def product(folder, split):
    """What the command gives, after the planner has held faces, subject and lettering."""
    table = defaultdict(lambda: defaultdict(list))
    for example in read_examples(folder, split):
        scene, label = anyratio.analyse(example.image), example.crops[:1]
        scale = np.tile(scene.size, 2)
        x0, y0, x1, y1 = np.rint(label[0] * scale).astype(int)
        shape = anyratio.Target.parse(f"{x1 - x0}:{y1 - y0}")
        indifferent = anyratio.analyse(
            scene, cropper=lambda *seen: BaselineComposition(FULL_FRAME, no_preference)
        )
        plans = {
            "--to free": anyratio.make_plan(scene, "free"),
            "the label's ratio, centred": plan_center_crop(scene, shape),
            "the label's ratio, crop without the cropper": anyratio.make_plan(
                indifferent, shape, "crop"
            ),
            "the label's ratio, crop": anyratio.make_plan(scene, shape, "crop"),
        }
        for name, plan in plans.items():
            table[name]["IoU"].append(compute_box_iou((plan.box / scale)[None], label).item())
    print("", *format_markdown_table(f"The planner on {folder.name} {split}", table), sep="\n")


def no_preference(boxes):
    return np.zeros(len(boxes), np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds fcdb and gencrop-labels")
    parser.add_argument("--model", type=Path, action="append", default=[], help="another cropper")
    parser.add_argument("--blind", type=Path, help="a mask-only cropper, for GenCrop's six sets")
    parser.add_argument("--speed-only", action="store_true")
    options = parser.parse_args()
    speed(options.data)
    if not options.speed_only:
        croppers = {"shipped": OnnxCropper()} | {str(f): open_cropper(f) for f in options.model}
        for split in ("test", "people"):
            quality(options.data / "fcdb", split, croppers)
            product(options.data / "fcdb", split)
        if options.blind:
            blind = {"mask only": open_cropper(options.blind)}
            quality(options.data / "gencrop-labels", "test", blind)
