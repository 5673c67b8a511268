"""What a second run skips, and what it does again."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anyratio.batch import fingerprint as recipe
from anyratio.batch.discovery import find_inputs
from anyratio.batch.executors import local as workers
from anyratio.batch.jobs.fit import FitJob
from anyratio.batch.naming import Template
from anyratio.batch.runner import Run
from anyratio.config.targets import resolve_targets
from anyratio.core.options import PlanOptions
from anyratio.perception.finder import DEFAULT_FINDER_DIRECTORY
from anyratio.report import pictures_in
from tests.support.batch_jobs import Copy, contents, put, run
from tests.support.paths import STORED
from tests.support.scenes import encode_sample, load_sample, make_noise

IN, OUT = Path("in"), Path("out")
JOB = FitJob(resolve_targets(["1:1", "30x60"]), PlanOptions("crop"))


@pytest.fixture(autouse=True)
def in_this_process(tmp_path, monkeypatch):
    """Starting workers would be most of these tests' time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "configure_process", lambda threads: None)
    monkeypatch.setattr(workers.Pool, "__call__", lambda _, job, path: workers.attempt(job, path))


@pytest.fixture
def finished():
    IN.mkdir()
    for seed, name in enumerate(["a.bmp", "b.jpg"]):
        Image.fromarray(make_noise((120, 80), seed=seed)).save(IN / name)
    return run(JOB, [IN], OUT)


def redone(job=JOB, folder=IN, out=OUT, **options):
    rows = run(job, [folder], out, **options)
    assert not any(row["error"] for row in rows)
    return [Path(row["output"]).stem for row in rows if not row["skipped"]]


