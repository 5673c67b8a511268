"""The subject map, and how often a crop cuts what would have fitted, beside the peers."""

from collections import Counter, defaultdict

import numpy as np
from labelled import arguments, bounds, fits, with_faces, with_masks
from peers import CROPPERS

import anyratio
from anyratio import Box, Target
from anyratio.imageops.resize import resize_map
from anyratio.lab.metrics import DetectionMetrics, SaliencyMetrics

TARGETS = [Target.parse(text) for text in ("1:1", "4:5", "9:16", "16:9", "1.91:1", "3:1")]


def crops(picture, scene, needed, peers):
    """Each tool's box, at each ratio whose full-size window could hold ``needed``."""
    for target in TARGETS:
        size = target.compute_largest_size(picture.size)
        if fits(needed, size):
            yield "anyratio", anyratio.make_plan(scene, target, "crop").box
            for name, cropper in peers.items():
                yield name, Box(*cropper(picture, size))


def report(title, failed, cases):
    print(f"\n| {title} ({cases['anyratio']} cases) | Count | Share |\n|---|---|---|")
    for name, count in cases.items():
        print(f"| {name} | {failed[name]} | {failed[name] / count:.2%} |")


def subjects(options, peers):
    scores, failed, cases = defaultdict(SaliencyMetrics), Counter(), Counter()
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    blob = np.exp(-2 * (x**2 + y**2))
    for picture, truth in with_masks(options):
        scene, mask = anyratio.analyse(picture), truth > 127
        # Published figures stretch each map to its full range first; the product never does.
        stretched = (scene.subject - scene.subject.min()) / (np.ptp(scene.subject) + 1e-9)
        layers = {
            "anyratio": scene.subject,
            "anyratio, stretched": stretched,
            "a blob in the centre": blob,
        }
        for name, layer in layers.items():
            scores[name].add(np.rint(resize_map(layer, picture.size) * 255).astype(np.uint8), truth)
        for name, box in crops(picture, scene, bounds(mask), peers) if mask.any() else ():
            cases[name] += 1
            failed[name] += mask[box.slices].sum() < 0.95 * mask.sum()
    print("| Subject map | Max F | MAE |\n|---|---|---|")
    for name, score in scores.items():
        print(f"| {name} | {score.max_f:.4f} | {score.mae:.4f} |")
    report("Lost over 5% of a subject that fitted", failed, cases)


def faces(options, peers):
    found, failed, cases = DetectionMetrics(), Counter(), Counter()
    for picture, truth in with_faces(options):
        scene, corners = anyratio.analyse(picture), np.array(truth, float)
        found.add(np.array(scene.faces, float).reshape(-1, 4), corners)
        needed = Box(*corners[:, :2].min(0), *corners[:, 2:].max(0))
        for name, box in crops(picture, scene, needed, peers):
            cases[name] += 1
            failed[name] += any(face.intersect(box).area < 0.95 * face.area for face in truth)
    report("Lost over 5% of a face though all fitted", failed, cases)
    print(f"\nFaces at IoU 0.5: precision {found.precision:.3f}, recall {found.recall:.3f}")


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    peers = {"centre crop": CROPPERS["centre crop"]} if options.tuning else CROPPERS
    subjects(options, peers)
    faces(options, peers)
