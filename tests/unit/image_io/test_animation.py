"""One plan for all frames, with timing and looping kept and no flicker."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageSequence

import anyratio
from tests.support.scenes import encode_sample, load_sample, measure_duration

DURATIONS = [40, 120, 70, 200, 30]


def rolling_ball(background, places=(150, 180, 210, 240, 270)):
    frames = []
    for x in places:
        frames.append(background.copy())
        ImageDraw.Draw(frames[-1]).ellipse((x - 15, 70, x + 15, 100), "red")
    return frames


def animated(frames, format, **options):
    return encode_sample(frames[0], format, save_all=True, append_images=frames[1:], **options)


def frames_of(data):
    image = Image.open(io.BytesIO(data))
    return np.array([frame.convert("RGBA") for frame in ImageSequence.Iterator(image)])


@pytest.fixture(scope="module")
def ground():
    return load_sample("gravel.png").convert("RGB").crop((0, 0, 320, 160))


@pytest.mark.parametrize("source", ["GIF", "WEBP", "PNG"])
@pytest.mark.parametrize("loop", [0, 1, 3])
def test_timing_and_looping_are_kept(source, loop):
    frames = rolling_ball(Image.new("RGB", (320, 160), "white"))
    result = anyratio.fit(animated(frames, source, duration=DURATIONS, loop=loop), "64x64")
    written = Image.open(io.BytesIO(result.encode()))
    assert (written.format, written.info["loop"], written.n_frames) == (source, loop, 5)
    assert list(result.durations) == DURATIONS
    for format in ("gif", "png", "webp", "avif"):
        assert measure_duration(Image.open(io.BytesIO(result.encode(format)))) == sum(DURATIONS)


def test_a_gif_that_plays_once_still_does(ground):
    result = anyratio.fit(animated(rolling_ball(ground), "GIF", duration=50), "1:1")
    assert "loop" not in Image.open(io.BytesIO(result.encode())).info
    assert Image.open(io.BytesIO(result.encode("webp"))).info["loop"] == 1


@pytest.mark.parametrize("count", [5, 60])
def test_the_subject_is_whole_in_every_frame(count):
    places = np.full(count, 280)
    places[1] = 170  # with 60 frames, between those that the network sees
    frames = rolling_ball(Image.new("RGB", (320, 160), "white"), places + np.arange(count) % 2)
    result = anyratio.fit(animated(frames, "GIF", duration=50), "1:1", "crop")
    areas = {int((np.asarray(frame)[..., 1] < 50).sum()) for frame in result.frames}
    assert areas == {int((np.asarray(frames[0])[..., 1] < 50).sum())}


@pytest.mark.parametrize("method", ["carve", "retarget", "extend"])
def test_what_is_still_stays_still(ground, method):
    tinted = Image.merge(
        "RGB", [*ground.split()[:2], Image.linear_gradient("L").resize((320, 160))]
    )
    result = anyratio.fit(animated(rolling_ball(tinted), "PNG", duration=50), "200x200", method)
    assert result.plan.fill == "patch"
    for format in ("png", "gif"):
        frames = frames_of(result.encode(format))
        changing = np.flatnonzero((frames != frames[0]).any((0, 2, 3)))
        assert 0 < np.ptp(changing) < 45  # the ball's rows alone


def test_a_moving_edge_is_not_continued_by_a_still_margin(ground):
    frames = [Image.fromarray(np.roll(np.asarray(ground), 9 * i, 1)) for i in range(3)]
    assert anyratio.make_plan(animated(frames, "PNG", duration=50), "1:1", "extend").fill == "blur"


def test_a_transparent_gif_leaves_no_trail():
    frames = rolling_ball(Image.new("RGBA", (320, 160)))
    result = anyratio.fit(animated(frames, "GIF", duration=50, disposal=2), "2:1", "crop")
    assert np.array_equal(frames_of(result.encode())[..., 3], np.array(frames)[..., 3])


def test_a_still_format_is_flagged_and_frames_count_against_the_limit(ground):
    data = animated(rolling_ball(ground), "GIF", duration=50)
    assert "only the first frame of an animation" in anyratio.fit(data, "2:1", format="jpg").review
    with pytest.raises(anyratio.LimitError, match="times 5 frames"):
        anyratio.fit(data, "1:1", max_pixels=200_000)
    with pytest.raises(anyratio.UsageError, match="times 5 frames"):
        anyratio.fit(data, "400x400", max_pixels=300_000)


def test_the_callers_image_stays_on_its_frame(ground):
    image = Image.open(io.BytesIO(animated(rolling_ball(ground), "GIF", duration=50)))
    image.seek(2)
    assert len(anyratio.fit(image, "1:1").frames) == 5
    assert image.tell() == 2


@pytest.mark.parametrize("format", ["gif", "png", "webp", "avif"])
def test_timing_survives_a_crop_in_which_nothing_moves(ground, format):
    data = animated(rolling_ball(ground), "PNG", duration=DURATIONS)
    written = Image.open(io.BytesIO(anyratio.fit(data, "1:2", focus=(5, 5)).encode(format)))
    written.load()
    assert (measure_duration(written) or written.info["duration"]) == sum(DURATIONS)


def test_a_gif_keeps_exact_colors_that_fit_its_palette():
    frames = [load_sample(n).resize((120, 80)).quantize(256) for n in ("coffee.png", "rocket.jpg")]
    data = animated(frames, "GIF", duration=50)
    assert np.array_equal(frames_of(anyratio.fit(data, "120w").encode()), frames_of(data))


def test_each_scene_of_a_gif_keeps_its_colors_and_white_stays_white():
    names = ["coffee.png"] * 30 + ["rocket.jpg", "astronaut.png", "chelsea.png"]
    frames = [Image.new("RGB", (120, 120), "white") for _ in names]
    for index, (frame, name) in enumerate(zip(frames, names, strict=True)):
        frame.paste(load_sample(name).resize((120, 80)), (0, index))
    written = frames_of(anyratio.fit(animated(frames, "PNG", duration=50), "120w").encode("gif"))
    assert np.abs(written[..., :3] - np.array(frames, int)).mean((1, 2, 3)).max() < 5
    assert (written[:, -1] == 255).all()


def test_a_fast_animation_keeps_its_speed_as_a_gif(ground):
    data = animated(rolling_ball(ground, range(20, 140, 10)), "PNG", duration=1000 / 60)
    written = Image.open(io.BytesIO(anyratio.fit(data, "2:1").encode("gif")))
    delays = [frame.info["duration"] for frame in ImageSequence.Iterator(written)]
    assert min(delays) >= 20 and sum(delays) == 200
