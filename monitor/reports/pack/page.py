"""Render the committee report as one HTML file in the current language."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from monitor.decisions.advice import Concern
from monitor.decisions.exposure import Exposure
from monitor.decisions.ladder import BUCKET_MAX_DAYS, FROZEN_BUCKET, build_maturity_ladder
from monitor.decisions.limits import LimitRule
from monitor.decisions.position import BreachKind, Position
from monitor.decisions.stress import SectorStress, compute_stressed_exposure
from monitor.domain.assessment import Assessment, Watchlist
from monitor.domain.holdings import Holding
from monitor.domain.ratings import DEFAULT_RATES
from monitor.reports import credit_loss, decisions, descriptions, exposure_warnings, reasons, stress
from monitor.reports.advice import describe_advice
from monitor.reports.data_warnings import describe_warnings
from monitor.reports.language import MISSING, _, format_number, format_percent
from monitor.reports.pack.deals import describe_deal_kind, list_deal_exceptions
from monitor.reports.pack.filings import FilingSummary, FilingSummaryCache
from monitor.reports.pack.monthly_changes import MonthlyChanges
from monitor.reports.pack.policy import describe_limit_cut, describe_limit_sources
from monitor.reports.reasons import describe_flag
from monitor.reports.rendering import render_template
from monitor.reports.site.indicators import AMOUNT_LABELS, MAX_DISPLAYED_RATIO

MAX_DISPLAYED_DEALS = 5  # keeps each bank on one printed page; the table of deals in breach has no such limit
_MAX_ENTRIES_WITH_ALL_CHARTS = 4
_GROWTH_COLUMNS = ("net_assets", "capital", "liquid_assets", "client_funds")


@dataclass(frozen=True)
class CommitteeReport:
    watchlist: Watchlist
    exposure: Exposure
    monthly_changes: MonthlyChanges
    filing_summaries: FilingSummaryCache
    sector_stress: SectorStress
    demo_mode: bool
    company_name: str


class BankSection(NamedTuple):
    """The template data for one bank's page."""

    position: Position
    previous_assessment: Assessment | None
    change_texts: list[str]
    limit_cut_text: str
    filings: FilingSummary
    deals: list[Holding]  # the largest deals, sorted by remaining term
    other_deals: list[Holding]

    @property
    def chart_count(self) -> int:
        """Two rows of charts, or one if the text leaves no space for the second on the bank's printed page."""
        bank = self.position.bank
        notice_count = len(bank.reasons) + len(bank.flags) + bool(bank.event) if bank else 0
        entry_count = notice_count + len(self.deals) + len(self.position.breaches) + len(self.change_texts)
        return 6 if entry_count <= _MAX_ENTRIES_WITH_ALL_CHARTS else 3


def render_committee_report(report: CommitteeReport) -> str:
    exposure, positions = report.exposure, sorted(report.exposure.positions, key=lambda p: -p.utilization)
    ladder = build_maturity_ladder(positions)
    totals = [sum(bucket_amounts) for bucket_amounts in zip(*ladder.values(), strict=True)]
    unit_size, unit_label = (1e3, _("RUB thousand")) if 0 < exposure.amount < 1e7 else (1e6, _("RUB m"))
    sections = [_build_bank_section(report, position) for position in positions]
    has_growth = any(row.monthly_growth != MISSING for section in sections for row in section.filings.amounts.values())
    stressed_exposure = compute_stressed_exposure(exposure, report.sector_stress)
    stress_texts = stress.summarize_stressed_exposure(report.sector_stress, exposure, stressed_exposure)
    # The table marks each breach, and the first page states the assumptions.
    stated_texts = {
        *exposure_warnings.get_breach_warnings(stressed_exposure),
        *decisions.describe_assumptions(exposure),
    }
    return render_template(
        "pack/pack.html",
        report=report,
        watchlist=report.watchlist,
        exposure=exposure,
        warnings=describe_warnings(report.watchlist),
        attention_items=_list_attention_items(exposure),
        deal_exceptions=list_deal_exceptions(exposure),
        limit_source_texts=describe_limit_sources(exposure),
        stages=list(credit_loss.sum_losses_by_stage(exposure.deal_losses)),
        sections=sections,
        ladder={grade: ladder.get(grade) for grade in (*DEFAULT_RATES, None) if grade or grade in ladder},
        totals=totals,
        stressed_positions={position.regn: position for position in stressed_exposure.positions},
        stress_texts=[text for text in stress_texts if text not in stated_texts and exposure.deal_losses],
        format_ratio=_format_ratio,
        mean_pds=_compute_mean_pds(positions),
        maturity_buckets=_get_maturity_bucket_labels(totals),
        growth_columns={column: _(AMOUNT_LABELS[column]) for column in _GROWTH_COLUMNS if has_growth},
        unit=unit_label,
        format_amount=lambda amount: format_number(None if amount is None else amount / unit_size, 1),
        describe_flag=describe_flag,
        describe_advice=describe_advice,
        describe_deal_kind=describe_deal_kind,
        credit_loss=credit_loss,
        decisions=decisions,
        descriptions=descriptions,
        reasons=reasons,
        stress=stress,
    )


