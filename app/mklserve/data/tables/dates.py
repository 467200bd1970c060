"""Text to days since 1970. dateutil parses; what is ours is which texts count as dates, and that
an order of day and month is never guessed."""

import datetime
import math
import re
from contextlib import suppress
from functools import lru_cache

from dateutil import parser, tz

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_NO_YEAR = datetime.datetime(1, 1, 1)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_EITHER_ORDER = re.compile(r"(\d\d?)(?:/(\d\d?)/\d\d|-(\d\d?)-\d{4})")
_DAY_FIRST = re.compile(r"\d\d?\.\d\d?\.\d{4}")
_ONE_ORDER = re.compile(
    rf"\d{{4}}(-\d\d$|([-/.])\d\d?\2\d|-W\d|[- ]{_MONTH})"
    rf"|([A-Za-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[-/ ]?{_MONTH}|{_MONTH}.* \d{{4}}\b)"
)
_EAST_ASIAN = re.compile(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?")
_PLACE = re.compile(r"[ \[]([A-Z][a-z]+/[A-Za-z_/-]+)\]?$")
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "WET": 0,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "JST": 9,
    "AEST": 10,
}
_MILLISECONDS = 86_400_000  # In a day.


class _FixedCentury(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """dateutil's own rule follows today's date, and would move a stored model's features."""
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


_PARSER = parser.parser(_FixedCentury())


@lru_cache(2**16)
def days_of(word: str) -> tuple[float, float]:
    """With the day first, and with the month first; NaN where it is no date that way."""
    if not 5 < len(word) < 60:
        return math.nan, math.nan
    word = word if word.isascii() else _EAST_ASIAN.sub(r"\1/\2/\3 ", word)
    if word[4] == "-":
        with suppress(ValueError, OverflowError):  # A hundred times faster, for the usual form.
            return (_days(datetime.datetime.fromisoformat(word)),) * 2
    if found := _EITHER_ORDER.match(word):
        first, second = int(found[1]), int(found[2] or found[3])
        return (
            _parsed(word, day_first=True) if second <= 12 else math.nan,
            _parsed(word, day_first=False) if first <= 12 else math.nan,
        )
    if _DAY_FIRST.match(word) or _ONE_ORDER.match(word):
        return (_parsed(word, day_first=bool(_DAY_FIRST.match(word))),) * 2
    return math.nan, math.nan


def is_date(word: str) -> bool:
    return not all(map(math.isnan, days_of(word)))


def zones_as_offsets(text: str) -> str:
    def offset(name: re.Match[str]) -> str:
        return f"{_ZONE_HOURS[name[0]]:+03}00" if name[0] in _ZONE_HOURS else name[0]

    return re.sub(r"\b[A-Z]{3,4}\b(?![-+]\d)", offset, text)


def days_of_number(word: str) -> float:
    """20240131; or milliseconds since 1970, as pandas writes JSON. Seconds could pass for those
    only up to 1973, so an earlier date must be at midnight."""
    if re.fullmatch(r"[12]\d{7}", word):
        return _parsed(word, day_first=False)
    if not re.fullmatch(r"-?\d{1,14}(\.0)?", word):
        return math.nan
    count = float(word)
    return count / _MILLISECONDS if abs(count) > 1e11 or not count % _MILLISECONDS else math.nan


def _parsed(word: str, day_first: bool) -> float:
    word = re.sub(rf"({_MONTH}/?\d{{4}}):", r"\1 ", word)  # As SAS and web servers write it.
    place = _PLACE.search(word)
    with suppress(ValueError, ArithmeticError):
        word = word[: place.start()] if place else word
        moment = _PARSER.parse(word, _NO_YEAR, tzinfos=_offset, dayfirst=day_first)
        if place and not re.search(r"[-+]\d\d:?\d\d$", word):
            moment = moment.replace(tzinfo=tz.gettz(place[1]))
        return _days(moment) if moment.year > 1 else math.nan
    return math.nan


def _offset(zone: str | None, seconds: int | None) -> int:
    """A zone that is not listed counts as UTC, whatever this machine's own is called."""
    return 3600 * _ZONE_HOURS.get(zone or "", 0) if seconds is None else seconds


def _days(moment: datetime.datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds() / 86400
