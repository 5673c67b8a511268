"""Which files a run takes, and what it calls their results."""

import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyratio.batch import path_lists as lists
from anyratio.batch.discovery import find_inputs
from anyratio.batch.executors import local as workers
from anyratio.batch.naming import Template
from anyratio.batch.path_lists import read_list
from anyratio.cli.console import run_and_report
from anyratio.config.targets import resolve_targets
from anyratio.core.errors import UsageError
from anyratio.core.options import parse_byte_count
from tests.support.batch_jobs import Copy, contents, put, run

HERE, OUT = Path(), Path("out")
NAMES = ["trip/café 1.jpg", "写真.png"]


@pytest.fixture(autouse=True)
def in_this_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "configure_process", lambda threads: None)
    monkeypatch.setattr(workers.Pool, "__call__", lambda _, job, path: workers.attempt(job, path))


def found(paths, out=OUT, listed=()):
    return [item.name for item in find_inputs(paths, out, listed)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "form",
    ["{0}\n{1}", "{0}\r\n{1}\r\n", "{0}\r{1}\r", '"{0}"\r\n"{1}"\r\n', "\r\n {0}  \r\n\r\n{1}\t"],
)
@pytest.mark.parametrize("slash", "/\\")
def test_a_list_reads_the_same_however_it_was_saved(encoding, form, slash):
    put(HERE, *NAMES)
    text = "\ufeff" * (encoding == "utf-16-be") + form.format(*NAMES).replace("/", slash)
    assert list(read_list(io.BytesIO(text.encode(encoding)), "list")) == NAMES


def test_a_list_is_utf_8_whatever_the_locale(command):
    put(HERE, *NAMES)
    Path("list.txt").write_bytes("\n".join(NAMES).encode())
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = command("subject", "--from", "list.txt", "--workers", "1", env=plain)
    assert done.stderr.count("not a JPEG") == 2  # so both were found


def test_a_real_name_is_never_tidied():
    names = ['"quoted.jpg"', " spaced.jpg ", "back\\slash.jpg", "\udce9.jpg"]
    put(HERE, *names, "quoted.jpg", "spaced.jpg", "back/slash.jpg")
    assert list(read_list(io.BytesIO(os.fsencode("\n".join(names))), "list")) == names


