"""Make images/video.webp from two camera moves over sample photos: python docs/video_figure.py"""

import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from samples import get_sample_path

import anyratio

FRAME_RATE, SHOT_FRAME_COUNT = 14, 28
WIDTH, HEIGHT, GAP, LABEL_HEIGHT = 320, 180, 12, 20
MOVES = [("astronaut.png", 0, 165, 20), ("camera.png", 170, 0, 50)]  # first x, last x, y


def iter_source_frames():
    for name, first_x, last_x, y in MOVES:
        photo = Image.open(get_sample_path(name)).convert("RGB")
        for phase in np.linspace(0, np.pi, SHOT_FRAME_COUNT):
            x = first_x + (last_x - first_x) * (1 - np.cos(phase)) / 2
            yield photo.resize((WIDTH, HEIGHT), box=(x, y, x + WIDTH, y + HEIGHT))


def draw_panels(source, result):
    left = (WIDTH - result.width) // 2
    center = source.crop((left, 0, left + result.width, HEIGHT))
    page = Image.new("RGB", (WIDTH + 2 * (result.width + GAP), HEIGHT + LABEL_HEIGHT), "white")
    x = 0
    for label, panel in ("source", source), ("center crop", center), ("anyratio", result):
        page.paste(panel, (x, LABEL_HEIGHT))
        ImageDraw.Draw(page).text((x, 2), label, "black", font_size=13)
        x += panel.width + GAP
    return page


def main():
    sources = list(iter_source_frames())
    with tempfile.TemporaryDirectory() as directory:
        source_path, result_path = Path(directory, "source.mp4"), Path(directory, "result.mp4")
        with av.open(source_path, "w") as container:
            stream = container.add_stream("libx264", FRAME_RATE, {"crf": "12"})
            stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
            for frame in [*map(av.VideoFrame.from_image, sources), None]:
                container.mux(stream.encode(frame))
        anyratio.fit_video(source_path, "9:16", result_path, alter=False)
        with av.open(result_path) as container:
            results = [frame.to_image() for frame in container.decode(video=0)]
    first, *others = map(draw_panels, sources, results)
    path = Path(__file__).parent / "images/video.webp"
    first.save(path, save_all=True, append_images=others, duration=1000 // FRAME_RATE, quality=35)


if __name__ == "__main__":
    main()
