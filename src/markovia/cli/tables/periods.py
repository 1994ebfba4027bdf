"""Write days, named months and periods such as 1995Q3 in numbers, for `strptime` to read."""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, timedelta
from functools import cache

_LANGUAGES = (
    *("cs", "da", "de", "el", "es", "fi", "fr", "hu", "id", "it"),
    *("nb", "nl", "pl", "pt", "ro", "ru", "sk", "sv", "tr", "uk"),
)
_FILLERS = ("st", "nd", "rd", "th", "er", "de", "m", "d", "г", "年", "月", "日")  # as in 1995M01D15
_WORD = re.compile(r"[^\W\d_]+")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_PERIOD_FORMS = (
    re.compile(r"(?P<year>\d{4})\W*(?P<unit>[a-z]+)\W*(?P<number>\d{1,3})"),
    re.compile(r"(?P<unit>[a-z]+)\W*(?P<number>\d\d?)\W*(?P<year>\d{4})"),
    re.compile(r"(?P<number>\d\d?)\W*(?P<unit>[a-z]+)\W*(?P<year>\d{4})"),
    re.compile(r"(?P<year>\d{4})-(?P<unit>)(?P<number>\d{3})"),
)
_MONTHS_IN = {
    **dict.fromkeys(("m", "mm", "month"), 1),
    **dict.fromkeys(("q", "k", "t", "qtr", "quarter", "quartal", "trim", "trimestre"), 3),
    **dict.fromkeys(("h", "s"), 6),
    "a": 12,
}


def in_numbers(days: list[str]) -> list[str]:
    """Each day as numbers between single spaces. A named month is marked: March becomes M3."""
    days = [_plain(day) for day in days]
    years = [re.fullmatch(r"(\d{4})[-/](\d\d|\d{4})", day) for day in days[:100]]
    if len(days) > 1 and all(m and (int(m[1]) + 1 - int(m[2])) % 100 == 0 for m in years):
        return [f"{day[:4]} 1" for day in days]  # years such as 1995/96
    days = [_first_day(day) or _WEEKDAY.sub("", day) for day in days]
    words = {word for day in days for word in _WORD.findall(day) if len(word) > 2}
    is_dated = any(re.search(r"\d{4}|\d\D+\d", day) for day in days[:100])
    months = _months_called(words) if words and is_dated else {}

    def replacement(word: re.Match[str]) -> str:
        return " " if word[0] in _FILLERS else f" M{months.get(word[0], '?')} "

    days = [re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", day) for day in days]
    return [" ".join(re.sub("[-/.,]", " ", _WORD.sub(replacement, day)).split()) for day in days]


def _plain(text: str) -> str:
    """In lower case and without accents."""
    text = text.lower()
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _first_day(period: str) -> str | None:
    """The first day of a half-year, quarter, month, ISO week or numbered day of the year."""
    match = next(filter(None, (form.fullmatch(period) for form in _PERIOD_FORMS)), None)
    if not match:
        return None
    year, unit, number = int(match["year"]), match["unit"], int(match["number"])
    try:
        if unit in _MONTHS_IN:
            first = date(year, _MONTHS_IN[unit] * (number - 1) + 1, 1)
        elif unit in ("w", "u", "v", "week"):
            first = date.fromisocalendar(year, number, 1)
        elif unit in ("d", ""):
            first = date(year, 1, 1) + timedelta(number - 1)
        else:
            return None
    except (ValueError, OverflowError):
        return "?"
    if first.year != year and unit in ("d", ""):
        return "?"
    return f"{first.year:04} {first.month} {first.day}"


def _months_called(words: Collection[str]) -> dict[str, int]:
    """The months that these words name in English, or else in the languages that match most."""
    english = _months_in("en", words)
    if len(english) == len(words) or len(words) > 50:
        return english
    found = [english, *(_months_in(language, words) for language in _LANGUAGES)]
    first, *others = [months for months in found if len(months) == max(map(len, found))]
    return dict(set(first.items()).intersection(*(other.items() for other in others)))


def _months_in(language: str, words: Collection[str]) -> dict[str, int]:
    """The words that begin the name of exactly one month."""
    found = {
        word: {month for name, month in _month_names(language) if name.startswith(word)}
        for word in words
    }
    return {word: months.pop() for word, months in found.items() if len(months) == 1}


@cache
def _month_names(language: str) -> list[tuple[str, int]]:
    from babel.dates import get_month_names

    return [
        (_plain(name), month)
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for month, name in get_month_names(width, context, language).items()
    ]
