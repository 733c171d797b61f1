"""What the page may ask, and the bounds on it. Each request carries one of these as JSON."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

SECONDS = 20.0
EXPORT_SECONDS = 3600.0

Answer = dict[str, Any]

_Instant = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z$")]
_Names = Annotated[list[str], Meta(max_length=200)]
_Id = Annotated[str, Meta(pattern=r"^[0-9]{1,20}$")]  # JavaScript's numbers would round it.


class Question(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Listing(Question, kw_only=True):
    table: str | None = None
    as_of: str | None = None


class News(Question, kw_only=True):
    """The version that the page shows, if it shows one."""

    version: int | None = None
    commit: str = ""


class Choices(Question, kw_only=True):
    """What the user has chosen. None leaves the choice to the explorer."""

    table: str
    as_of: str | None = None
    seen: int | None = None  # The version that the page showed last, from which the names may be.
    where: str = ""
    zone: str = "UTC"
    time: str | None = None  # The column of the time range and the histogram.
    start: _Instant | None = None
    end: _Instant | None = None
    outer: tuple[_Instant | None, _Instant | None] | None = None  # The range before a zoom.
    columns: _Names | None = None
    facets: _Names | None = None
    split: str | None = None
    order_by: str | None = None


class AtVersion(Question, kw_only=True):
    table: str
    version: int
    commit: str  # It tells the version from that of the same number in a store that was made anew.


class FieldSearch(AtVersion, kw_only=True):
    search: str = ""


class Matches(AtVersion, kw_only=True):
    """The answer to `Choices` names a version and a filter, which all later requests repeat."""

    where: str | None = None


class Shown(Matches, kw_only=True):
    """What the table of rows shows of each."""

    columns: _Names
    terms: list[str] = []  # Those of the filter's searches, as they are written there.


class Rows(Shown, kw_only=True):
    order_by: str | None = None
    descending: bool = True
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


class Cells(Shown, kw_only=True):
    """Other columns of the rows that the page has."""

    ids: list[_Id]


class Neighbours(Shown, kw_only=True):
    id: _Id
    by: str | None = None
    each_side: Annotated[int, Meta(ge=1, le=500)] = 10


class Row(Matches, kw_only=True):
    id: _Id


class Facet(Matches, kw_only=True):
    column: str
    limit: Annotated[int, Meta(ge=1, le=200)] = 5
    rarest: bool = False
    seconds: Annotated[float, Meta(ge=0, le=SECONDS)] = SECONDS


class Histogram(Matches, kw_only=True):
    column: str
    every: str | None = None
    by: str | None = None
    zone: str = "UTC"


class Found(Matches, kw_only=True):
    terms: list[str]


class Comparison(Matches, kw_only=True):
    baseline: str | None = None


class Command(Matches, kw_only=True):
    order_by: str | None = None
    descending: bool = True
    columns: _Names | None = None


class Export(Command, kw_only=True):
    format: Literal["csv", "jsonl", "parquet"]
    ticket: str = ""  # With this, the page asks how the download went.


class Outcome(Question, kw_only=True):
    ticket: str
