"""Reading and writing: orientation, colour, transparency and metadata."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

import anyratio
from anyratio import OutputError, PhotoError, UsageError
from tests.support.scenes import encode_sample, load_sample, make_noise

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"]
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:ps="http://ns.adobe.com/photoshop/1.0/"
 xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
 exif:GPSLatitude="48,51.5N" ps:Credit="A &amp; B &lt;agency&gt;" ext:DigitalSourceType="{}">
<dc:creator><rdf:Seq><rdf:li>Créateur</rdf:li></rdf:Seq></dc:creator>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def decode_result(result, format=None):
    return Image.open(io.BytesIO(result.encode(format)))


def make_swapped_profile():
    """sRGB with its red and blue primaries exchanged, so that ignoring it is unmistakable."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_fit_exif_orientation_gives_upright_coordinates_and_output(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_sample(make_noise((90, 60)), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    result = anyratio.fit(data, "1:1", "crop", focus=(2, 2))
    assert result.plan.source_size == upright.size
    assert np.array_equal(result.image, upright.crop((0, 0, 60, 60)))
    assert ExifTags.Base.Orientation not in decode_result(result).getexif()


@pytest.mark.parametrize("format", FORMATS)
def test_encode_drops_gps_and_keeps_credits(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Copyright], exif[ExifTags.Base.Make] = "© Studio".encode(), "Camera"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (48.0, 51.0, 30.0)
    data = encode_sample(
        make_noise((90, 60)), "JPEG", exif=exif, xmp=XMP.format("").encode(), comment="secret"
    )
    result = anyratio.fit(data, "1:1", "crop")
    encoded = result.encode(format)
    tags = set(decode_result(result, format).getexif())
    assert ExifTags.Base.Copyright in tags
    assert format == "TIFF" or len(tags) == 1  # a TIFF's own layout is in tags too
    assert not tags & {ExifTags.Base.Make, ExifTags.IFD.GPSInfo}
    for text in ("© Studio", "Créateur", "A &amp; B &lt;agency&gt;"):
        assert text.encode() in encoded
    for leak in (b"GPS", b"secret"):
        assert leak not in encoded + encode_sample(result.image, format)


def test_encode_generated_source_keeps_its_mark():
    xmp = XMP.format("http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia")
    data = encode_sample(make_noise((90, 60)), "JPEG", xmp=xmp.encode())
    assert b"/trainedAlgorithmicMedia<" in anyratio.fit(data, "1:1", "extend", fill="red").encode()


@pytest.mark.parametrize("format", FORMATS)
def test_fit_icc_profile_is_applied_and_kept(format):
    profile = make_swapped_profile()
    scene = anyratio.analyse(
        encode_sample(Image.new("RGB", (90, 60), "red"), format, icc_profile=profile)
    )
    assert np.allclose(scene.proxy[0, 0], (0, 0, 255), atol=6)
    result = anyratio.fit(scene, "1:1", "extend", fill="red")
    assert decode_result(result).info["icc_profile"] == profile
    assert np.allclose(np.asarray(result.image)[result.invented], (0, 0, 255), atol=3)


def test_decode_16_bit_gray_keeps_tones():
    ramp = np.tile(np.arange(256, dtype=np.uint16) * 257, (256, 1))
    result = anyratio.fit(encode_sample(ramp, "PNG"), "1:1")
    assert np.asarray(result.image)[0, :, 1].tolist() == list(range(256))


def test_decode_cmyk_and_palette_keep_colors():
    teal = Image.new("RGB", (64, 64), (0, 153, 153))
    for data in (
        encode_sample(teal.convert("CMYK"), "JPEG"),
        encode_sample(teal.convert("P"), "PNG"),
    ):
        assert np.allclose(anyratio.fit(data, "32x32").image, (0, 153, 153), atol=3)


@pytest.mark.parametrize("method", ["auto", "crop", "carve", "retarget", "extend"])
@pytest.mark.parametrize("target", ["1:2", "150x200"])
def test_fit_color_under_transparency_has_no_effect(method, target):
    clean = np.zeros((300, 600, 4), np.uint8)
    clean[100:200, 450:550] = (0, 0, 255, 255)
    with_hidden_color = clean.copy()
    with_hidden_color[:, :300, :3] = load_sample("astronaut.png").resize((300, 300))
    results = [
        anyratio.fit(encode_sample(pixels, "PNG"), target, method)
        for pixels in (clean, with_hidden_color)
    ]
    assert results[0].encode() == results[1].encode()
    pixels = np.asarray(results[1].image)
    assert results[1].subject_kept == 1
    assert (pixels[pixels[..., 3] > 40][:, 2] > 245).all()  # no dark fringe
    assert decode_result(results[1], "jpg").getpixel((0, 0)) == (255, 255, 255)


def test_fit_every_source_type_gives_same_result(tmp_path):
    image = load_sample("coffee.png")
    image.save(tmp_path / "misnamed.jpg", "PNG")
    path = tmp_path / "misnamed.jpg"
    sources = [path, str(path), path.read_bytes(), image, np.asarray(image), Image.open(path)]
    assert len({anyratio.fit(source, "1:1").image.tobytes() for source in sources}) == 1


def test_result_shares_no_buffer_with_source():
    image = Image.new("RGB", (50, 50), "red")
    scene = anyratio.analyse(image)
    image.paste("blue", (0, 0, 50, 50))
    anyratio.fit(scene, "1:1").image.paste("green", (0, 0, 50, 50))
    assert anyratio.fit(scene, "1:1").image.getpixel((5, 5)) == (255, 0, 0)


def make_png_with_size(width, height):
    data = bytearray(encode_sample(make_noise((2, 2)), "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JPEG"),
        (b"words", "not a JPEG"),
        (encode_sample(make_noise((200, 200)), "JPEG")[:9000], "truncated"),
        (encode_sample(make_noise((200, 200)), "PNG")[:9000], "truncated"),
        (make_png_with_size(40000, 40000), "limit"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_decode_bad_file_names_path_and_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PhotoError, match=rf"bad\.jpg: .*{cause}"):
        anyratio.fit(tmp_path / "bad.jpg", "1:1")


@pytest.mark.parametrize("source", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), 7])
def test_fit_wrong_source_type_raises_usage_error(source):
    with pytest.raises(UsageError):
        anyratio.fit(source, "1:1")


def test_save_follows_suffix_and_refuses_source_path(tmp_path):
    source = tmp_path / "a.png"
    source.write_bytes(original := encode_sample(make_noise((90, 60)), "PNG"))
    result = anyratio.fit(source, "1:1")
    result.save(tmp_path / "new" / "b.JPEG")
    assert Image.open(tmp_path / "new" / "b.JPEG").format == "JPEG"
    with pytest.raises(OutputError, match="source"):
        result.save(tmp_path / "new" / ".." / "a.png")
    assert source.read_bytes() == original
