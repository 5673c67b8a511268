"""Crop metrics, baselines and dataset loaders."""

import base64
import gzip
import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from anyratio import UsageError
from anyratio.lab import metrics
from anyratio.lab.cropper.baselines import (
    make_center_cropper,
    make_proximity_composition,
    propose_full_frame,
    propose_toward_subject,
)
from anyratio.lab.cropper.evaluate import compute_metrics, evaluate_croppers, format_markdown_table
from anyratio.lab.cropper.examples import Example, to_box_array
from anyratio.lab.cropper.loaders import read_examples
from tests.support.scenes import make_box_mask, make_noise

# One crop of a photo of 200 by 100, in each set's own terms.
FRACTIONS = [0.1, 0.2, 0.6, 0.9]
XYXY, XYWH, YXYX = [20, 20, 120, 90], [20, 20, 100, 70], [20, 20, 90, 120]
MASK = make_box_mask((200, 100), (60, 30, 110, 70))


def write_file(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in {".jpg", ".png"}:
        Image.fromarray(make_noise((200, 100)) if content is None else content).convert("RGB").save(
            path
        )
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_displacement_uses_label_with_highest_iou():
    box, labels = np.array([0, 0, 0.4, 0.4]), to_box_array([[0, 0, 0.2, 0.4], [0, 0, 0.4, 0.7]])
    assert metrics.compute_iou_and_displacement(box, labels) == pytest.approx([4 / 7, 0.075])
    tied = np.array([[0, 0, 1, 0.5], [0, 0, 0.25, 0.5]])
    assert metrics.compute_iou_and_displacement(np.array([0, 0, 0.5, 0.5]), tied) == pytest.approx(
        [0.5, 0.0625]
    )


def test_ranking_metrics_match_known_values():
    ground_truth = np.arange(20.0)
    assert metrics.compute_rank_correlation(-(ground_truth**3), ground_truth) == pytest.approx(-1)
    assert metrics.compute_rank_correlation(0 * ground_truth, ground_truth) == 0
    scores = np.where(ground_truth == 12, 99, ground_truth)  # the eighth best is put first
    assert metrics.compute_top_accuracy(scores, ground_truth, 5) == pytest.approx(
        (0 + 1 / 2 + 2 / 3 + 3 / 4) / 4
    )
    assert metrics.compute_top_accuracy(scores, ground_truth, 10) == 1


def test_pair_agreement_skips_split_votes_and_halves_ties():
    votes = np.array([[5, 0], [1, 4], [3, 2], [4, 1], [0, 0]])
    scores = np.array([[2, 1], [2, 1], [2, 1], [1, 1], [2, 1]])
    assert metrics.compute_pair_agreement(scores, votes) == [1, 0, 0.5]


def test_placement_metric_tied_scores_select_center():
    example = Example(None, to_box_array([0, 0.45, 0.5, 0.7]))
    perfect = compute_metrics(make_proximity_composition(example.crops[0]), example)
    assert [perfect[name][0] for name in perfect] == pytest.approx([1, 0, 1, 0.25], abs=1e-5)
    indifferent = compute_metrics(propose_full_frame(None, None), example)
    assert indifferent["Placed, own size"] == pytest.approx([0.04375 / (0.25 - 0.04375)])


def test_baselines_propose_expected_boxes():
    assert make_center_cropper(0.9)(None, None).box == pytest.approx([0.05, 0.05, 0.95, 0.95])
    assert propose_toward_subject(None, MASK).box == pytest.approx([0.1, 0.1, 0.85, 0.9])
    assert propose_toward_subject(None, 0 * MASK).box == pytest.approx([0, 0, 1, 1])


def test_read_fcdb_skips_missing_photos(tmp_path):
    write_file(tmp_path / "data/a.jpg")
    rows = [{"url": f"https://example.org/1/{name}.jpg", "crop": XYWH} for name in ("a", "gone")]
    write_file(tmp_path / "cropping_testing_set.json", rows)
    pair = {"crop_0": [0, 0, 200, 100], "crop_1": XYWH, "vote_for_0": 1, "vote_for_1": 4}
    write_file(tmp_path / "ranking_annotation.json", [{"url": rows[0]["url"], "crops": [pair]}])
    (example,) = read_examples(tmp_path, "test")
    assert np.allclose(example.crops, [FRACTIONS])
    assert np.allclose(example.pairs, [[[0, 0, 1, 1], FRACTIONS]])
    assert example.votes.tolist() == [[1, 4]]


def test_read_flms_drops_invalid_labels(tmp_path):
    write_file(tmp_path / "image/a.jpg")
    rows = np.array([[("a.jpg", np.array([YXYX, [-1] * 4]))]], [("filename", "O"), ("bbox", "O")])
    savemat(tmp_path / "500_image_dataset.mat", {"img_gt": rows})
    assert np.allclose(read_examples(tmp_path, "test")[0].crops, [FRACTIONS])


def test_read_sacd_uses_dataset_mask(tmp_path):
    write_file(tmp_path / "images/a_b.jpg")
    write_file(tmp_path / "masks/a_b_1.jpg", MASK)
    row = {"best_box": [XYXY], "crop_box": [[0, 0, 200, 100]], "mask_box": "[60, 30, 50, 40]"}
    write_file(tmp_path / "annotations/a_b_1.json", row)
    write_file(tmp_path / "test.json", {"jsons": ["annotations/a_b_1.json"]})
    (example,) = read_examples(tmp_path, "test")
    assert np.allclose(example.crops, [FRACTIONS, [0, 0, 1, 1]])
    assert example.subject == pytest.approx([0.3, 0.3, 0.55, 0.7])
    assert np.array_equal(example.load_inputs()[1] > 0.5, MASK)


def test_read_gaicd_skips_unrated_crops(tmp_path):
    write_file(tmp_path / "images/test/a.jpg")
    write_file(
        tmp_path / "annotations/a.txt", "20 20 90 120 4.5\n0 0 9 9 -2\n0 0 100 200 2\n5 9 95 150 3"
    )
    examples = read_examples(tmp_path, "test")
    assert np.allclose(examples[0].crops, [FRACTIONS])
    table = evaluate_croppers(
        examples, {"a|b": lambda *_: make_proximity_composition(to_box_array(FRACTIONS)[0])}
    )[""]
    assert table["a|b"]["SRCC"] == pytest.approx([1])
    assert table["whole photo, or the larger crop"]["SRCC"] == pytest.approx([-1])
    assert list(format_markdown_table("test", table))[-1].startswith(
        r"| a\|b | 1.000 ± 0.000 | 0.000 |"
    )


@pytest.mark.parametrize("crops", [[0.1, 0.2, 0.5, 0.7], [[0.1, 0.2, 0.5, 0.7]]])
def test_read_gencrop_missing_photo_uses_mask(tmp_path, crops):
    mask = base64.b64encode(write_file(tmp_path / "m.png", MASK).read_bytes()).decode()
    row = {"subject_xywh": [0.3, 0.3, 0.25, 0.4], "crop_xywh": crops, "subject_mask": mask}
    (tmp_path / "testeval_sha256.json.gz").write_bytes(
        gzip.compress(json.dumps({"ab": row}).encode())
    )
    (example,) = read_examples(tmp_path, "test")
    rgb, subject = example.load_inputs()
    assert np.allclose(example.crops, [FRACTIONS])
    assert np.array_equal(subject > 0.5, MASK) and np.ptp(rgb) == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_labels_any_unicode_encoding_parses(tmp_path, encoding):
    row = json.dumps({"image": "é.jpg", "crops": [FRACTIONS]}, ensure_ascii=False)
    (tmp_path / "labels.jsonl").write_bytes(f"{row}\r\n\r\n{row}".encode(encoding))
    assert [x.image.name for x in read_examples(tmp_path, "train")] == ["é.jpg"] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"image": "a.jpg", "crops": [XYXY]}, "line 2: a box is .* fractions"),
        ({"image": "a.jpg", "crops": [[0.5, 0, 0.4, 1]]}, "line 2: a box is"),
        ({"image": "a.jpg", "crops": []}, "line 2: it has no crop"),
        ({"image": "a.jpg"}, "line 2: 'crops' is missing"),
        ({"crops": [FRACTIONS]}, "line 2: 'image' is missing"),
        ({"image": "a.jpg", "crops": [FRACTIONS], "version": 2}, "newer anyratio"),
        ([1], "line 2"),
        ({"image": "a.jpg", "crops": [FRACTIONS], "split": "test"}, "no labeled photo"),
    ],
)
def test_read_labels_invalid_line_reports_cause(tmp_path, line, cause):
    write_file(tmp_path / "labels.jsonl", "\n" + json.dumps(line))
    with pytest.raises(UsageError, match=cause):
        read_examples(tmp_path, "train")
