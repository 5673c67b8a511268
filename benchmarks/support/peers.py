"""Other tools' crops, as boxes of a given size in pixels."""

import pyvips
import smartcrop


def crop_center(image, size):
    x, y = (image.width - size[0]) // 2, (image.height - size[1]) // 2
    return x, y, x + size[0], y + size[1]


def crop_with_libvips(image, size):
    vips_image = pyvips.Image.new_from_memory(image.tobytes(), *image.size, 3, "uchar")
    crop = vips_image.copy(interpretation="srgb").smartcrop(*size, interesting="attention")
    return -crop.xoffset, -crop.yoffset, size[0] - crop.xoffset, size[1] - crop.yoffset


def crop_with_smartcrop(image, size):
    # Limited to the full-size window, as the others are. Asking for 100 pixels lets it shrink the
    # image first, as its own command does.
    small = [round(side * 100 / min(size)) for side in size]
    best = smartcrop.SmartCrop().crop(image, *small, min_scale=1)["top_crop"]
    x = min(int(best["x"]), image.width - size[0])
    y = min(int(best["y"]), image.height - size[1])
    return x, y, x + size[0], y + size[1]


CROPPERS = {
    "centre crop": crop_center,
    "libvips attention": crop_with_libvips,
    "smartcrop": crop_with_smartcrop,
}
