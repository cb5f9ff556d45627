"""A column as the study declares it. All of this is public."""

import math
import unicodedata
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from veil_core.settings import Settings

Tag = Literal["who", "when", "where", "what", "how", "why"]
Kind = Literal["number", "date", "ordinal", "binary", "categorical"]
Spelling = bool | int | float | str

MOST_CATEGORIES = 1000
EPOCH = date(1970, 1, 1)


def _parse_bound(bound: Any) -> Any:
    if isinstance(bound, bool) or not isinstance(bound, int | float | date | str):
        raise ValueError("a bound is a number or a date such as 2020-01-31")
    return date.fromisoformat(bound) if isinstance(bound, str) else bound


Bound = Annotated[float | date, BeforeValidator(_parse_bound)]


def category_key(spelling: Spelling) -> str:
    """What two spellings of one category share: `1.0` is `1`, and ` Yes` is `yes`."""
    text = " ".join(unicodedata.normalize("NFKC", str(spelling)).casefold().split())
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


class Column(Settings):
    bounds: tuple[Bound, Bound] | None = None
    categories: tuple[Spelling, ...] | None = Field(None, min_length=1, max_length=MOST_CATEGORIES)
    ordered: bool = False
    scale: Literal["linear", "log"] = "linear"
    weight: float = Field(1.0, ge=1e-3, le=1e3)
    unit: str = ""
    missing: tuple[Spelling, ...] = ()
    role: Literal["feature", "outcome"] = "feature"
    tag: Tag = "what"
    importance: float = Field(1.0, gt=0)
    purposes: tuple[str, ...] = ()
    public: bool = False
    # Marks bounds or categories that were read off a table. They leak until a person confirms
    # that they are public knowledge, by deleting the mark.
    from_data: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.bounds is None) == (self.categories is None):
            raise ValueError("give either `bounds = [low, high]` or `categories = [...]`")
        if self.bounds is not None:
            if isinstance(self.bounds[0], date) != isinstance(self.bounds[1], date):
                raise ValueError("the bounds must be two numbers or two dates")
            if not 0 < self.high - self.low < math.inf:
                raise ValueError("the lower bound must be below the upper one, and both finite")
            if self.ordered:
                raise ValueError("`ordered` goes with `categories`")
        elif self.scale == "log":
            raise ValueError('`scale = "log"` goes with `bounds`')
        keys = [category_key(category) for category in self.categories or ()]
        if len(set(keys)) < len(keys):
            raise ValueError("a category is listed twice (letter case and `.0` do not count)")
        return self

    @property
    def kind(self) -> Kind:
        if self.bounds is not None:
            return "date" if isinstance(self.bounds[0], date) else "number"
        if self.ordered:
            return "ordinal"
        return "binary" if len(self.categories or ()) == 2 else "categorical"

    @property
    def low(self) -> float:
        """The least value: a number, a date's days since 1970, or the first category's index."""
        return _as_number(self.bounds[0]) if self.bounds else 0.0

    @property
    def high(self) -> float:
        if self.bounds:
            return _as_number(self.bounds[1])
        return max(len(self.categories or ()) - 1.0, 1.0)


def _as_number(bound: float | date) -> float:
    return float((bound - EPOCH).days) if isinstance(bound, date) else bound