def _format_ratio(ratio: float | None) -> str:
    return f">{format_percent(MAX_DISPLAYED_RATIO)}" if (ratio or 0) > MAX_DISPLAYED_RATIO else format_percent(ratio, 1)


def _list_attention_items(exposure: Exposure) -> list[str]:
    """Return lost and frozen money, then each bank with a concern, a breach or an anomaly, then the rest."""
    lines, stated_breaches = exposure_warnings.get_bank_status_warnings(exposure), set[str]()
    for position in exposure.positions:
        skip_concern = (
            not exposure.scored
            or position.bank is None
            or (position.concern in (Concern.EVENT, Concern.DEFAULT) and position.utilization)
        )
        concern_suffix = (
            "" if position.is_recommendable or skip_concern else f": {decisions.describe_concern(position)}"
        )
        sentences = [] if position.applicable_limit.rule == LimitRule.EVENT else decisions.describe_breaches(position)
        if position.group:  # every member has the breach of its group, which is stated once
            sentences = [sentence for sentence in sentences if sentence not in stated_breaches]
            stated_breaches |= set(sentences) & {
                decisions.describe_breach(decisions.build_breach_payload(position, breach))
                for breach in position.breaches
                if breach.kind == BreachKind.GROUP
            }
        if exposure.scored and position.bank and position.bank.anomalies:
            sentences.append(_("Its newest filing shows a sharp move; see the month’s changes."))
        if sentences or concern_suffix:
            lines.append(" ".join([f"{position.name}{concern_suffix}.", *sentences]))
    return (
        lines + exposure_warnings.get_deal_book_warnings(exposure) + exposure_warnings.get_headroom_warnings(exposure)
    )


def _compute_mean_pds(positions: Sequence[Position]) -> dict[int | None, float]:
    """Return the annual PD of each grade that has cash, weighted by amount."""
    pds_and_weights = defaultdict[int | None, list[tuple[float, float]]](list)
    for position in positions:
        if position.amount and position.pd_curve:
            pds_and_weights[position.grade].append((position.pd_curve.annual_pd, position.amount))
    return {
        grade: fmean([pd for pd, _amount in pairs], [amount for _pd, amount in pairs])
        for grade, pairs in pds_and_weights.items()
    }


def _get_maturity_bucket_labels(totals: Sequence[float]) -> dict[int, str]:
    labels = [
        _("On demand"),
        *(
            _("%(first)s–%(last)s days") % {"first": first + 1, "last": last}
            for first, last in pairwise(BUCKET_MAX_DAYS)
        ),
        _("Over a year"),
    ]
    return dict(enumerate(labels)) | ({FROZEN_BUCKET: _("Frozen")} if totals and totals[FROZEN_BUCKET] else {})


def _build_bank_section(report: CommitteeReport, position: Position) -> BankSection:
    live_deals = (deal for deal in position.deals if deal.amount and deal not in position.expired_guarantees)
    deals_by_amount = sorted(live_deals, key=lambda deal: -(deal.amount or 0.0))
    return BankSection(
        position,
        report.monthly_changes.previous_assessments.get(position.regn),
        report.monthly_changes.describe_changes(position),
        describe_limit_cut(position, report.exposure, report.monthly_changes),
        report.filing_summaries.get_summary(position.regn),
        sorted(deals_by_amount[:MAX_DISPLAYED_DEALS], key=position.get_days_to_maturity),
        deals_by_amount[MAX_DISPLAYED_DEALS:],
    )
