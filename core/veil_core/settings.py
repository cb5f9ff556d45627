"""Reading TOML files that people write, with messages that name the place and the fix."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from veil_core.errors import InputError
from veil_core.files import read_bytes

LARGEST_FILE = 16 * 2**20


class Settings(BaseModel):
    """A section of a file. An unknown key is an error: a misspelt ε must not become the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known and key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), known, n=1)
                hint = f"did you mean `{close[0]}`?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key `{key}`; {hint}")
        return given


S = TypeVar("S", bound=BaseModel)


def read_settings(kind: type[S], path: Path) -> S:
    data = read_bytes(path)
    if len(data) > LARGEST_FILE:
        raise InputError(f"{path}: larger than {LARGEST_FILE >> 20} MiB; is this the right file?")
    try:
        return validated(kind, tomllib.loads(data.decode("utf-8-sig")), str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8, as TOML requires") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def validated(kind: type[S], values: Mapping[str, Any], source: str) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors())
        raise InputError("\n".join(f"{source}: {problem}" for problem in problems)) from None


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "is missing; add it"
    return f"{place}: {message}" if place else message
