"""Build the data that the HTML report shows, and write the report to a directory."""

import hashlib
import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import pandas as pd

from monitor import __version__
from monitor.collect.ingest import load_report_lines
from monitor.context import Context
from monitor.domain.assessment import MAX_FILING_AGE_DAYS, Watchlist
from monitor.domain.history import PointInTimeSnapshot
from monitor.domain.lookup import BankEntry
from monitor.domain.operations import Health
from monitor.domain.track_record import Failure, TrackRecord
from monitor.errors import describe_error
from monitor.forking import start_in_fork
from monitor.reports.site.accounts import FORMULAS, load_balances
from monitor.reports.site.data_scripts import ACCOUNT_NAMES_PATH, get_financials_path, iter_financials_scripts
from monitor.reports.site.financials import Financials
from monitor.reports.site.indicators import AMOUNT_LABELS, INDICATORS
from monitor.reports.site.pages import iter_files_with_trends, iter_files_without_trends
from monitor.reports.site.report_data import PublishedAssessment, ReportData
from monitor.reports.site.trends import list_earlier_months
from monitor.risk.model import Model
from monitor.risk.pretrained import load_pretrained_summary
from monitor.risk.track_record import build_track_record, list_failures
from monitor.service.history_cache import load_snapshot
from monitor.service.report_directory import sync_directory
from monitor.service.scoring import get_scoring_model
from monitor.store.alerts import load_changes
from monitor.store.banks import list_banks
from monitor.store.database import Connection
from monitor.store.forecast_history import (
    load_assessment_history,
    load_forecasts_before,
    load_last_live_forecasts,
    load_monthly_forecasts,
)
from monitor.store.scores import ScoringPurpose

log = logging.getLogger(__name__)

_FINGERPRINT_FILE = "figures/fingerprint"
# How long a closed bank with no filings keeps its page, which messages may link to.
_CLOSED_BANK_RETENTION = timedelta(days=731)


def write_current_report(
    ctx: Context, watchlist: Watchlist, output_directory: Path, health: Health | None = None
) -> None:
    """Call `write_report` with the stored history and the model as of the date of `watchlist`."""
    snapshot = load_snapshot(ctx, watchlist.as_of)
    try:
        model = get_scoring_model(ctx, snapshot)
    except Exception as error:  # the model adds only recomputed trends, and must not block news of licences
        log.warning("Writing the report without the model: %s", describe_error(error))
        model = None
    write_report(ctx, watchlist, snapshot, model, output_directory, health)


def write_report(
    ctx: Context,
    watchlist: Watchlist,
    snapshot: PointInTimeSnapshot,
    model: Model | None,
    output_directory: Path,
    health: Health | None = None,
) -> None:
    """Synchronize `output_directory` with the report of `watchlist`, which does not have to be stored."""
    report, language = _load_report_data(ctx, watchlist, snapshot, model, health), ctx.settings.language
    retention_start = (
        date.max if watchlist.is_replay else watchlist.as_of - timedelta(days=ctx.settings.keep_reports_days)
    )
    # The financials read the database, so they are built in this process while a child renders the pages.
    with start_in_fork(lambda: list(iter_files_with_trends(report, language))) as get_files_with_trends:

        def iter_files() -> Iterator[tuple[str, bytes | None]]:
            yield from _iter_financials_files(ctx, watchlist, snapshot, report.financials, output_directory)
            yield from iter_files_without_trends(report, language)
            yield from get_files_with_trends()

        changed_count = sync_directory(output_directory, iter_files(), retention_start, ctx.check_stop)
    log.debug("Files of the report that changed: %d", changed_count)


