"""Every kind of file: real samples, colours told without a profile, byte limits and limits."""

import io
import json
import struct
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

import anyratio
from anyratio import LimitError, PhotoError, UsageError
from anyratio.config.targets import resolve_targets
from tests.support.scenes import encode_sample, load_sample, make_noise, measure_duration

METHODS = ["auto", "crop", "carve", "retarget", "extend"]


def opened(data):
    return Image.open(io.BytesIO(data))


def as_seen(data):
    """What a colour-managed viewer shows."""
    image = opened(data)
    profile, rgb = image.info.get("icc_profile"), image.convert("RGB")
    if profile:
        rgb = ImageCms.profileToProfile(rgb, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return np.asarray(rgb).astype(int)


def png_with(color, **chunks):
    info = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        info.add(name.encode(), content)
    return encode_sample(Image.new("RGB", (32, 32), color), "PNG", pnginfo=info)


def heic(picture, **options):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(picture).save(buffer, **options)
    return buffer.getvalue()


@pytest.mark.filterwarnings("ignore")
def test_real_files_come_out_right_or_get_a_clear_error(data):
    for name, expected in json.loads((data / "formats" / "expected.json").read_text()).items():
        path = data / "formats" / name
        if expected["expect"] != "ok":
            kind = LimitError if expected["expect"] == "over the limit" else PhotoError
            with pytest.raises(kind, match=path.name):
                anyratio.fit(path, "64x48")
            continue
        scene = anyratio.analyse(path)
        assert list(scene.size) == expected["size"], name
        for method in METHODS:
            result = anyratio.fit(scene, "40x60", method)
            content = result.encode()
            written = opened(content)
            assert written.size == (40, 60), name
            assert ExifTags.IFD.GPSInfo not in written.getexif() and b"GPS" not in content, name
            if method == "extend":
                clear = written.convert("RGBA").getchannel("A").getextrema()[0] < 255
                assert clear or not expected.get("transparent"), name
                assert measure_duration(written) == expected.get("duration_ms", 0), name


@pytest.mark.parametrize(
    ("source", "written"),
    [("JPEG", "JPEG"), ("AVIF", "AVIF"), ("TIFF", "TIFF"), ("GIF", "PNG"), ("BMP", "PNG")],
)
def test_the_format_is_kept_where_that_is_sensible(source, written):
    assert (
        opened(anyratio.fit(encode_sample(make_noise((48, 32)), source), "1:1").encode()).format
        == written
    )


def test_heic_becomes_jpeg_or_png_and_needs_its_extra(monkeypatch):
    photo = heic(Image.new("RGB", (96, 64), "teal"))
    result = anyratio.fit(photo, "1:1")
    assert result.format == "JPEG"
    assert np.allclose(as_seen(result.encode()), (0, 128, 128), atol=4)
    assert anyratio.fit(heic(Image.new("RGBA", (96, 64), (9, 9, 9, 99))), "1:1").format == "PNG"
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PhotoError, match=r'pip install "\.\[heic\]"'):
        anyratio.fit(photo, "1:1")


def adobe_rgb_jpeg(color):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    return encode_sample(Image.new("RGB", (32, 32), color), "JPEG", exif=exif, quality=100)


# Each is what the published conversion to sRGB gives.
@pytest.mark.parametrize("format", ["png", "jpg", "gif", "avif"])
@pytest.mark.parametrize(
    ("source", "seen"),
    [
        (png_with((128, 128, 128), gAMA=struct.pack(">I", 100_000)), (188, 188, 188)),
        (png_with((128, 128, 128), gAMA=struct.pack(">I", 45_455)), (128, 128, 128)),
        (png_with((200, 100, 50), cICP=bytes([12, 13, 0, 1])), (215, 93, 31)),
        (adobe_rgb_jpeg((200, 100, 50)), (227, 100, 42)),
    ],
    ids=["linear", "usual gamma", "Display P3", "Adobe RGB"],
)
def test_colors_told_without_a_profile_are_kept(source, seen, format):
    assert np.allclose(as_seen(anyratio.fit(source, "1:1").encode(format)), seen, atol=3)


