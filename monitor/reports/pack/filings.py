"""Summarize a bank's filings for the committee report, with the site's indicator definitions and peer groups."""

from datetime import date
from math import floor, inf
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from monitor.domain.assessment import MAX_FILING_AGE_DAYS
from monitor.reports.charts import Line, format_percent_tick, render_line_chart
from monitor.reports.language import (
    MISSING,
    _,
    format_date,
    format_number,
    format_percent,
    format_roubles,
    get_current_language,
    to_percent,
)
from monitor.reports.site.financials import Financials, IndicatorReading, LatestAmount
from monitor.reports.site.indicators import (
    AMOUNT_LABELS,
    BALANCE_SHEET_LAYOUT,
    EARNINGS_COLUMNS,
    INDICATORS,
    MAX_DISPLAYED_RATIO,
    Indicator,
)

_MAX_CHARTS = 6  # limits _CHART_INDICATOR_CODES, which is in priority order
_CHART_INDICATOR_CODES = (
    "n1",
    "leverage",
    "n3",
    "n15",
    "liquid_assets",
    "overdue",
    "interbank_borrowed",
    "provisions",
    "book_equity",
)
# The memo item is omitted, so that a bank fits on one printed page.
_AMOUNT_COLUMNS = (
    *(name for name in BALANCE_SHEET_LAYOUT if name != "subordinated_debt"),
    "pretax_profit",
    "net_profit",
)
_RATIO_TABLE_CODES = (
    "n1",
    "n1_cushion",
    "n1_buffer_cushion",
    "bearable_loan_loss",
    "n1_1",
    "n1_2",
    "n2",
    "n3",
    "n4",
    "n15",
)
_COMPARED_RATIO_CODES = ("n1", "n3", "liquid_assets", "overdue")
_INDICATORS_BY_CODE = {indicator.code: indicator for indicator in INDICATORS}


class AmountRow(NamedTuple):
    """An amount in roubles from the latest balance sheet, with its formatted growth rates."""

    label: str
    value: float
    monthly_growth: str
    yearly_growth: str
    earlier_date: date | None  # the report date, if it precedes that of the balance sheet


class Figure(NamedTuple):
    """A formatted figure. `remark` gives its date if it is not current, and its name if it is a substitute."""

    label: str
    text: str
    remark: str = ""
    limit: str = ""
    breached: bool = False
    short_limit: str = ""  # such as ≥8%, for a table cell


class ChartPanel(NamedTuple):
    figure: Figure
    caption: str
    chart: Markup


class FilingSummary(NamedTuple):
    balance_sheet_date: date | None  # of the latest balance sheet
    amounts: dict[str, AmountRow]  # keyed by column name
    ratios: list[Figure]  # the prudential ratios and capital cushions that the bank has
    compared: list[Figure | None]  # assets and capital, then `_COMPARED_RATIO_CODES`
    panels: list[ChartPanel]


def build_filing_summary(figures: Financials, regn: int, current_date: date | None) -> FilingSummary:
    """Summarize the filings of bank `regn`.

    A figure shows its filing date if that differs from `current_date`, and so always if `current_date` is None.
    """
    balance_sheet_date = figures.get_balance_sheet_date(regn)
    amounts = {column: amount for column in _AMOUNT_COLUMNS if (amount := figures.get_latest_amount(regn, column))}
    readings = {
        code: reading
        for code, indicator in _INDICATORS_BY_CODE.items()
        if (reading := figures.get_reading(regn, indicator))
    }
    ratios = {
        code: _build_ratio_figure(_INDICATORS_BY_CODE[code], reading, current_date)
        for code, reading in readings.items()
        if not _INDICATORS_BY_CODE[code].is_amount
    }
    chart_codes = [code for code in _CHART_INDICATOR_CODES if code in readings]
    if "book_equity" in readings:  # it is present only if it is more recent than regulatory capital
        chart_codes.insert(0, chart_codes.pop())
    capital = amounts.get("capital")
    has_recent_capital = (
        capital and balance_sheet_date and (balance_sheet_date - capital.month).days <= MAX_FILING_AGE_DAYS
    )
    capital_columns = ("capital",) if has_recent_capital else ("book_equity", "capital")
    return FilingSummary(
        balance_sheet_date,
        {column: _build_amount_row(column, amount, balance_sheet_date) for column, amount in amounts.items()},
        [ratios[code] for code in _RATIO_TABLE_CODES if code in ratios],
        [
            _build_amount_figure(amounts, ("net_assets", "gross_assets"), current_date),
            _build_amount_figure(amounts, capital_columns, current_date),
            *(ratios.get(code) for code in _COMPARED_RATIO_CODES),
        ],
        [
            _build_chart_panel(_INDICATORS_BY_CODE[code], readings[code], ratios[code])
            for code in chart_codes[:_MAX_CHARTS]
        ],
    )


