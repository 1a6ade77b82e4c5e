"""Build the data of the credit committee's report (the `pack` command)."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from monitor.context import Context
from monitor.decisions.exposure import compute_exposure
from monitor.decisions.limits import ExposureParameters
from monitor.domain.assessment import Watchlist
from monitor.domain.history import PointInTimeSnapshot
from monitor.domain.holdings import Holding
from monitor.errors import InsufficientHistoryError, ParameterError
from monitor.reports.pack.filings import FilingSummaryCache
from monitor.reports.pack.monthly_changes import MonthlyChanges
from monitor.reports.pack.page import CommitteeReport
from monitor.reports.site.financials import Financials
from monitor.service.decisions import read_optional_holdings
from monitor.service.history_cache import load_snapshot
from monitor.service.queries import get_watchlist, resolve_banks
from monitor.service.results import load_cached_watchlist
from monitor.service.scoring import recompute_watchlist
from monitor.service.stress import stress_watchlist
from monitor.store.scores import get_last_live_scoring, load_watchlist

type ReportBuilder = Callable[[Sequence[Holding], ExposureParameters], CommitteeReport]

_MAX_CYCLE_GAP = timedelta(days=14)  # A live watchlist older than this is not used for the comparison.
_MIN_COMPARED_SHARE = 0.5  # of the scored banks; a month with fewer is a gap in the filings, and its ranks mean nothing


def check_output_is_private(ctx: Context, out: Path) -> None:
    """Reject an `out` inside a shared report directory, because the committee report shows the company's holdings."""
    for directory in (ctx.settings.reports_directory, ctx.settings.home / "replays"):
        if any(path.is_relative_to(directory.resolve()) for path in (out.resolve(), out.parent.resolve())):
            raise ParameterError(
                "out", f"{out} is in the shared report directory {directory}; a pack is private, so name another"
            )


def build_committee_report(
    ctx: Context, queries: Sequence[str], path: Path | None, as_of: date | None, parameters: ExposureParameters
) -> CommitteeReport:
    book = read_optional_holdings(ctx, path, as_of)
    holdings = book.holdings + _resolve_named_banks(ctx, queries, as_of)
    report = prepare_committee_reports(ctx, get_watchlist(ctx, as_of))(holdings, parameters)
    return replace(report, exposure=replace(report.exposure, file_warnings=tuple(book.warnings)))


def prepare_committee_reports(ctx: Context, watchlist: Watchlist) -> ReportBuilder:
    """Load what all reports on `watchlist` share, and return a function that builds the report for some holdings."""
    # The stress test comes first, because the previous month replaces this snapshot in the cache.
    snapshot, sector_stress = load_snapshot(ctx, watchlist.as_of), stress_watchlist(ctx, watchlist)
    since = (pd.Timestamp(watchlist.as_of) - pd.DateOffset(months=1)).date()
    # The previous month may need the model, which is unavailable while scoring fails.
    is_outdated = watchlist.is_stale or any(warning.code == "not_rescored" for warning in watchlist.warnings)
    previous = None if is_outdated else _get_previous_watchlist(ctx, since, snapshot)
    if previous and len(previous.scored_banks) < _MIN_COMPARED_SHARE * len(watchlist.scored_banks):
        previous = None
    month = MonthlyChanges(previous.as_of if previous else since, previous, watchlist, snapshot.ratings)
    summaries = FilingSummaryCache(Financials(snapshot), None if watchlist.is_stale else watchlist.data_date)

    def build_report(holdings: Sequence[Holding], parameters: ExposureParameters) -> CommitteeReport:
        exposure = compute_exposure(holdings, watchlist, parameters)
        return CommitteeReport(
            watchlist, exposure, month, summaries, sector_stress, ctx.settings.fictional, ctx.settings.company_name
        )

    return build_report


def _resolve_named_banks(ctx: Context, queries: Sequence[str], as_of: date | None) -> list[Holding]:
    entries = resolve_banks(ctx, queries, as_of) if queries else []
    return [
        Holding(entry.regn, entry.name or f"№ {entry.regn}", closed_on=entry.closed_on, closure=entry.closure)
        for entry in entries
    ]


def _get_previous_watchlist(ctx: Context, day: date, snapshot: PointInTimeSnapshot) -> Watchlist | None:
    """Return the watchlist published as of `day`, or else a replayed or recomputed one. None if filings are missing."""
    with ctx.db.begin_read() as conn:
        live = get_last_live_scoring(conn, until=day)
        watchlist = load_watchlist(conn, live.id) if live and day - live.as_of <= _MAX_CYCLE_GAP else None
    if watchlist is None or watchlist.is_stale:
        with suppress(InsufficientHistoryError):
            watchlist = load_cached_watchlist(ctx, day, replay=True) or recompute_watchlist(ctx, day, snapshot)
    return None if watchlist is None or watchlist.is_stale else watchlist