@pytest.mark.parametrize(("transfer", "level"), [(16, 97), (18, 97)], ids=["PQ", "HLG"])
def test_hdr_gray_comes_out_as_gray_and_is_flagged(transfer, level):
    """ITU-R BT.2408 puts a grey card at 38% of either signal, and at 26 of 203 nits."""
    result = anyratio.fit(png_with((level,) * 3, cICP=bytes([9, transfer, 0, 1])), "1:1")
    assert np.allclose(result.image, 100, atol=3)
    assert result.review == ["HDR tones mapped to SDR"]
    assert "icc_profile" not in opened(result.encode()).info


def test_further_pages_are_flagged_and_a_raw_preview_is_refused():
    pages = encode_sample(
        make_noise((40, 40)), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))]
    )
    assert "only one of several pages" in anyratio.fit(pages, "1:1").review
    with pytest.raises(PhotoError, match="raw"):
        anyratio.fit(encode_sample(make_noise((40, 40)), "TIFF", tiffinfo={254: 1}), "1:1")


def test_dropped_content_credentials_are_reported_and_their_mark_is_kept():
    plain = encode_sample(make_noise((40, 40)), "JPEG")
    store = b"JP..jumb....jumdc2pa..http://cv.iptc.org/newscodes/digitalsourcetype/"
    store += b"trainedAlgorithmicMedia"
    signed = plain[:2] + b"\xff\xeb" + struct.pack(">H", len(store) + 2) + store + plain[2:]
    result = anyratio.fit(signed, "1:1")
    assert (result.notes, anyratio.fit(plain, "1:1").notes) == (["Content Credentials dropped"], [])
    assert b"c2pa" not in result.encode()
    assert b"/trainedAlgorithmicMedia<" in anyratio.fit(result.encode("gif"), "1:1").encode()


@pytest.mark.parametrize("format", ["png", "webp", "avif", "tif", "gif", "jpg"])
def test_a_transparent_edge_gets_no_fringe(format):
    rows, columns = np.indices((200, 200))
    disc = np.zeros((200, 200, 4), np.uint8)
    disc[np.hypot(rows - 100, columns - 100) < 70] = (255, 230, 120, 255)
    written = opened(anyratio.fit(disc, "90x90", "crop").encode(format)).convert("RGBA")
    on_white = np.asarray(Image.alpha_composite(Image.new("RGBA", (90, 90), "white"), written))
    assert on_white[..., 0].min() > 225
    assert on_white[0, 0].min() > 250


def test_a_byte_limit_takes_the_best_quality_that_fits_and_may_change_the_format():
    photo = encode_sample(load_sample("coffee.png"), "PNG")
    result = anyratio.fit(photo, "1:1", "crop", max_bytes=25_000)
    assert result.format == "JPEG" and 23_000 < len(result.encode()) <= 25_000
    assert anyratio.fit(photo, "1:1", "crop", max_bytes=10**6).format == "PNG"
    asked = anyratio.fit(photo, "1:1", "crop", format="png", max_bytes=25_000)
    assert asked.format == "PNG" and "larger than 25,000 bytes" in asked.review


@pytest.mark.parametrize(
    ("target", "enlarge", "size"),
    [
        ("300w", True, (300, 200)),
        ("1200w", True, (1200, 800)),
        ("1200w", False, (600, 400)),
        ("300x100max", True, (150, 100)),
        ("900x900max", True, (600, 400)),
        ("1000x1000", False, (400, 400)),
        ("100x100", False, (100, 100)),
    ],
)
def test_widths_bounds_and_never_enlarging(target, enlarge, size):
    result = anyratio.fit(load_sample("coffee.png"), target, "crop", enlarge=enlarge)
    assert result.image.size == size
    assert result.plan.box.size[0] == (400 if size[0] == size[1] else 600)


@pytest.mark.parametrize("method", METHODS)
def test_one_ratio_at_several_widths_is_one_plan(method):
    scene = anyratio.analyse(load_sample("astronaut.png"))
    plans = [
        anyratio.make_plan(scene, t, method) for t in resolve_targets(["21:9@101w, 333w,1600w"])
    ]
    assert [plan.size[0] for plan in plans] == [101, 333, 1600]
    assert len({(plan.box, plan.margins, plan.shrunken_size, plan.fill) for plan in plans}) == 1


