"""Plans for the sample photos stay as recorded."""

import pytest

from tests.regression.goldens import PHOTOS, compute_records, load_goldens

TOLERANCE_PIXELS = 6  # network outputs differ in their last bits between CPUs


@pytest.mark.slow
@pytest.mark.parametrize("photo", PHOTOS)
def test_make_plan_sample_photo_matches_goldens(photo):
    goldens = [record for record in load_goldens() if record["photo"] == photo]
    for expected, actual in zip(goldens, compute_records(photo, with_digests=False), strict=True):
        assert actual["method"] == expected["method"], expected
        for name in ("box", "margins", "size"):
            assert actual[name] == pytest.approx(expected[name], abs=TOLERANCE_PIXELS), expected
