import pytest

from anyratio import Target, UsageError


@pytest.mark.parametrize(
    ("typed", "ratio", "size"),
    [
        ("16:9", 16 / 9, None),
        (" 16 / 9 ", 16 / 9, None),
        ("1.91:1", 1.91, None),
        ("1,91:1", 1.91, None),
        ("1080x1350", 0.8, (1080, 1350)),
        ("1080 X 1350 px", 0.8, (1080, 1350)),
        ("1080\N{MULTIPLICATION SIGN}1350", 0.8, (1080, 1350)),
        ("16x16px", 1, (16, 16)),
        ("FREE", None, None),
        ("16X9 @ 801 W", 16 / 9, (801, 451)),
        ("1,91:1@1200w", 1.91, (1200, 628)),
        ("800W", None, None),
        ("800 x 600 max", None, None),
    ],
)
def test_targets_as_people_type_them(typed, ratio, size):
    target = Target.parse(typed)
    assert (target.ratio, target.size) == (ratio, size)
    assert Target.parse(target.name) == target


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("16x9", "ambiguous"),
        ("1.91x1", "whole pixels"),
        ("1,080x1,350", "whole pixels"),
        ("0:1", "zero"),
        ("70000x100", "limit"),
        ("70000w", "limit"),
        ("0w", "zero"),
        ("free@800w", "not a ratio"),
        ("16:9max", "not a ratio"),
        ("-1:2", "not a ratio"),
        ("nan:1", "not a ratio"),
        ("", "not a ratio"),
    ],
)
def test_bad_targets_name_themselves_and_the_cause(typed, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        Target.parse(typed)
    assert repr(typed) in str(caught.value)
