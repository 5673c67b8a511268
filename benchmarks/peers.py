"""Other tools' crops, as boxes of a given size."""

import pyvips
import smartcrop


def center(picture, size):
    x, y = (picture.width - size[0]) // 2, (picture.height - size[1]) // 2
    return x, y, x + size[0], y + size[1]


def libvips_attention(picture, size):
    image = pyvips.Image.new_from_memory(picture.tobytes(), *picture.size, 3, "uchar")
    crop = image.copy(interpretation="srgb").smartcrop(*size, interesting="attention")
    return -crop.xoffset, -crop.yoffset, size[0] - crop.xoffset, size[1] - crop.yoffset


def smartcrop_py(picture, size):
    # Held to the full-size window, as the others are. Asking for 100 pixels lets it shrink the
    # picture first, as its own command does.
    small = [round(side * 100 / min(size)) for side in size]
    best = smartcrop.SmartCrop().crop(picture, *small, min_scale=1)["top_crop"]
    x = min(int(best["x"]), picture.width - size[0])
    y = min(int(best["y"]), picture.height - size[1])
    return x, y, x + size[0], y + size[1]


CROPPERS = {
    "centre crop": center,
    "libvips attention": libvips_attention,
    "smartcrop": smartcrop_py,
}
