"""The input data of one day's report. It contains no subscriber data."""

import logging
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.decisions.outlook import Outlook, compute_sector_outlook
from monitor.decisions.whatif import KeyRateScenario, evaluate_key_rate, get_current_key_rate
from monitor.domain.arrays import FloatArray
from monitor.domain.assessment import Assessment, Reason, Watchlist
from monitor.domain.changes import Change
from monitor.domain.history import PointInTimeSnapshot
from monitor.domain.lookup import BankEntry
from monitor.domain.operations import Health
from monitor.domain.track_record import Failure, Forecast, TrackRecord
from monitor.errors import BankwatchError, describe_error
from monitor.reports.site.financials import Financials
from monitor.reports.site.recent_changes import RecentChanges, build_recent_changes
from monitor.reports.site.trends import RECOMPUTED_MONTHS, Trend, build_reason_series, build_trends
from monitor.risk.assess import compute_pd_trend
from monitor.risk.features import FEATURES
from monitor.risk.model import Model
from monitor.risk.pretrained import PretrainedSummary
from monitor.risk.reasons import select_main_reasons

log = logging.getLogger(__name__)

KEY_RATE_RISE = 5  # percentage points


@dataclass(frozen=True)
class PublishedAssessment:
    """A bank's assessment in the stored watchlist of `day`."""

    day: date
    bank: Assessment
    replayed: bool


@dataclass(frozen=True)
class ReportData:
    """The fields come from the database. The properties do not use it, so a forked process can compute them."""

    watchlist: Watchlist
    snapshot: PointInTimeSnapshot
    model: Model | None
    rescue_weight: float
    demo_mode: bool
    bank_entries: dict[int, BankEntry]  # licensed banks, and banks closed by the as-of date
    former_regns: list[int]  # closed banks that have a page
    financials: Financials
    published_forecasts: list[Forecast]  # of the earlier months in the charts
    published_assessments: dict[int, list[PublishedAssessment]]  # for failed and closed banks, oldest first
    changes: list[Change]  # all recorded changes, oldest first
    failures: list[Failure]  # newest first
    live_record: TrackRecord
    replay_record: TrackRecord
    pretrained_summary: PretrainedSummary | None  # None if the as-of date precedes the backtest's cutoff
    health: Health | None  # None in a replay
    written_at: datetime

    @cached_property
    def bank_names(self) -> dict[int, str]:
        """The name of every bank that has a page, by regn."""
        former_names = {regn: self.bank_entries[regn].name or f"№ {regn}" for regn in self.former_regns}
        return former_names | {bank.regn: bank.name for bank in self.watchlist.banks}

    @cached_property
    def trends(self) -> dict[int, Trend]:
        return build_trends(self.watchlist, self.published_forecasts, self._recomputed_pds)

    @cached_property
    def reason_series(self) -> dict[tuple[int, str], FloatArray]:
        return build_reason_series(self.snapshot, self._recomputed_pds, self.watchlist)

    @cached_property
    def recent_changes(self) -> RecentChanges:
        return build_recent_changes(self.watchlist, self.changes, self.trends, self.failures, self.live_record)

    @cached_property
    def retrospective_reasons(self) -> dict[int, tuple[Reason, ...]]:
        """The reasons for the last filing of each revoked bank that has no published assessment.

        They use the current model, relative to the latest filings of the licensed banks.
        """
        if self.model is None or self._recomputed_pds is None:
            return {}
        regns, snapshot = self._revoked_regns - self.published_assessments.keys(), self.snapshot
        latest = self._recomputed_pds.drop_duplicates("regn", keep="last")
        if not (is_requested := latest.regn.isin(regns).to_numpy()).any():
            return {}
        features, is_peer = latest[list(FEATURES)], latest.regn.isin(snapshot.licensed_banks.index).to_numpy()
        contributions = np.zeros(features.shape)
        contributions[is_requested] = self.model.compute_contributions(features[is_requested])
        filings = snapshot.balance_sheets.loc[latest.index, ["regn", "date"]]
        reasons = select_main_reasons(snapshot, filings, features, contributions, is_peer)
        return {regn: reasons[index] for index, regn in enumerate(latest.regn.tolist()) if regn in regns}

    @cached_property
    def outlook(self) -> Outlook:
        return compute_sector_outlook(self.watchlist, self.snapshot)

    @cached_property
    def key_rate_scenario(self) -> KeyRateScenario | None:
        """The effect of `KEY_RATE_RISE`, or None if there are no scores, no model or no recent key rate."""
        try:
            key_rate = get_current_key_rate(self.snapshot) + KEY_RATE_RISE
            return evaluate_key_rate(self.watchlist, self.snapshot, self.model, key_rate)
        except BankwatchError:
            return None

    @property
    def _revoked_regns(self) -> set[int]:
        return {failure.regn for failure in self.failures} - {bank.regn for bank in self.watchlist.banks}

    @cached_property
    def _recomputed_pds(self) -> pd.DataFrame | None:
        if self.model is None:
            return None
        try:
            return compute_pd_trend(
                self.snapshot, self.model, RECOMPUTED_MONTHS, self._revoked_regns, self.rescue_weight
            )
        except Exception as error:  # whatever makes scoring fail also fails here
            log.warning("Writing the report without recomputed trends: %s", describe_error(error))
            return None