def test_a_list_in_a_windows_code_page_is_refused_by_its_cause():
    put(HERE, "café.jpg")
    with pytest.raises(UsageError, match="save the list as UTF-8"):
        list(read_list(io.BytesIO("café.jpg\r\n".encode("cp1252")), "list"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("chunk", range(3, 12))
def test_a_list_survives_being_read_in_pieces(encoding, chunk, monkeypatch):
    monkeypatch.setattr(lists, "_CHUNK", chunk)
    data = "\r\n".join(NAMES * 3).encode(encoding)
    assert list(read_list(io.BytesIO(data), "list")) == NAMES * 3


def test_hidden_files_sidecars_and_system_folders_are_passed_over():
    unwanted = [
        "._a.jpg", ".git/b.jpg", "a.xmp", "a.jpg.anyratio.json", "a.MASK.png", "Thumbs.db",
        "__MACOSX/a.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", "$RECYCLE.BIN/c.jpg",
    ]  # fmt: skip
    paths = put(Path("in"), "a.jpg", "folder.json/d.jpg", *unwanted)
    assert found(["in"]) == ["in/a.jpg", "in/folder.json/d.jpg"]
    assert found([], listed=map(str, paths)) == [
        "in/a.jpg",
        "in/folder.json/d.jpg",
        "in/.git/b.jpg",
    ]
    assert found(["in/._a.jpg"]) == ["in/._a.jpg"]  # someone asked for it by name


@pytest.mark.parametrize("out", ["in", "in/out", "in/sub/deeper", "link"])
def test_results_are_not_read_back_from_a_folder_or_a_list(out):
    originals = ["in/a.jpg", "in/sub/b.jpg"]
    put(HERE, *originals)
    Path("in/linked").mkdir()
    Path("link").symlink_to("in/linked")
    run(Copy(), ["in"], Path(out))
    everything = sorted(map(str, Path("in").rglob("*.jpg")))
    assert len(everything) == 4
    assert found(["in"], Path(out)) == found([], Path(out), everything) == originals


def test_a_shell_pattern_that_catches_the_output_folder_does_not_read_it():
    put(HERE, "a.jpg")
    run(Copy(), ["a.jpg"], OUT)
    assert found(["a.jpg", "out"]) == ["a.jpg"]


def test_a_pipe_in_a_folder_is_an_error_and_no_wait():
    put(Path("in"), "a.jpg")
    os.mkfifo("in/b.jpg")
    errors = [row["error"] for row in run(Copy(), ["in"], OUT)]
    assert errors == [None, "in/b.jpg: not an ordinary file"]


def test_clashing_names_are_settled_the_same_way_for_any_number_of_workers():
    names = "x/a.jpg", "y/a.jpg", "z/a.png", "z/a-2.jpg", "z/a-4.jpg", "w/a.jpg"
    for workers_count in 1, 4:
        out = Path(str(workers_count))
        rows = run(Copy(), put(HERE, *names), out, workers_count)
        stems = [Path(row["output"]).stem.removesuffix("_copy") for row in rows]
        assert stems == ["a", "a-3", "a-5", "a-2", "a-4", "a-6"]
        assert [Path(row["output"]).read_text() for row in rows] == list(names)


def test_identical_photos_still_get_a_file_each():
    for folder in "xy":
        run(Copy(), put(Path(folder), "a.jpg"), OUT)
    assert list(contents(OUT)) == ["a-2_copy.jpg", "a_copy.jpg"]


def test_a_result_that_is_also_an_input_is_not_replaced():
    put(HERE, "a.jpg")
    run(Copy(), ["a.jpg"], OUT)
    run(Copy(b"!"), ["a.jpg", "out/a_copy.jpg"], OUT)
    assert (OUT / "a_copy.jpg").read_bytes() == b"a.jpg"


def test_the_longest_names_are_shortened_and_stay_apart():
    rows = run(Copy(), put(HERE, *(f"{'写' * 83}{last}.jpg" for last in "12")), OUT)
    assert [Path(row["output"]).read_text()[-5] for row in rows] == ["1", "2"]


def test_an_empty_list_is_nothing_to_do(capsys):
    Path("list.txt").touch()
    run_and_report(Copy(), [], "out", 1, as_json=True, listed="list.txt")
    assert capsys.readouterr().out == "" and not OUT.exists()


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{target}", "must hold {stem}"),
        ("{stem}", "tell the targets apart"),
        ("{stem}_{target", "brace"),
        ("{stem.__class__}{target}", "may hold only"),
        ("{stem}_{width:>999}", "may hold only"),
        ("../{stem}_{target}", "inside the output folder"),
        ("/{stem}_{target}", "inside the output folder"),
        ("{stem}_{target}.webp", "--format"),
        ("{stem}:{target}", "cannot"),
    ],
)
def test_a_bad_template_is_refused_by_its_cause(template, cause):
    with pytest.raises(UsageError, match=cause):
        Template.parse(template, resolve_targets(["1:1", "2:1"]))


@given(st.lists(st.sampled_from(["{stem}", "{target}", "{ext}", "{{", ".", "/", "\\", "a"])))
def test_no_template_leads_out_of_the_folder(pieces):
    [target] = resolve_targets(["1:1"])
    try:
        template = Template.parse("".join(pieces), [target])
    except UsageError:
        return
    name = "x".join(template.around_stem(target, (1, 1), "crop")) + ".jpg"
    assert all(part and not part.startswith(".") for part in name.split("/"))


def test_sizes_are_read_as_people_write_them():
    typed = "200000", "200kB", "200 k", "1.5MB", "1MiB"
    assert list(map(parse_byte_count, typed)) == [200_000] * 3 + [1_500_000, 1 << 20]
