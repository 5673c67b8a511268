import io
import json
import re

import pytest
from PIL import Image

import anyratio
from tests.support.paths import ROOT
from tests.support.scenes import encode_sample, make_noise

DATA = encode_sample(make_noise((90, 60)), "PNG")


def test_fit_file_object_at_its_end_matches_bytes():
    (source := io.BytesIO(DATA)).read()
    anyratio.fit(source, "1:1", "crop").save(output := io.BytesIO())
    assert output.getvalue() == anyratio.fit(DATA, "1:1", "crop").encode()


@pytest.mark.parametrize(("format_name", "expected"), [(None, "WEBP"), ("jpg", "JPEG")])
def test_save_open_file_takes_format_from_argument_or_name(tmp_path, format_name, expected):
    with (tmp_path / "a.webp").open("wb") as file:
        anyratio.fit(DATA, "1:1", "crop").save(file, format=format_name)
    assert Image.open(tmp_path / "a.webp").format == expected


def test_save_over_source_file_object_is_refused(tmp_path):
    (path := tmp_path / "a.png").write_bytes(DATA)
    with path.open("r+b") as file:
        result = anyratio.fit(file, "1:1", "crop")
        for output in (path, file):
            with pytest.raises(anyratio.OutputError, match="source photo"):
                result.save(output)
    assert path.read_bytes() == DATA


def test_text_file_objects_are_refused():
    with pytest.raises(anyratio.UsageError, match="binary file"):
        anyratio.analyse(io.StringIO("x"))
    with pytest.raises(anyratio.OutputError, match="cannot write"):
        anyratio.fit(DATA, "1:1", "crop").save(io.StringIO())


@pytest.mark.slow
def test_django_recipe_stores_result_and_reports_bad_upload(tmp_path):
    settings = pytest.importorskip("django.conf").settings
    settings.configure(MEDIA_ROOT=tmp_path, MEDIA_URL="/media/")
    from django.test import RequestFactory

    recipe = {}
    exec(re.search(r"```py\n(.*?)```", (ROOT / "docs/sites.md").read_text(), re.DOTALL)[1], recipe)
    valid, invalid = (
        recipe["upload_photo"](RequestFactory().post("/", {"photo": io.BytesIO(data)}))
        for data in (DATA, b"text")
    )
    assert json.loads(valid.content)["url"] == "/media/cards/card.webp"
    assert Image.open(tmp_path / "cards/card.webp").size == (800, 600)
    assert (invalid.status_code, b"not a JPEG" in invalid.content) == (400, True)
