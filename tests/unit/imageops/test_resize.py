"""The Pillow resizer, used where the SIMD resizer has no wheel, must give the same images."""

import numpy as np
import pytest
from PIL import Image

from anyratio.imageops import resize
from tests.support.scenes import load_sample


@pytest.mark.skipif(not resize._HAS_SIMD_RESIZER, reason="the SIMD resizer is not installed")
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize(
    ("size", "window"),
    [((90, 60), None), ((200, 300), (100.5, 20, 300.5, 320)), ((900, 600), None)],
)
def test_resize_image_without_simd_resizer_matches_it(monkeypatch, mode, size, window):
    image = load_sample("coffee.png").convert(mode)
    expected = resize.resize_image(image, size, window)
    monkeypatch.setattr(resize, "_HAS_SIMD_RESIZER", False)
    actual = resize.resize_image(image, size, window)
    assert (actual.mode, actual.size) == (mode, size)
    assert np.abs(np.asarray(actual, int) - np.asarray(expected, int)).mean() < 0.5


def test_resize_image_without_simd_resizer_ignores_transparent_color(monkeypatch):
    monkeypatch.setattr(resize, "_HAS_SIMD_RESIZER", False)
    image = Image.new("RGBA", (40, 40), (0, 255, 0, 0))
    image.paste((255, 0, 0, 255), (0, 0, 21, 40))
    pixels = np.asarray(resize.resize_image(image, (10, 10)))
    assert pixels[..., 1][pixels[..., 3] > 0].max() == 0