def _load_report_data(
    ctx: Context, watchlist: Watchlist, snapshot: PointInTimeSnapshot, model: Model | None, health: Health | None
) -> ReportData:
    financials, pretrained = Financials(snapshot), load_pretrained_summary()
    day, failures = watchlist.as_of, list_failures(snapshot)
    licensed_regns, failed_regns = {bank.regn for bank in watchlist.banks}, {failure.regn for failure in failures}
    with ctx.db.begin_read() as conn:
        entries = _list_banks_as_of(conn, watchlist, snapshot)
        possibly_annulled_regns = {regn for regn, entry in entries.items() if entry.may_be_annulled}
        failures = [
            replace(failure, may_be_annulled=True) if failure.regn in possibly_annulled_regns else failure
            for failure in failures
        ]
        recently_closed_regns = {
            regn
            for regn, entry in entries.items()
            if entry.closed_on and day - entry.closed_on <= _CLOSED_BANK_RETENTION
        }
        former_regns = sorted((recently_closed_regns | financials.row_by_regn.keys()) - licensed_regns)
        live_record, replay_record = (
            _load_track_record(conn, "live", failures, snapshot),
            _load_track_record(conn, "replay", failures, snapshot),
        )
        published_assessments = _load_published_assessments(
            conn, {*former_regns, *(failed_regns & licensed_regns)}, day
        )
        published = [] if watchlist.is_replay else load_last_live_forecasts(conn, list_earlier_months(watchlist), day)
        changes = [] if watchlist.is_replay else load_changes(conn, date.min)
    # For the month in which a bank failed, use the forecast published before the failure.
    published += [failure.forecast for failure in live_record.failures if failure.forecast and not watchlist.is_replay]
    return ReportData(
        watchlist=watchlist,
        snapshot=snapshot,
        model=model,
        rescue_weight=ctx.settings.rescue_weight,
        demo_mode=ctx.settings.fictional,
        bank_entries=entries,
        former_regns=former_regns,
        financials=financials,
        published_forecasts=published,
        published_assessments=published_assessments,
        changes=changes,
        failures=failures,
        live_record=live_record,
        replay_record=replay_record,
        pretrained_summary=pretrained if pretrained.cutoff <= day else None,
        health=health,
        written_at=ctx.now(),
    )


def _iter_financials_files(
    ctx: Context, watchlist: Watchlist, snapshot: PointInTimeSnapshot, financials: Financials, output_directory: Path
) -> Iterator[tuple[str, bytes | None]]:
    """Yield the chart data files. They depend only on filings and licences, so a fingerprint can skip the work."""
    digest = hashlib.sha256(repr((__version__, INDICATORS, AMOUNT_LABELS, FORMULAS)).encode())
    for frame in (snapshot.indicators, snapshot.banks[["name", "kind", "licence", "licence_date"]]):
        digest.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    fingerprint_path, fingerprint = output_directory / _FINGERPRINT_FILE, digest.hexdigest().encode()
    names = [*map(get_financials_path, financials.regns), ACCOUNT_NAMES_PATH]
    if (
        fingerprint_path.exists()
        and fingerprint_path.read_bytes() == fingerprint
        and all((output_directory / name).exists() for name in names)
    ):
        yield from ((name, None) for name in names)
        return
    fingerprint_path.unlink(missing_ok=True)
    # Parsing a raw payload is slow, so filings too old to score are skipped.
    licensed_regns = [bank.regn for bank in watchlist.banks]
    since = (watchlist.data_date or snapshot.day) - timedelta(days=MAX_FILING_AGE_DAYS)
    balances = load_balances(
        financials.group_banks_by_latest_filing(licensed_regns, since),
        lambda form, month, banks: load_report_lines(ctx, form, month, snapshot.day, banks),
    )
    yield from iter_financials_scripts(financials, balances)
    yield _FINGERPRINT_FILE, fingerprint


def _list_banks_as_of(conn: Connection, watchlist: Watchlist, snapshot: PointInTimeSnapshot) -> dict[int, BankEntry]:
    """Return the banks known as of `snapshot`, without the closures dated after it."""
    closed_regns, stored_entries = (
        set(snapshot.closures.regn.tolist()),
        {entry.regn: entry for entry in list_banks(conn)},
    )
    entries = {}
    for regn in sorted(
        {*closed_regns, *snapshot.last_filing_dates.index.tolist(), *(bank.regn for bank in watchlist.banks)}
    ):
        # Missing if its import was undone.
        entry = stored_entries.get(regn) or BankEntry(regn, None, None, None, None, None)
        entries[regn] = (
            entry if regn in closed_regns else replace(entry, closed_on=None, closure=None, may_be_annulled=False)
        )
    return entries


def _load_published_assessments(
    conn: Connection, regns: Collection[int], day: date
) -> dict[int, list[PublishedAssessment]]:
    """Load the last published assessments of `regns` up to `day`, falling back to those of replays."""
    published: dict[int, list[PublishedAssessment]] = {}
    for purpose in ("replay", "live"):
        for regn, assessments in load_assessment_history(conn, purpose, regns, day).items():
            published[regn] = [
                PublishedAssessment(*dated_assessment, purpose == "replay") for dated_assessment in assessments
            ]
    return published


def _load_track_record(
    conn: Connection, purpose: ScoringPurpose, failures: list[Failure], snapshot: PointInTimeSnapshot
) -> TrackRecord:
    monthly = load_monthly_forecasts(conn, purpose, snapshot.day)
    return build_track_record(
        monthly, failures, partial(load_forecasts_before, conn, purpose), snapshot, continuous=purpose == "live"
    )
