"""Filters and morphology, against SciPy and against their invariants."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from anyratio.imageops.filters import blur_binomial, downsample_sum, interpolate_push_pull
from anyratio.imageops.morphology import dilate_mask

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=21)
MASKS = arrays(bool, SHAPES)
SEEDS = st.integers(0, 1000)


def make_noise(shape, seed):
    return np.random.default_rng(seed).uniform(10, 200, shape).astype(np.float32)


@given(MASKS, st.integers(0, 25))
def test_dilate_mask_any_radius_matches_maximum_filter(mask, radius):
    expected = ndimage.maximum_filter(mask, 2 * radius + 1, mode="constant")
    assert np.array_equal(dilate_mask(mask, radius), expected)


@given(SHAPES, SEEDS, st.integers(1, 25))
def test_blur_binomial_any_dilation_matches_convolution(shape, seed, dilation):
    values = make_noise(shape, seed)
    kernel = np.zeros(2 * dilation + 1)
    kernel[::dilation] = 0.25, 0.5, 0.25
    expected = values
    for axis in (0, 1):
        expected = ndimage.convolve1d(expected, kernel, axis, mode="nearest")
    np.testing.assert_allclose(blur_binomial(values, dilation), expected, rtol=1e-5)


@given(SHAPES, SEEDS)
def test_downsample_sum_odd_or_even_shape_preserves_total(shape, seed):
    values = make_noise(shape, seed)
    blocks = downsample_sum(values)
    assert blocks.shape == tuple((length + 1) // 2 for length in shape)
    np.testing.assert_allclose(blocks.sum(), values.sum(), rtol=1e-5)


@given(MASKS.filter(np.any), SEEDS, st.booleans())
def test_interpolate_push_pull_keeps_known_values_and_stays_in_their_range(known, seed, antialias):
    values = make_noise((*known.shape, 3), seed)
    values[~known] = 1e6
    filled = interpolate_push_pull(values, known, antialias=antialias)
    assert np.array_equal(filled[known], values[known])
    assert (filled >= values[known].min(axis=0) - 1e-3).all()
    assert (filled <= values[known].max(axis=0) + 1e-3).all()


def test_interpolate_push_pull_nothing_known_returns_zeros():
    assert not interpolate_push_pull(make_noise((5, 4, 3), 0), np.zeros((5, 4), bool)).any()
