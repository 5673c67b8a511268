"""How stored pixels map to the displayed image: EXIF orientation and pixel aspect ratio."""

from PIL import ExifTags, Image

from anyratio.core.geometry import Size

TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MAX_PIXEL_ASPECT = 8  # beyond it, the resolution tags are invalid


def read_orientation(image: Image.Image) -> tuple[int, bool]:
    """Return the EXIF orientation still to apply (1 for none), and whether that is certain."""
    if image.format == "TIFF":
        image.load()  # applies the tag and removes it
        return 1, True
    exif = image.getexif()
    orientation = exif.get(ExifTags.Base.Orientation)
    if orientation not in TRANSPOSES:
        return 1, True
    if image.format != "AVIF" and any(key in image.info for key in ("xmp", "XML:com.adobe.xmp")):
        # Pillow falls back to XMP's orientation, which browsers ignore.
        stored = Image.Exif()
        stored.load(image.info.get("exif", b""))
        if ExifTags.Base.Orientation not in stored:
            return 1, True
    if image.format or "exif" not in image.info:
        return orientation, True
    # A derived image keeps its file's tag, even if the caller has already rotated it. Only a
    # quarter turn shows in its shape. Cameras store landscape unless the tags say otherwise.
    if orientation < 5 or image.width == image.height:
        return orientation, False
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    width, height = ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight
    is_stored_landscape = tags.get(width, 1) > tags.get(height, 0)
    return (orientation if (image.width > image.height) == is_stored_landscape else 1), True


def compute_square_pixel_size(image: Image.Image) -> Size:
    """Return the size with square pixels. Viewers honor unequal resolutions only in TIFF."""
    x_dpi, y_dpi = map(float, image.info.get("dpi", (1, 1)) if image.format == "TIFF" else (1, 1))
    if not (min(x_dpi, y_dpi) > 0 and 1.01 < max(x_dpi / y_dpi, y_dpi / x_dpi) < _MAX_PIXEL_ASPECT):
        return image.size
    dpi = max(x_dpi, y_dpi)
    return round(image.width * dpi / x_dpi), round(image.height * dpi / y_dpi)
