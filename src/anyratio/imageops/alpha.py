"""Alpha compositing."""

from PIL import Image


def flatten_alpha(image: Image.Image, color: tuple[int, int, int] = (255, 255, 255)) -> Image.Image:
    """Return RGB, with any transparency composited over ``color``."""
    if image.mode != "RGBA":
        return image
    background = Image.new("RGB", image.size, color)
    background.paste(image, image)
    return background
