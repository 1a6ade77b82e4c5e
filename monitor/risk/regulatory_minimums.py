"""Regulatory limits and capital buffers by date. Capital is in thousands of roubles, and ratios are in per cent."""

from collections.abc import Iterable
from datetime import date
from functools import cache
from math import isnan
from typing import NamedTuple

from monitor.domain.support import Support, SupportKind

BASIC_LICENCE = "basic"
_LICENCE_TYPES_DATE = date(2019, 1, 1)
REGULATORY_RATIOS = ("n1", "n2", "n3")  # the ratios that the training data has
MAXIMUM_RATIOS = {"n4": 120.0}  # every other ratio has a minimum
NON_BANK_RATIOS = ("n15",)  # every other ratio's limit applies only to banks
_UNIVERSAL_LICENCE_RATIOS = ("n1_1", "n2", "n4")

# ratio -> {effective date: minimum}, oldest first
_MINIMUM_RATIOS = {
    "n1": {date.min: 10.0, date(2016, 1, 1): 8.0},
    "n1_1": {date.min: 5.0, date(2016, 1, 1): 4.5},
    "n1_2": {date.min: 5.5, date(2015, 1, 1): 6.0},
    "n2": {date.min: 15.0},
    "n3": {date.min: 50.0},
    "n15": {date.min: 100.0},
}
# effective date -> (conservation plus countercyclical buffer, systemic surcharge), in percentage points. The CBR reset
# the buffers to zero in 2023 and is phasing them in again. Future rows assume a countercyclical buffer of 0.5.
_CAPITAL_BUFFERS = {
    date.min: (0.0, 0.0),
    date(2016, 1, 1): (0.625, 0.15),
    date(2017, 1, 1): (1.25, 0.35),
    date(2018, 1, 1): (1.875, 0.65),
    date(2019, 4, 1): (2.0, 0.65),
    date(2019, 7, 1): (2.125, 0.65),
    date(2019, 10, 1): (2.25, 0.65),
    date(2020, 1, 1): (2.5, 1.0),
    date(2023, 1, 1): (0.0, 0.0),
    date(2024, 1, 1): (0.25, 0.0),
    date(2025, 1, 1): (0.5, 0.25),
    date(2025, 2, 1): (0.75, 0.25),
    date(2025, 7, 1): (1.0, 0.25),
    date(2026, 1, 1): (1.5, 0.5),
    date(2027, 1, 1): (2.0, 0.75),
    date(2028, 1, 1): (3.0, 1.0),
}
CAPITAL_RATIOS = ("n1", "n1_1", "n1_2")  # the buffers apply to each of them


class CapitalCushion(NamedTuple):
    """A capital ratio's distance from its requirements, in percentage points. A shortfall is negative."""

    minimum: float
    buffered_minimum: float  # equals `minimum` if no buffer applies
    over_minimum: float
    over_buffers: float  # a shortfall restricts dividends, and is not a breach


def get_minimum_capital(day: date, licence: str | None = None) -> int:
    """Return a bank's minimum capital on `day`. An unknown `licence` gets the lower, basic minimum."""
    if day < date(2015, 1, 1):
        return 180_000
    return 1_000_000 if day >= _LICENCE_TYPES_DATE and licence == "universal" else 300_000


def infer_licence_type(day: date, *, capital: float, n1_1: float, n1_2: float) -> str | None:
    """Return `BASIC_LICENCE` if a filing dated `day` implies it, else None. A missing figure is NaN.

    Use it only if the register does not give the type. A basic licence reports N1.2 without N1.1. If neither is known,
    positive capital below the universal minimum is the evidence.
    """
    if not isnan(n1_2):
        return BASIC_LICENCE if isnan(n1_1) else None
    is_small = day >= _LICENCE_TYPES_DATE and 0 < capital < get_minimum_capital(day, "universal")
    return BASIC_LICENCE if is_small else None


def is_ratio_required(ratio: str, licence: str | None) -> bool:
    """Return whether `ratio` applies to `licence`. An unknown `licence` is treated as universal."""
    return licence != BASIC_LICENCE or ratio not in _UNIVERSAL_LICENCE_RATIOS


def get_minimum_ratio(ratio: str, day: date, licence: str | None = None) -> float | None:
    """Return the minimum of `ratio` on `day`, or None if it has a maximum instead or does not apply to `licence`."""
    if ratio in MAXIMUM_RATIOS or not is_ratio_required(ratio, licence):
        return None
    return _get_effective_value(_MINIMUM_RATIOS[ratio], day)


def get_maximum_ratio(ratio: str, licence: str | None = None) -> float | None:
    """Return the maximum of `ratio`, or None if it has a minimum instead or does not apply to `licence`."""
    return MAXIMUM_RATIOS.get(ratio) if is_ratio_required(ratio, licence) else None


@cache
def get_capital_buffer(day: date, licence: str | None = None, *, is_systemic: bool = False) -> float:
    """Return the sum of the capital buffers on `day`, in percentage points. A basic licence has none."""
    buffer, surcharge = _get_effective_value(_CAPITAL_BUFFERS, day)
    return 0.0 if licence == BASIC_LICENCE else buffer + surcharge * is_systemic


def compute_capital_cushion(
    value: float, day: date, licence: str | None = None, *, is_systemic: bool = False, ratio: str = "n1"
) -> CapitalCushion:
    """Return the cushions of a bank whose `ratio`, one of `CAPITAL_RATIOS`, is `value` on the report date `day`."""
    minimum = _get_effective_value(_MINIMUM_RATIOS[ratio], day)
    buffered_minimum = minimum + get_capital_buffer(day, licence, is_systemic=is_systemic)
    return CapitalCushion(minimum, buffered_minimum, value - minimum, value - buffered_minimum)


def find_systemic_regns(periods: Iterable[Support], day: date) -> set[int]:
    """Return the banks that are systemically important on `day`, including those with stronger support."""
    return {
        period.regn
        for period in periods
        if period.kind == SupportKind.SYSTEMIC and (period.since or date.min) <= day < (period.until or date.max)
    }


def _get_effective_value[Value](schedule: dict[date, Value], day: date) -> Value:
    return schedule[max(since for since in schedule if since <= day)]