class FilingSummaryCache:
    """Filing summaries by language and bank. Their charts dominate a report's cost, and subscribers share banks."""

    def __init__(self, figures: Financials, current_date: date | None) -> None:
        self._figures, self._current_date = figures, current_date
        self._summaries: dict[tuple[str, int], FilingSummary] = {}

    def get_summary(self, regn: int) -> FilingSummary:
        if (key := (get_current_language(), regn)) not in self._summaries:
            self._summaries[key] = build_filing_summary(self._figures, regn, self._current_date)
        return self._summaries[key]


def _build_amount_row(column: str, amount: LatestAmount, balance_sheet_date: date | None) -> AmountRow:
    return AmountRow(
        _get_amount_label(column),
        _to_float32(amount.value),
        MISSING if column in EARNINGS_COLUMNS else _format_growth(amount.value, amount.month_ago),
        _format_growth(amount.value, amount.year_ago),
        None if amount.month == balance_sheet_date else amount.month,
    )


def _build_amount_figure(
    amounts: dict[str, LatestAmount], columns: tuple[str, ...], current_date: date | None
) -> Figure | None:
    """Return the first of `columns` that is in `amounts`."""
    column = next((column for column in columns if column in amounts), None)
    if column is None:
        return None
    label, amount = _(AMOUNT_LABELS[column]), amounts[column]
    remarks = [
        label.lower() if column in ("gross_assets", "book_equity") else "",
        _describe_date(amount.month, current_date),
    ]
    return Figure(label, format_roubles(_to_float32(amount.value)), ", ".join(filter(None, remarks)))


def _build_ratio_figure(indicator: Indicator, reading: IndicatorReading, current_date: date | None) -> Figure:
    limit = short_limit = ""
    if reading.limit is not None:
        template = _("maximum %(value)s") if reading.has_maximum else _("minimum %(value)s")
        limit = template % {"value": format_percent(reading.limit, 1)}
        sign = "≤" if reading.has_maximum else "≥"
        short_limit = sign + format_percent(reading.limit, int(round(reading.limit * 1000) % 10 > 0))
    remark = _describe_date(reading.month, current_date)
    return Figure(
        _(indicator.label), _format_ratio(indicator, reading.value), remark, limit, reading.breached, short_limit
    )


def _describe_date(month: date, current_date: date | None) -> str:
    return "" if month == current_date else _("filing of %(date)s") % {"date": format_date(month)}


def _to_float32(value: float) -> float:
    """Return `value` at the precision of the site's data files, so that both round it to the same digits."""
    return float(np.float32(value))


def _format_ratio(indicator: Indicator, value: float) -> str:
    value = _to_float32(value)
    prefix, ratio, decimals = (">", MAX_DISPLAYED_RATIO, 0) if value > MAX_DISPLAYED_RATIO else ("", value, 1)
    if indicator.cushion:
        return prefix + _("%(n)s pp") % {"n": format_number(to_percent(ratio), decimals)}
    return prefix + format_percent(ratio, decimals)


def _get_amount_label(column: str) -> str:
    name = _(AMOUNT_LABELS[column])
    return _("%(earnings)s, year to date") % {"earnings": name} if column in EARNINGS_COLUMNS else name


def _format_growth(current: float, previous: float) -> str:
    """Format the growth from `previous` to `current` as `formatGrowth` does in the site's formats.js."""
    if not (previous > 0 and current >= 0):
        return MISSING
    growth = floor((_to_float32(current) / _to_float32(previous) - 1) * 1000 + 0.5) / 1000
    if growth >= 9:  # near-zero base
        return f"×{format_number(growth + 1)}" if growth < 99 else ">×100"
    return "+" * (growth > 0) + format_percent(growth, int(0 < abs(growth) < 0.1))


def _build_chart_panel(indicator: Indicator, reading: IndicatorReading, figure: Figure) -> ChartPanel:
    ceiling, caption_parts = indicator.ceiling or inf, [figure.remark, figure.limit]
    if not figure.remark and reading.median is not None:
        caption_parts[0] = _("median %(value)s") % {"value": _format_ratio(indicator, reading.median)}
    if any(value > ceiling for value in reading.bank_values):
        caption_parts.append(_("drawn up to %(value)s") % {"value": format_percent(ceiling)})
    lines = [
        Line("", reading.months, [ceiling if value > ceiling else value for value in values], style)
        for style, values in (
            ("main", reading.bank_values),
            ("peer", reading.peer_medians),
            ("limit", reading.limits),
        )
    ]
    chart = render_line_chart(figure.label, lines, y_format=format_percent_tick, height=68)
    return ChartPanel(figure, " · ".join(filter(None, caption_parts)), chart)
