"""Format the watchlist and selected banks as text for the terminal."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date

from monitor.domain.assessment import HORIZONS, Assessment, Level, Watchlist
from monitor.reports.data_warnings import describe_warnings
from monitor.reports.descriptions import (
    describe_event,
    describe_grade,
    describe_group,
    describe_implied_rating,
    describe_rank,
    describe_support,
    explain_grade,
    explain_level,
    explain_score,
    explain_unscored,
    format_failure_pd,
    format_grade,
    format_level,
    get_display_rank,
    get_event_label,
    get_group_label,
    get_level_label,
)
from monitor.reports.exports import Cell, TableData
from monitor.reports.language import (
    MISSING,
    _,
    format_date,
    format_probability,
    format_relative_risk,
    format_roubles,
)
from monitor.reports.reasons import describe_anomaly, describe_flag


def format_heading(watchlist: Watchlist) -> list[str]:
    dates = {"day": format_date(watchlist.as_of), "filings": format_date(watchlist.data_date)}
    lines = [*describe_warnings(watchlist), _("As of %(day)s, on filings up to %(filings)s.") % dates]
    if watchlist.thresholds and not watchlist.is_stale:
        thresholds_text = ", ".join(
            f"{get_level_label(level)} {format_probability(threshold)}"
            for level, threshold in watchlist.thresholds.items()
        )
        template = _("Levels and ranks follow p_alert, the 3-month alert probability. Thresholds: %(thresholds)s.")
        lines.append(template % {"thresholds": thresholds_text})
    return [*lines, ""]


def describe_level_counts(banks: Sequence[Assessment], *, non_banks: bool) -> str:
    """Return the heading of a table of `banks`, with their count at each alert level."""
    levels = [bank.effective_level for bank in banks]
    counts = ", ".join(
        f"{get_level_label(level)} {levels.count(level)}" for level in (Level.CRITICAL, Level.WARNING, Level.WATCH)
    )
    template = _("Non-bank institutions: %(counts)s.") if non_banks else _("Banks: %(counts)s.")
    return template % {"counts": counts}


def build_brief_watchlist_table(banks: Iterable[Assessment]) -> TableData:
    """Return one row per bank, with only its most severe reason."""
    columns = ["rank", "regn", "name", "level", *(f"p_{months}m" for months in HORIZONS), "multiple", "filing_date"]
    rows: list[list[Cell]] = [
        [
            *(get_display_rank(bank), bank.regn, bank.name, _format_status(bank)),
            *(format_probability(p).rjust(6) for p in (bank.p_3m, bank.p_6m, bank.p_12m, bank.p_24m)),
            *(
                format_relative_risk(bank.relative_risk),
                bank.filing_date,
                format_failure_pd(bank).rjust(6),
                format_grade(bank),
            ),
            *(bank.rating.value if bank.rating else None, bank.support.value if bank.support else None),
            *(format_probability(bank.p_alert).rjust(6), bank.implied_rating, bank.group),
            next(iter(_list_explanations(bank)), ""),
        ]
        for bank in banks
    ]
    # `reasons` stays last, because its long text would push any later column off the screen.
    return [*columns, "p_fail_12m", "grade", "rating", "support", "p_alert", "implied_rating", "group", "reasons"], rows


def format_bank_summary(bank: Assessment, watchlist: Watchlist) -> list[str]:
    lines = [_format_title(bank), describe_event(bank.event) if bank.event else "", explain_level(bank, watchlist)]
    lines.append(_("A non-bank institution.") if bank.non_bank else "")
    if not bank.unscored_reason:
        lines += [f"{label}: {format_value(bank)}" for label, format_value in _build_pd_formatters()]
        lines.append(describe_rank(bank, watchlist))
    lines += [
        describe_grade(bank),
        explain_grade(bank),
        describe_implied_rating(bank),
        describe_group(bank),
        *(f"- {line}" for line in _list_explanations(bank)[bool(bank.event) :]),
    ]
    return list(filter(None, lines))


def build_comparison_table(banks: Sequence[Assessment]) -> TableData:
    """Return a comparison table with one column per bank."""
    row_getters: list[tuple[str, Callable[[Assessment], object]]] = [
        (_("Registration number"), lambda bank: bank.regn),
        (_("Event"), lambda bank: bank.event and get_event_label(bank.event.kind)),
        (_("Level"), format_level),
        (_("Grade"), format_grade),
        (_("Rating"), lambda bank: bank.rating and bank.rating.value),
        (_("Implied rating (our estimate)"), lambda bank: bank.implied_rating),
        (_("Banking group"), lambda bank: bank.group and get_group_label(bank.group)),
        (_("Support"), lambda bank: bank.support and describe_support(bank.support)),
        *_build_pd_formatters(),
        (_("Rank"), get_display_rank),
        (_("Hard flags"), lambda bank: len(bank.flags)),
        (_("Assets"), lambda bank: format_roubles(bank.assets)),
        (_("Capital"), lambda bank: format_roubles(bank.capital)),
        (_("Filing"), lambda bank: format_date(bank.filing_date)),
    ]
    rows: list[list[Cell]] = [
        [label, *(str(get_value(bank) or MISSING) for bank in banks)] for label, get_value in row_getters
    ]
    return ["", *(bank.name for bank in banks)], rows


def format_bank_reasons(bank: Assessment) -> list[str]:
    return [_format_title(bank), *(f"- {line}" for line in _list_explanations(bank))]


def build_forecast_history_table(forecasts: Sequence[tuple[date, Assessment]]) -> TableData:
    rows: list[list[Cell]] = [
        [
            *(as_of, bank.filing_date, format_level(bank), get_display_rank(bank)),
            *(format_probability(bank.p_3m).rjust(6), format_failure_pd(bank).rjust(6), format_grade(bank)),
            next(iter(_list_explanations(bank)), ""),
        ]
        for as_of, bank in forecasts
    ]
    return ["as_of", "filing_date", "level", "rank", "p_3m", "p_fail_12m", "grade", "reasons"], rows


def _format_title(bank: Assessment) -> str:
    return f"{bank.name} (№ {bank.regn}): {_format_status(bank)}"


def _format_status(bank: Assessment) -> str:
    """Format the level as the pages do: an unscored bank's active level, followed by the label for unscored."""
    labels = [format_level(bank), *([get_level_label(Level.UNSCORED)] if bank.unscored_reason else [])]
    return ", ".join(dict.fromkeys(labels))


def _build_pd_formatters() -> list[tuple[str, Callable[[Assessment], str]]]:
    def make_formatter(column: str) -> Callable[[Assessment], str]:
        return lambda bank: format_probability(getattr(bank, column))

    revocation_template = _("Revocation within %(months)s mo.")
    failure_template = _("Revocation, rescue or moratorium within %(months)s mo.")
    return [
        *((revocation_template % {"months": months}, make_formatter(f"p_{months}m")) for months in HORIZONS),
        (failure_template % {"months": 3}, lambda bank: format_failure_pd(bank, 3)),
        (failure_template % {"months": 12}, format_failure_pd),
        (_("Alert probability within 3 mo."), make_formatter("p_alert")),
    ]


def _list_explanations(bank: Assessment) -> list[str]:
    """Return the event, unscored reason, flags, anomalies and score reasons of `bank`, most severe first."""
    return [
        *([describe_event(bank.event)] if bank.event else []),
        *([explain_unscored(bank)] if bank.unscored_reason else []),
        *map(describe_flag, sorted(bank.flags, key=lambda flag: flag.is_long_standing)),
        *(describe_anomaly(anomaly) for anomaly in bank.anomalies),
        *explain_score(bank),
    ]