def test_limits_refuse_and_can_be_moved():
    photo = encode_sample(make_noise((300, 200)), "PNG")
    with pytest.raises(LimitError, match=r"300x200 is past the limit of 0\.05 megapixels"):
        anyratio.fit(photo, "10x10px", max_pixels=50_000)
    for target in ("1:3", "400x400"):
        with pytest.raises(UsageError, match="a result of"):
            anyratio.fit(photo, target, "extend", max_pixels=70_000)
    with pytest.raises(UsageError, match="250 megapixels"):
        anyratio.fit(photo, "60000x60000")
    with pytest.raises(UsageError, match="100:1"):
        anyratio.fit(photo, "150:1")
    assert anyratio.fit(photo, "150:1", "crop", max_ratio=150).image.size == (300, 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [(1, 1), (20_000, 50), (50, 20_000)])
def test_a_dot_and_a_strip_do_not_crash(size, method):
    assert anyratio.fit(make_noise(size), "120x90", method).image.size == (120, 90)


def test_a_notebook_gets_a_small_picture():
    result = anyratio.fit(load_sample("coffee.png"), "1800x1200")
    assert opened(result._repr_png_()).size == (775, 516)


def raw_profile(kind, content):
    info = PngImagePlugin.PngInfo()
    info.add_text(
        f"Raw profile type {kind}", f"\n{kind}\n{len(content):8}\n{content.hex()}\n", True
    )
    return encode_sample(make_noise((40, 40)), "PNG", pnginfo=info)


def tagged(tag, value, **options):
    exif = Image.Exif()
    exif[tag] = value
    return encode_sample(make_noise((40, 40)), "JPEG", exif=exif, **options)


def packet(body):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:plus="http://ns.useplus.org/ldf/xmp/1.0/">'
        f"<rdf:Description>{body}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


LICENSOR = (
    '<plus:Licensor><rdf:Seq><rdf:li rdf:parseType="Resource">\n'
    "<plus:LicensorURL>Café</plus:LicensorURL></rdf:li></rdf:Seq></plus:Licensor>"
)


@pytest.mark.parametrize(
    "source",
    [
        raw_profile("xmp", packet("<dc:creator>Café</dc:creator>")),
        raw_profile("xmp", packet(LICENSOR)),
        raw_profile("iptc", b"\x1c\x02\x50\x00\x05" + "Café".encode()),
        raw_profile("iptc", b"\x1c\x02\x50\x00\x04" + "Café".encode("cp1252")),
        tagged(ExifTags.Base.Artist, "Café".encode()),
        tagged(ExifTags.Base.XPAuthor, "Café\0".encode("utf-16-le"), xmp=packet("<dc:creator/>")),
    ],
    ids=["raw XMP", "licensor", "UTF-8 IPTC", "Latin IPTC", "EXIF", "Windows, under a blank"],
)
def test_a_credit_survives_wherever_it_was_kept(source):
    once = anyratio.fit(source, "1:1").encode("gif")
    assert ">Café<".encode() in anyratio.fit(once, "1:1").encode()


def test_deep_gray_tiffs_keep_their_tones():
    ramp = np.tile(np.arange(256, dtype=np.uint16) * 257, (256, 1))
    negative = encode_sample(ramp, "TIFF").replace(
        struct.pack("<HHIH", 262, 3, 1, 1), struct.pack("<HHIH", 262, 3, 1, 0)
    )
    floats = encode_sample((ramp / 65535).astype(np.float32), "TIFF")
    for data, step in ((encode_sample(ramp, "TIFF"), 1), (floats, 1), (negative, -1)):
        assert np.asarray(anyratio.fit(data, "1:1").image)[0, ::step, 1].tolist() == list(
            range(256)
        )


@pytest.mark.parametrize("caption", ["", "VP8 is a lossy codec"])
def test_a_lossless_webp_stays_lossless(caption):
    tags = Image.Exif()
    tags[ExifTags.Base.ImageDescription] = caption
    result = anyratio.fit(
        encode_sample(make_noise((40, 40)), "WEBP", lossless=True, exif=tags), "1:1"
    )
    assert np.array_equal(opened(result.encode()), make_noise((40, 40)))


def test_a_plan_that_did_not_enlarge_keeps_its_size_on_a_larger_copy():
    plan = anyratio.make_plan(load_sample("coffee.png"), "800x800", "crop", enlarge=False)
    assert plan.rescale((3000, 2000)).size == (400, 400)
