"""Clips in the fit and render commands."""

import json
import os
import subprocess
import sys

from PIL import Image

from anyratio.report import read_embedded_previews
from tests.support.clips import draw_frame, read_frames, write_clip

FRAMES = [draw_frame(40)] * 6 + [draw_frame(150, seed=1)] * 6


def test_fit_directory_with_clips_writes_resumes_and_reports(tmp_path, command):
    (tmp_path / "in").mkdir()
    (tmp_path / "spool").mkdir()
    write_clip(tmp_path / "in/a.mov", FRAMES, audio_codec="aac")
    Image.fromarray(FRAMES[0]).save(tmp_path / "in/a.jpg")
    (tmp_path / "in/broken.mp4").write_text("not a clip")
    arguments = "fit", "in", "--to", "9:16", "--to", "1:1", "--json", "--report"
    first = command(*arguments, env=os.environ | {"TMPDIR": str(tmp_path / "spool")})
    assert first.returncode == 1
    assert "not an MP4, MOV, WebM or MKV clip" in first.rows[-1]["error"]
    assert [row["shots"] for row in first.rows[2:4]] == [[[0, 6], [6, 12]]] * 2
    assert read_frames(tmp_path / "fitted/a_1x1.mp4")[0][11].shape == (108, 108, 3)
    assert not list((tmp_path / "spool").iterdir())

    (tmp_path / "fitted/report.html").unlink()
    second = command(*arguments)
    assert [row["skipped"] for row in second.rows] == [True] * 4 + [False] * 2
    pictures = read_embedded_previews((tmp_path / "fitted/report.html").read_bytes()).values()
    assert sum(bool(source and preview.image) for source, preview in pictures) >= 2


def test_render_saved_plan_matches_fit(tmp_path, command):
    write_clip(tmp_path / "a.mp4", FRAMES)
    command("fit", "a.mp4", "--to", "1:1", "--save-plans", "--video-format", "mkv", check=True)
    assert json.loads((tmp_path / "fitted/a_1x1.plan.json").read_text())["version"] == 1
    command("render", "fitted/a_1x1.plan.json", "a.mp4", "-o", "again.mkv", check=True)
    actual, expected = (read_frames(tmp_path / x)[0] for x in ("again.mkv", "fitted/a_1x1.mkv"))
    assert all((first == second).all() for first, second in zip(actual, expected, strict=True))


def test_fit_other_clip_at_same_path_keeps_earlier_result(tmp_path, command):
    for frames in FRAMES, FRAMES[:4]:
        write_clip(tmp_path / "a.mp4", frames)
        command("fit", "a.mp4", "--to", "1:1", check=True)
    counts = {path.name: len(read_frames(path)[0]) for path in tmp_path.glob("fitted/*.mp4")}
    assert counts == {"a_1x1.mp4": 12, "a-2_1x1.mp4": 4}


def test_fit_video_killed_while_encoding_leaves_no_file(tmp_path):
    path = write_clip(tmp_path / "a.mp4", FRAMES)
    program = (
        "import os, anyratio; from anyratio.video.muxing import Muxer;"
        "Muxer.finish = lambda self: os._exit(9);"
        "anyratio.fit_video('a.mp4', '1:1', 'out.mp4')"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 9
    assert list(tmp_path.iterdir()) == [path]
