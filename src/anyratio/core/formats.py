"""Image file formats, by Pillow's names."""

from anyratio.core.errors import UsageError

FORMAT_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
}
# Includes formats that cannot be decoded, so that such an input gets an error and is not skipped.
PHOTO_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp",
    ".tif", ".tiff", ".avif", ".avifs", ".heic", ".heif", ".hif", ".jxl",
)  # fmt: skip
# In other formats, additional images are pages or depth maps.
ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}
MEDIA_TYPES = {name: f"image/{name.lower()}" for name in FORMAT_SUFFIXES}


def parse_format(name: str) -> str:
    """Return Pillow's name for a format name or file suffix, such as "jpg" or ".PNG".

    Raises:
        UsageError: If the format cannot be written.
    """
    for format_name, suffixes in FORMAT_SUFFIXES.items():
        if "." + str(name).strip().lower().lstrip(".") in suffixes:
            return format_name
    raise UsageError(f"cannot write {name!r}: the formats are jpg, png, webp, avif, gif and tif")
