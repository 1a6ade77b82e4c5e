"""Localization: gettext translation, and number and date formatting in the current language."""

import gettext
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from functools import cache
from pathlib import Path

from babel import Locale, dates, numbers
lazy from babel.messages import mofile, pofile

LANGUAGES = ("en", "ru")
CATALOGUE_DIRECTORY = Path(__file__).parent / "locale"
MISSING = "–"
MIN_PROBABILITY, MAX_PROBABILITY = 0.0001, 0.9  # a probability beyond a bound is shown as that bound

_TIE_FACTOR = 1 + 2**-52  # rounds a tie away from zero instead of to even; formats.js has the same factor
_LOCALES = {"en": "en_GB", "ru": "ru_RU"}
_FULL_MONTH_PATTERNS = {"en": "LLLL y", "ru": "LLLL y 'года'"}
_current_language = ContextVar("language", default="en")


@contextmanager
def use_language(language: str) -> Iterator[None]:
    token = _current_language.set(language)
    try:
        yield
    finally:
        _current_language.reset(token)


def get_current_language() -> str:
    return _current_language.get()


def _(message: str) -> str:
    return _load_translations(_current_language.get()).gettext(message)


def ngettext(singular: str, plural: str, count: int) -> str:
    return _load_translations(_current_language.get()).ngettext(singular, plural, count)


def N_(message: str) -> str:
    """Mark `message` for catalogue extraction without translating it. Call `_` on it at display time."""
    return message


def format_number(value: float | None, decimals: int = 0) -> str:
    if value is None:
        return MISSING
    return f"{value * _TIE_FACTOR:z,.{decimals}f}".translate(_get_number_symbols(_current_language.get()))


def to_percent(share: float) -> float:
    """Return `share` in percent, moved off a rounding tie away from zero. formats.js has the same function.

    A filed ratio such as 12.35% is a tie, which the pages' float32 and our float64 would otherwise round differently.
    """
    return share * 100 + math.copysign(min(abs(share) * 2e-5, 1e-4), share)


def format_percent(share: float | None, decimals: int = 0) -> str:
    return MISSING if share is None else f"{format_number(to_percent(share), decimals)}%"


def format_probability(value: float | None) -> str:
    """Format `value` as a percentage with two significant digits, the model's precision. Never show 0% or 100%."""
    if value is None:
        return MISSING
    if value < MIN_PROBABILITY:
        return f"<{format_percent(MIN_PROBABILITY, 2)}"
    if value > MAX_PROBABILITY:
        return f">{format_percent(MAX_PROBABILITY)}"
    return format_percent(value, get_probability_decimals(value))


def round_probability(value: float | None) -> float | None:
    """Round `value` as `format_probability` does. A value outside the displayed range stays outside it."""
    if value is None or not MIN_PROBABILITY <= value <= MAX_PROBABILITY:
        return value
    return round(round(to_percent(value), get_probability_decimals(value)) / 100, 4)


def get_probability_decimals(value: float) -> int:
    """Return the number of decimals used to format the probability `value` as a percentage."""
    return 2 if value < 0.00995 else 1 if value < 0.0995 else 0


def format_relative_risk(relative_risk: float | None) -> str:
    return (
        f"<{format_number(0.1, 1)}"
        if relative_risk is not None and relative_risk < 0.1
        else format_number(relative_risk, 1)
    )


def format_roubles(amount: float | None) -> str:
    """Format `amount`, in roubles rather than thousands, to about three significant digits."""
    if amount is None:
        return MISSING
    units = ((1e12, N_("RUB %(n)s trn")), (1e9, N_("RUB %(n)s bn")), (1e6, N_("RUB %(n)s m")))
    for unit_size, template in units:
        if abs(amount) >= unit_size:
            return _(template) % {"n": format_number(amount / unit_size, 1 if abs(amount) < 100 * unit_size else 0)}
    return _("RUB %(n)s") % {"n": format_number(amount)}


def format_date(value: date | None) -> str:
    return MISSING if value is None else _format_with_pattern(value, "d MMMM y", _current_language.get())


def format_month(value: date, *, full: bool = False) -> str:
    """Format the month and year of `value`: abbreviated for axes and tables, or spelled out if `full`."""
    language = _current_language.get()
    return _format_with_pattern(value, _FULL_MONTH_PATTERNS[language] if full else "LLL y", language)


@cache
def _load_translations(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()

    # Compile the .po file on first use, so that there is no .mo file to become stale.
    mo_buffer = io.BytesIO()
    with (CATALOGUE_DIRECTORY / f"{language}.po").open("rb") as po_file:
        catalogue = pofile.read_po(po_file)
    mofile.write_mo(mo_buffer, catalogue)
    return gettext.GNUTranslations(io.BytesIO(mo_buffer.getvalue()))


@cache
def _get_locale(language: str) -> Locale:
    return Locale.parse(_LOCALES[language])


@cache
def _get_number_symbols(language: str) -> dict[int, str]:
    """Return a `str.translate` table of the number separators of `language`.

    Babel's own formatter is too slow for the 500,000 numbers in a report.
    """
    locale = _get_locale(language)
    return str.maketrans({",": numbers.get_group_symbol(locale), ".": numbers.get_decimal_symbol(locale), "-": "−"})


@cache
def _format_with_pattern(value: date, pattern: str, language: str) -> str:
    return dates.format_date(value, pattern, _get_locale(language))