def dates(folder):
    return {path: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_an_unchanged_run_gives_the_same_rows_and_touches_nothing(finished):
    before = dates(OUT)
    again = run(JOB, [IN], OUT)
    assert json.dumps(again) == json.dumps([row | {"skipped": True} for row in finished])
    assert dates(OUT) == before


def test_a_photo_edited_under_the_same_size_and_date_is_redone(finished):
    before, old = (IN / "a.bmp").stat(), contents(OUT)
    Image.fromarray(make_noise((120, 80), seed=9)).save(IN / "a.bmp")
    os.utime(IN / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == ["a_1x1", "a_30x60"]
    assert contents(OUT).keys() == old.keys() and contents(OUT) != old


def test_a_copy_of_both_folders_is_still_finished(finished):
    for folder in IN, OUT:
        shutil.copytree(folder, "copy" / folder, copy_function=shutil.copy)
    assert redone(JOB, "copy" / IN, "copy" / OUT) == []


def test_corrections_and_their_mask_count_for_their_own_photo_only(finished):
    both = ["a_1x1", "a_30x60"]
    (IN / "anyratio.json").write_text('{"photos": {"a.bmp": {"focus": [10, 10]}}}')
    assert (redone(), redone()) == (both, [])
    (IN / "a.bmp.anyratio.json").write_text('{"subject": "a.mask.png"}')
    for edge in 20, 100:
        Image.fromarray(np.tile(np.arange(120) < edge, (80, 1))).save(IN / "a.mask.png")
        assert (redone(), redone()) == (both, [])
    (IN / "a.bmp.anyratio.json").unlink()
    assert redone() == both


@pytest.mark.parametrize(
    "change",
    [
        {"quality": 50},
        {"settings": PlanOptions("extend", "white")},
        {"focus": (5, 5)},
        {"plans": True},
        {"template": Template("{target}/{stem}")},
    ],
)
def test_other_settings_redo_everything_and_so_does_going_back(finished, change):
    first = contents(OUT)
    changed = replace(JOB, **change)
    assert [len(redone(job)) for job in (changed, changed, JOB)] == [4, 0, 4]
    assert first.items() <= contents(OUT).items()


def test_only_a_new_or_changed_target_is_made(finished):
    square, tall = JOB.targets
    assert redone(replace(JOB, targets=(*resolve_targets(["2:1"]), tall))) == ["a_2x1", "b_2x1"]
    assert redone() == []
    guarded = replace(square, safe=(0.1, 0, 0, 0))
    assert redone(replace(JOB, targets=(guarded, tall))) == ["a_1x1", "b_1x1"]


def test_other_weights_under_the_same_name_redo_everything(finished):
    shutil.copytree(DEFAULT_FINDER_DIRECTORY, "weights")
    job = replace(JOB, weights=Path("weights").absolute())
    assert (len(redone(job)), redone(job)) == (4, [])
    with Path("weights/model.json").open("a") as description:
        description.write("\n")
    assert len(redone(job)) == 4


def test_the_program_counts_by_its_source_and_its_models(finished, tmp_path, monkeypatch):
    source, model, page = put(
        tmp_path / "package", "plan/crop.py", "weights/model.json", "cli/x.py"
    )
    monkeypatch.setattr(recipe, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(recipe, "program", recipe.program.__wrapped__)
    redone()
    for file, count in (source, 4), (model, 4), (page, 0):
        file.write_text("changed")
        assert len(redone()) == count


def test_other_diffusion_models_count_only_for_that_fill(monkeypatch):
    jobs = JOB, replace(JOB, settings=PlanOptions(fill="diffusion"))
    before = [job.compute_fingerprint() for job in jobs]
    monkeypatch.setenv("ANYRATIO_DIFFUSION_STEPS", "7")
    assert [job.compute_fingerprint() == old for job, old in zip(jobs, before, strict=True)] == [
        True,
        False,
    ]


def test_a_deleted_result_comes_back_and_an_edited_one_is_kept(finished):
    first = contents(OUT)
    (OUT / "a_1x1.png").unlink()
    edited = bytes(len(first["b_1x1.jpg"]))
    (OUT / "b_1x1.jpg").write_bytes(edited)
    assert (redone(), redone()) == (["a_1x1", "b-2_1x1"], [])
    assert contents(OUT) == first | {"b_1x1.jpg": edited, "b-2_1x1.jpg": first["b_1x1.jpg"]}


def test_force_does_the_work_but_leaves_identical_files_alone(finished):
    before = dates(OUT)
    assert len(redone(force=True)) == 4
    assert {path.name for path, date in dates(OUT).items() if date != before[path]} <= {
        ".anyratio.jsonl"
    }


def test_targets_that_come_out_as_one_file_share_it(finished):
    targets = resolve_targets(["2:1@200w,400w"])
    job = FitJob(targets, PlanOptions("crop", enlarge=False), template=Template("{stem}-{width}w"))
    out = Path("widths")
    assert redone(job.select_parts(["2:1@200w"]), out=out) == ["a-120w", "b-120w"]
    assert redone(job, out=out) == ["a-120w", "b-120w"]
    assert redone(job, out=out) == []
    Image.fromarray(make_noise((120, 80), seed=9)).save(IN / "a.bmp")
    assert redone(job, out=out) == ["a-120w", "a-120w"]
    assert redone(job, out=out, force=True) == ["a-120w", "a-120w", "b-120w", "b-120w"]
    assert sorted(path.name for path in out.glob("[!.]*")) == ["a-120w.png", "b-120w.jpg"]


def test_planning_alone_leaves_no_trace(finished):
    before = dates(OUT)
    for out in OUT, Path("elsewhere"):
        run(replace(JOB, pictures=False), [IN], out, remember=False)
    assert (dates(OUT), Path("elsewhere").exists()) == (before, False)


def test_a_failure_is_tried_again(finished):
    put(IN, "c.jpg")
    for _ in range(2):
        rows = run(JOB, [IN], OUT)
        assert [(row["skipped"], bool(row["error"])) for row in rows[3:5]] == [
            (True, False),
            (False, True),
        ]


def test_a_record_cut_anywhere_costs_time_but_makes_no_duplicates():
    put(IN, "a.jpg", "b.jpg", "sub/é.jpg")
    run(Copy(), [IN], OUT)
    record, first = (OUT / ".anyratio.jsonl").read_bytes(), contents(OUT)
    for length in range(0, len(record), 41):
        (OUT / ".anyratio.jsonl").write_bytes(record[:length])
        redone(Copy())
        assert (redone(Copy()), contents(OUT)) == ([], first)


def test_the_record_does_not_say_where_the_photos_are():
    Path("private client").mkdir()
    Image.fromarray(make_noise((120, 80))).save("private client/b.jpg")
    run(JOB, ["private client"], OUT)
    assert "private" not in (OUT / ".anyratio.jsonl").read_text()


def test_a_version_1_record_still_resumes_and_names_its_results():
    put(IN, "a.jpg")
    OUT.mkdir()
    (OUT / "a_copy.jpg").write_bytes(b"a.jpg")
    shutil.copy(STORED / "folder-record-1.jsonl", OUT / ".anyratio.jsonl")
    assert redone(Copy()) == []
    assert redone(Copy(b"!")) == ["a_copy"]
    assert contents(OUT) == {"a_copy.jpg": b"a.jpg!"}


def report(job):
    whole = Run(find_inputs([IN], OUT), OUT, with_report=True)
    rows = [row for rows in whole.rows(replace(job, previews=True)) for row in rows]
    return rows, whole.write_report().read_bytes()


def test_a_report_shows_skipped_results_with_their_flags_and_pictures(monkeypatch):
    IN.mkdir()
    load_sample("astronaut.png").save(IN / "a.jpg")
    load_sample("coffee.png").save(IN / "b.jpg")
    job = FitJob(resolve_targets(["3:4", "3000x1000"]), PlanOptions("extend", "blur"))
    rows, page = report(job)
    assert any(row["review"] for row in rows)

    shutil.rmtree(OUT)
    run(job, [IN], OUT)
    rows, remade = report(job)
    assert all(row["skipped"] for row in rows)
    cards = re.compile(rb'id="cards">([^<]*)')
    assert cards.search(remade)[1] == cards.search(page)[1]
    for key, (source, preview) in pictures_in(page).items():
        other_source, other = pictures_in(remade)[key]
        assert (source, preview.painted) == (other_source, other.painted)
        assert np.abs(pixels(preview.picture) - pixels(other.picture)).mean() < 4

    monkeypatch.delattr(workers.Pool, "__call__")  # the last report has every picture
    assert report(job)[1] == remade


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)), float)


def test_the_command_resumes_without_models_or_workers(command):
    IN.mkdir()
    for name in "ab":
        (IN / f"{name}.jpg").write_bytes(encode_sample(make_noise((120, 80)), "JPEG"))
    call = "fit", "in", "--to", "900x900", "--workers", "1"
    first = command(*call).stderr.splitlines()
    program = (
        "import subprocess, sys, anyratio.cli\ndel subprocess.Popen\ntry: anyratio.cli.main()\n"
        "finally: print({'numba', 'onnxruntime'} & set(sys.modules))"
    )
    again = subprocess.run([sys.executable, "-c", program, *call], capture_output=True, text=True)
    *flags, summary = again.stderr.splitlines()
    assert (again.stdout, flags, len(flags)) == ("set()\n", first[:-1], 2)
    assert summary.startswith("0 written to fitted; 2 skipped as already done; ")
    assert summary.endswith(first[-1].partition("; ")[2])
