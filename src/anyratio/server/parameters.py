"""A request's options, under the command line's names and with its defaults."""

from dataclasses import fields
from typing import Annotated, Any, Self

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ByteSize, ConfigDict, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from anyratio.core.geometry import parse_numbers
from anyratio.core.options import (
    DEFAULTS,
    FORMAT_SUFFIXES,
    QUALITY,
    Method,
    PlanOptions,
    Preset,
    ShrinkMethod,
)

Absent = SkipJsonSchema[None]  # a query or a form can leave a value out, but has no null

_NUMBER = r"[0-9]{1,9}(\.[0-9]{1,20})?"
_Box = Annotated[str, Field(pattern=rf"^{_NUMBER}(,{_NUMBER}){{3}}$")]
_Point = Annotated[str, Field(pattern=rf"^{_NUMBER},{_NUMBER}$")]
_ENDINGS = [suffix[1:] for suffixes in FORMAT_SUFFIXES.values() for suffix in suffixes]
_Format = Annotated[str, Field(json_schema_extra={"enum": [*_ENDINGS]})]


class Hints(BaseModel):
    # An unknown name is refused: ignoring a misspelt "no-alter" would publish an altered photo.
    model_config = ConfigDict(
        extra="forbid",
        alias_generator=lambda name: name.replace("_", "-"),
        validate_by_name=True,
        allow_inf_nan=False,
    )

    keep: list[_Box] = Field(
        [], max_length=100, description="Boxes to keep whole: x0,y0,x1,y1 in pixels or as shares."
    )
    focus: _Point | Absent = Field(
        None, description="A point to centre on: x,y in pixels or as shares."
    )

    @classmethod
    def of(cls, request: Request) -> Self:
        """FastAPI's own query models would add a fortieth to the time of a whole crop."""
        query = request.query_params
        # Any other name that is repeated stays a list, and is refused.
        lists = {name: query.getlist(name) for name in query}
        given = {k: v if k == "keep" or len(v) > 1 else v[0] for k, v in lists.items()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            located = [e | {"loc": ("query", *e["loc"])} for e in error.errors()]
            raise RequestValidationError(located) from None

    @classmethod
    def documented(cls) -> dict[str, Any]:
        """For the ``openapi_extra`` of a route that calls ``of``."""
        schema = cls.model_json_schema()
        listed = [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": rules.get("description", ""),
                "schema": {key: rule for key, rule in rules.items() if rule is not None},
            }
            for name, rules in schema["properties"].items()
        ]
        return {"parameters": sorted(listed, key=lambda entry: not entry["required"])}

    def hints(self) -> dict[str, Any]:
        """Keywords for ``api.analyse``."""
        return {
            "keep": [parse_numbers("keep", box, 4) for box in self.keep] or None,
            "focus": self.focus and parse_numbers("focus", self.focus, 2),
        }


class FitParameters(Hints):
    to: str = Field(
        max_length=64,
        description="A ratio, a size, a width such as 800w, 'free', or the name of one target.",
        examples=["16:9", "1080x1350", "story"],
    )
    method: Method = Field(DEFAULTS.method, description="How to reach the shape.")
    fill: str = Field(
        DEFAULTS.fill,
        max_length=64,
        description="For margins: patch, blur, transparent, a colour, or diffusion if allowed.",
    )
    format: _Format | Absent = Field(None, description="The source's unless given.")
    quality: int = Field(QUALITY, ge=1, le=100)
    max_bytes: ByteSize | Absent = Field(None, description="Quality gives way to it: 200kB.")
    no_alter: bool = Field(False, description="Only ever crop.")
    whole: bool = Field(DEFAULTS.whole, description="Keep the subject whole and centred.")
    zoom: bool = Field(DEFAULTS.zoom, description="Let a crop tighten.")
    area: float | Absent = Field(DEFAULTS.area, gt=0, le=1, description="The share to keep.")
    no_enlarge: bool = Field(False, description="Keep a small photo at its own scale.")
    preset: Preset = DEFAULTS.preset
    shrink: ShrinkMethod | Absent = DEFAULTS.shrink
    tolerance: float | Absent = Field(DEFAULTS.tolerance, ge=0, le=1)
    window: int = Field(DEFAULTS.window, ge=1, le=1000)
    threshold: int = Field(DEFAULTS.threshold, ge=1, le=1000)
    seed: int = Field(DEFAULTS.seed, ge=0, le=2**32 - 1)

    def settings(self) -> PlanOptions:
        shared = self.model_dump(include={field.name for field in fields(PlanOptions)})
        return PlanOptions(**shared, alter=not self.no_alter, enlarge=not self.no_enlarge)
