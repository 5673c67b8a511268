"""How often `auto` is right, flags a result, or alters a scene, judged by people's labels."""

from collections import Counter, defaultdict

import numpy as np
from labelled import arguments, bounds, fits, with_faces, with_masks

import anyratio
from anyratio import Box, Target
from anyratio.core.options import PlanOptions
from anyratio.lab.sdr import plan_center_crop
from anyratio.planning.faces import expand_face_to_head
from anyratio.planning.planner import Decision, make_decision

TARGETS = [Target.parse(text) for text in ("1:1", "9:16", "16:9", "3:1")]


def decisions(scene, target):
    yield "auto", make_decision(scene, target, PlanOptions())
    yield "crop", make_decision(scene, target, PlanOptions(method="crop"))
    yield "centre crop", Decision(plan_center_crop(scene, target), 0, [])


def kept(plan, mask):
    return plan.apply(mask).sum() / mask.sum()


def whole_heads(plan, faces):
    """No face is cut, and none is left out unless it is under half the height of the largest."""
    tallest = max(face.size[1] for face in faces)
    for face in faces:
        mask = np.zeros(plan.source_size[::-1], bool)
        mask[face.slices] = True
        share = kept(plan, mask)
        if share < 0.95 and (share > 0.05 or face.size[1] >= tallest / 2):
            return False
    return True


def mask_cases(options):
    """These sets label no heads: a portrait is judged on the faces that the network found."""
    for picture, truth in with_masks(options):
        scene, mask = anyratio.analyse(picture), truth > 127
        if not mask.any():
            continue
        faces = [face for face in scene.faces if mask[face.slices].mean() > 0.5]

        def right(plan, mask=mask, faces=faces):
            return kept(plan, mask) >= 0.9 or (bool(faces) and whole_heads(plan, faces))

        yield scene, bounds(mask), right


def face_cases(options):
    for picture, faces in with_faces(options):
        # What a crop must hold is the labelled faces with room for their hair.
        corners = np.array(
            [expand_face_to_head(face).intersect(Box.from_size(picture.size)) for face in faces]
        )
        needed = Box(*corners[:, :2].min(0), *corners[:, 2:].max(0))
        yield anyratio.analyse(picture), needed, lambda plan, faces=faces: whole_heads(plan, faces)


def tally(cases):
    scores, reasons = defaultdict(lambda: defaultdict(list)), Counter()
    for scene, needed, right in cases:
        for target in TARGETS:
            for name, (plan, _, review) in decisions(scene, target):
                score, good = scores[name], right(plan)
                score["Right or flagged"].append(good or bool(review))
                score["Right"].append(good)
                score["Flagged"].append(bool(review))
                score["Altered"].append(plan.method != "crop")
                if fits(needed, target.compute_largest_size(scene.size)):
                    score["A crop where one fits"].append(plan.method == "crop")
                reasons.update(review if name == "auto" else ())
    return scores, reasons


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    for title, cases in (("Subject masks", mask_cases(options)), ("Faces", face_cases(options))):
        scores, reasons = tally(cases)
        columns = list(scores["auto"])
        print(f"\n| {title} ({len(scores['auto']['Right'])} results) | {' | '.join(columns)} |")
        print("|---" * (1 + len(columns)) + "|")
        for name, score in scores.items():
            print(f"| {name} | {' | '.join(f'{np.mean(score[c]):.1%}' for c in columns)} |")
        print("\nFlags: " + ", ".join(f"{reason} {n}" for reason, n in reasons.most_common()))
