"""What survives decoding and encoding: metadata, orientation, tones, chroma and palettes."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, JpegImagePlugin

import anyratio
from anyratio import OutputError, PhotoError, UsageError
from anyratio.image_io import icc, source
from anyratio.imageops import resize
from tests.support.scenes import encode_sample, load_sample, make_noise

Tag = ExifTags.Base
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"]
SOURCE_TYPE_URL = "http://cv.iptc.org/newscodes/digitalsourcetype/"
PUBLIC_TEXTS = [b"A title", b"A headline", b"Embargo until May", b"desk@example.com", b"PROHIBITED"]
PRIVATE_TEXTS = [b"2020-05-06", b"2020:05:06", b"birthday", b"Rating>4"]


def make_xmp(attributes="", children=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 xmlns:plus="http://ns.useplus.org/ldf/xmp/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:core="http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
 xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" {attributes}>{children}
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def make_oriented_exif(orientation):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    return exif


def decode_result(result, format=None):
    return Image.open(io.BytesIO(result.encode(format)))


def encode_deep_png(values, gamma=None):
    """A 16-bit RGB PNG, which Pillow cannot write."""

    def make_chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + zlib.crc32(name + data).to_bytes(4)

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0))]
    chunks += [(b"gAMA", round(gamma * 100_000).to_bytes(4))] if gamma else []
    chunks += [(b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(make_chunk(*chunk) for chunk in chunks)


def encode_tiff(values, **options):
    buffer = io.BytesIO()
    pytest.importorskip("tifffile").imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("is_file_object", [False, True])
def test_save_over_opened_pil_source_is_refused(tmp_path, is_file_object):
    path = tmp_path / "a.jpg"
    path.write_bytes(original := encode_sample(make_noise((90, 60)), "JPEG"))
    with path.open("rb") as file:
        result = anyratio.fit(Image.open(file if is_file_object else path), "1:1")
    with pytest.raises(OutputError, match="source"):
        result.save(path)
    assert path.read_bytes() == original


def test_encode_lossless_webp_with_explicit_quality_is_lossy():
    data = encode_sample(load_sample("coffee.png").reduce(3), "WEBP", lossless=True)
    result = anyratio.fit(data, "1:1", "crop")
    sizes = [len(result.encode(quality=quality)) for quality in (89, 90, 91, None)]
    assert sizes == sorted(sizes)
    assert np.array_equal(decode_result(result), result.image)


def test_encode_avif_default_quality_is_smaller_than_jpeg():
    result = anyratio.fit(encode_sample(load_sample("coffee.png"), "JPEG", quality=98), "300w")
    assert len(result.encode("avif")) < len(result.encode("jpg"))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("keep_metadata", [False, True])
@pytest.mark.slow
def test_encode_keeps_rights_and_dpi_and_private_fields_only_on_request(format, keep_metadata):
    xmp = make_xmp(
        'photoshop:Headline="A headline" photoshop:Instructions="Embargo until May" '
        'photoshop:City="Lisbon" photoshop:DateCreated="2020-05-06" xmp:Rating="4" '
        'plus:DataMining="http://ns.useplus.org/ldf/vocab/DMI-PROHIBITED"',
        "<dc:title><rdf:Alt><rdf:li>A title</rdf:li></rdf:Alt></dc:title>"
        "<dc:subject><rdf:Bag><rdf:li>birthday</rdf:li></rdf:Bag></dc:subject>"
        '<core:CreatorContactInfo core:CiEmailWork="desk@example.com"/>',
    )
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        Tag.DateTimeOriginal: "2020:05:06 07:08:09",
        Tag.BodySerialNumber: "SN998877",
    }
    data = encode_sample(make_noise((90, 60)), "JPEG", xmp=xmp, exif=exif, dpi=(300, 300))
    result = anyratio.fit(data, "1:1", "crop", format=format, keep_metadata=keep_metadata)
    encoded, image = result.encode(), decode_result(result)
    assert [text for text in PUBLIC_TEXTS if text not in encoded] == []
    assert [text in encoded for text in PRIVATE_TEXTS] == [keep_metadata] * len(PRIVATE_TEXTS)
    assert b"Lisbon" not in encoded
    assert b"SN998877" not in encoded
    assert image.getexif()[Tag.XResolution] == 300
    assert all(text in anyratio.fit(encoded, "1:1").encode() for text in PUBLIC_TEXTS)


@pytest.mark.parametrize(
    ("source_type", "is_generative", "expected"),
    [
        ("algorithmicMedia", True, "compositeWithTrainedAlgorithmicMedia"),
        ("algorithmicMedia", False, "algorithmicMedia"),
        ("compositeSynthetic", False, "compositeSynthetic"),
        ("trainedAlgorithmicMedia", True, "trainedAlgorithmicMedia"),
        ("digitalCapture", False, "composite"),
    ],
)
def test_encode_source_type_never_loses_ai_mark(source_type, is_generative, expected):
    def paint(job):
        return job.canvas

    paint.generative = is_generative
    xmp = make_xmp(f'ext:DigitalSourceType="{SOURCE_TYPE_URL}{source_type}"')
    data = encode_sample(make_noise((90, 60)), "JPEG", xmp=xmp)
    assert f"/{expected}<".encode() in anyratio.fit(data, "1:1", "extend", painter=paint).encode()


def test_encode_c2pa_composite_synthetic_is_marked():
    manifest = f"JP..jumdc2pa..{SOURCE_TYPE_URL}compositeSynthetic".encode()
    segment = b"\xff\xeb" + (len(manifest) + 2).to_bytes(2) + manifest
    data = encode_sample(make_noise((90, 60)), "JPEG", extra=segment)
    assert b"/compositeSynthetic<" in anyratio.fit(data, "1:1", "crop").encode()


@pytest.mark.parametrize("kind", ["rgb png", "gray png", "tiff", "deflate tiff", "big-endian tiff"])
def test_decode_linear_16_bit_keeps_shadow_levels(kind):
    levels = np.arange(65)
    light = np.rint(65535 * icc._compute_srgb_curve()[np.append(levels, 255)]).astype(np.uint16)
    values = np.tile(light[None, :, None], (66, 1, 3))
    profile = icc._build_profile(icc._SRGB, np.linspace(0, 1, 256))
    tiff_options = {"iccprofile": profile, "photometric": "rgb"}
    data = {
        "rgb png": lambda: encode_deep_png(values, gamma=1),
        "gray png": lambda: encode_sample(values[..., 0], "PNG", icc_profile=profile),
        "tiff": lambda: encode_tiff(values, **tiff_options),
        "deflate tiff": lambda: encode_tiff(values, compression="zlib", **tiff_options),
        "big-endian tiff": lambda: encode_tiff(values, byteorder=">", **tiff_options),
    }[kind]()
    scene = anyratio.analyse(data)
    result = anyratio.fit(scene, "1:1")
    assert np.asarray(result.image)[0, :65, 1].tolist() == levels.tolist()
    assert np.allclose(scene.proxy[0, :65, 1], levels, atol=2)  # so the profile matches the pixels
    assert result.notes == ["16-bit source reduced to 8 bits"]


@pytest.mark.parametrize(("maximum", "is_flagged"), [(4095, True), (40_000, False)])
def test_decode_12_bit_values_in_16_bit_file_is_flagged(maximum, is_flagged):
    ramp = np.tile(np.linspace(0, maximum, 64).astype(np.uint16), (64, 1))
    for data in (encode_sample(ramp, "TIFF"), encode_deep_png(np.dstack([ramp] * 3))):
        assert any("12-bit" in flag for flag in anyratio.fit(data, "1:1").review) == is_flagged


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_encode_jpeg_subsampling_follows_source(subsampling):
    data = encode_sample(make_noise((90, 60)), "JPEG", subsampling=subsampling)
    assert JpegImagePlugin.get_sampling(decode_result(anyratio.fit(data, "1:1"))) == subsampling


@pytest.mark.parametrize("format", ["jpg", "avif"])
def test_encode_colored_text_from_png_keeps_chroma(format):
    image = Image.new("RGB", (120, 120), "red")
    ImageDraw.Draw(image).multiline_text((2, 2), "Small blue text\n" * 8, "blue")
    result = anyratio.fit(encode_sample(image, "PNG"), "1:1", "crop", quality=100)
    assert np.abs(np.asarray(decode_result(result, format), int) - image).mean() < 2


def test_decode_xmp_only_orientation_is_ignored():
    data = encode_sample(make_noise((90, 60)), "JPEG", xmp=make_xmp('tiff:Orientation="6"'))
    assert anyratio.analyse(data).size == (90, 60)


def test_decode_derived_pil_image_is_rotated_once():
    data = encode_sample(make_noise((90, 60)), "JPEG", exif=make_oriented_exif(6))
    opened = Image.open(io.BytesIO(data))
    images = opened, opened.convert("RGB"), opened.transpose(Image.Transpose.ROTATE_270)
    assert len({anyratio.fit(image, "60w").image.tobytes() for image in images}) == 1


def test_decode_derived_pil_image_with_half_turn_is_flagged():
    data = encode_sample(make_noise((90, 60)), "JPEG", exif=make_oriented_exif(3))
    review = anyratio.fit(Image.open(io.BytesIO(data)).rotate(180), "90w").review
    assert review == ["EXIF orientation applied to a modified image"]


def test_decode_tiff_with_unequal_dpi_has_square_pixels():
    image = Image.new("RGB", (200, 100), "white")
    ImageDraw.Draw(image).ellipse((40, 20, 159, 79), "black")
    result = anyratio.fit(encode_sample(image, "TIFF", dpi=(200, 100)), "200w")
    is_dark = np.asarray(result.image)[..., 0] < 128
    assert is_dark.any(0).sum() == pytest.approx(is_dark.any(1).sum(), abs=1)
    assert decode_result(result).info["dpi"] == (200, 200)


def test_decode_cmyk_tiff_with_alpha_names_cause():
    values = np.zeros((8, 8, 5), np.uint8)
    data = encode_tiff(values, photometric="separated", extrasamples=["unassalpha"])
    with pytest.raises(PhotoError, match="CMYK with an alpha channel"):
        anyratio.fit(data, "1:1")


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_encode_indexed_png_keeps_palette_and_pixels(mode):
    image = load_sample("coffee.png").reduce(2).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.getchannel("R"))
    data = encode_sample(image.quantize(64), "PNG")
    result = anyratio.fit(data, "1:1", "crop")
    assert decode_result(result).mode == "P"
    assert np.array_equal(decode_result(result).convert(mode), result.image)
    assert len(result.encode()) < len(data)


def test_fit_enlarged_pixel_art_keeps_hard_edges():
    sprite = make_noise((16, 16)) // 128 * 255
    result = anyratio.fit(encode_sample(sprite, "PNG"), "256x256")
    assert np.array_equal(result.image, sprite.repeat(16, 0).repeat(16, 1))


def test_fit_animation_over_output_limit_is_refused_before_decoding(monkeypatch):
    frames = [Image.new("L", (16, 9), index) for index in range(200)]
    data = encode_sample(frames[0], "GIF", save_all=True, append_images=frames[1:])
    monkeypatch.setattr(source, "read_animation", lambda *_: pytest.fail("decoded"))
    with pytest.raises(UsageError, match=r"200 frames.*max_pixels"):
        anyratio.fit(data, "story")


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_resize_image_without_simd_resizer_gives_similar_pixels(monkeypatch, mode):
    image, arguments = load_sample("coffee.png").convert(mode), ((130, 90), (10.5, 0, 590.5, 400))
    expected = np.asarray(resize.resize_image(image, *arguments), int)
    monkeypatch.setattr(resize, "_HAS_SIMD_RESIZER", False)
    assert np.abs(resize.resize_image(image, *arguments) - expected).mean() < 0.3
