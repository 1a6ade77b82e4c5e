"""Build the per-bank entries of a message for one recipient."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from monitor.decisions.advice import Concern, get_advice
from monitor.decisions.exposure import Exposure, compute_exposure
from monitor.decisions.limits import ExposureParameters
from monitor.decisions.position import BreachKind, Position, sum_amounts
from monitor.domain.assessment import Assessment, Level, Watchlist
from monitor.domain.changes import Change, ChangeKind
from monitor.domain.holdings import DealType
from monitor.domain.subscribers import Subscriber
from monitor.reports.advice import describe_advice
from monitor.reports.changes import describe_change, format_headline, get_change_advice
from monitor.reports.decisions import describe_breaches, describe_exposure
from monitor.reports.descriptions import (
    describe_event,
    describe_grade,
    describe_impairment,
    describe_pds,
    describe_rank,
    explain_level,
    explain_score,
    explain_unlicensed,
    explain_unscored,
    get_event_label,
    get_level_label,
)
from monitor.reports.language import _, format_date, format_roubles, get_current_language
from monitor.reports.reasons import describe_anomaly, describe_flag
from monitor.reports.site.paths import get_bank_page_path, get_language_prefix
from monitor.settings import Settings


@dataclass(frozen=True)
class BankEntry:
    regn: int
    name: str
    level: Level | None = None  # None for a closed bank, and in a message built without a watchlist
    is_own_bank: bool = False
    banner: str = ""  # highlighted headline: the recipient's money is lost or frozen
    change_texts: tuple[str, ...] = ()
    status_texts: tuple[str, ...] = ()
    exposure_text: str = ""
    advice: str = ""
    details: tuple[str, ...] = ()  # rendered as secondary text
    primary_reason: str = ""  # shown when the entry is truncated to one line
    url: str | None = None
    needs_attention: bool = False
    is_duplicate: bool = False  # another section has the full entry
    is_revoked: bool = False
    is_non_bank: bool = False
    has_status_change: bool = False  # its licence ended or is in doubt, or an event began
    grade_text: str = ""  # with the probability behind the grade
    breach_texts: tuple[str, ...] = ()  # each with the excess over the limit
    impairment: str = ""  # displayed instead of the label of `level`

    @property
    def is_listed_apart(self) -> bool:
        """Whether it belongs in the section of non-banks, which the subject does not count."""
        return self.is_non_bank and not self.is_own_bank and not self.has_status_change

    @property
    def level_label(self) -> str:
        return self.impairment or (get_level_label(self.level) if self.level else "")

    @property
    def status_label(self) -> str:
        return self.banner or self.level_label

    @property
    def lead_text(self) -> str:
        """Why an own bank needs attention: the excess over its limits, the amount at stake, or else the reason."""
        if self.breach_texts:
            return " ".join(self.breach_texts)
        return self.exposure_text if self.level is None else self.primary_reason

    @property
    def severity(self) -> tuple[int, ...]:
        """A sort key that is highest for the most severe entry."""
        level_severity = self.level.severity if self.level else 0
        return self.is_revoked, bool(self.banner), level_severity, bool(self.breach_texts), self.needs_attention


@dataclass
class ContentCache:
    """Content that is the same for all recipients in one language. Valid for one watchlist and one list of changes."""

    _values: dict[Hashable, Any] = field(default_factory=dict)

    def get_or_build[Value](self, key: Hashable, build_value: Callable[[], Value]) -> Value:
        if (key := (get_current_language(), key)) not in self._values:
            self._values[key] = build_value()
        value: Value = self._values[key]
        return value


@dataclass(frozen=True)
class RecipientContext:
    subscriber: Subscriber
    as_of: date
    watchlist: Watchlist | None
    settings: Settings
    cache: ContentCache

    @cached_property
    def exposure(self) -> Exposure | None:
        parameters = ExposureParameters.from_settings(self.settings)
        return compute_exposure(self.subscriber.holdings, self.watchlist, parameters) if self.watchlist else None

    @cached_property
    def positions(self) -> dict[int, Position]:
        return {position.regn: position for position in self.exposure.positions} if self.exposure else {}

    @cached_property
    def _assessments_by_regn(self) -> dict[int, Assessment]:
        return {bank.regn: bank for bank in self.watchlist.banks} if self.watchlist else {}

    def build_report_url(self, page: str = "index.html") -> str | None:
        """Return the URL of `page` in the recipient's language, or None without `reports_url` or for a replay.

        Replays are not published in the live report.
        """
        if self.settings.reports_url is None or (self.watchlist and self.watchlist.is_replay):
            return None
        language_directory = get_language_prefix(self.subscriber.language, self.settings.language)
        return f"{self.settings.reports_url.removesuffix('/index.html')}/{language_directory}{page}"

    def build_entry(self, regn: int, changes: Sequence[Change] = ()) -> BankEntry:
        """Build the entry for bank `regn`. `changes` must be netted, with the most severe first."""
        if regn in self.subscriber.holdings_by_regn:
            return self._build_entry(regn, changes)
        return self.cache.get_or_build((regn, *changes), lambda: self._build_entry(regn, changes))

    def _build_entry(self, regn: int, changes: Sequence[Change]) -> BankEntry:
        deals, bank = self.subscriber.holdings_by_regn.get(regn, []), self._assessments_by_regn.get(regn)
        change_texts = list(dict.fromkeys(map(describe_change, changes)))
        primary_change = next(filter(get_change_advice, changes), None)
        if deals and deals[0].get_closure_as_of(self.as_of) and not (primary_change and _ends_licence(primary_change)):
            kind = ChangeKind.REVOKED if deals[0].closure == "revoked" else ChangeKind.CLOSED
            primary_change = Change(self.as_of, regn, deals[0].name, kind, Level.UNSCORED, Level.UNSCORED)
        if primary_change and _ends_licence(primary_change):
            bank = None
        if self.watchlist and deals and not bank and all(change.kind == ChangeKind.ADDED for change in changes):
            change_texts.insert(0, explain_unlicensed(deals[0].closed_on, deals[0].closure, self.as_of))

        position = self.positions.get(regn) if deals and bank else None
        breach_texts = tuple(describe_breaches(position)) if position else ()
        needs_attention = bool(
            (self.watchlist and needs_bank_attention(bank, self.watchlist))
            or primary_change
            or breach_texts
            or any(change.kind == ChangeKind.RATING for change in changes)
        )
        banner, advice = (
            (format_headline(primary_change), get_change_advice(primary_change)) if primary_change else ("", "")
        )
        status_texts, details, primary_reason = list[str](), list[str](), ""
        if bank and self.watchlist:
            status_texts, details, primary_reason = self.cache.get_or_build(
                ("assessment", regn), lambda: self._describe_assessment(bank)
            )
            banner = banner or _get_standing_banner(bank)
            concern = get_advice(bank, self.watchlist).concern
            has_advice = concern != Concern.NONE or (changes and not breach_texts)
            if (
                deals
                and has_advice
                and (not primary_change or (primary_change.kind == ChangeKind.EVENT and bank.event))
            ):
                advice = describe_advice(bank, self.watchlist)
        return BankEntry(
            regn,
            bank.name if bank else changes[0].name if changes else deals[0].name,
            bank.effective_level if bank else None,
            is_own_bank=bool(deals),
            banner=banner if deals else "",
            change_texts=tuple(change_texts),
            status_texts=tuple(
                status_text
                for status_text in status_texts
                if not any(status_text in change_text for change_text in change_texts)
            ),
            exposure_text=self._describe_exposure(regn) if deals else "",
            advice=" ".join(filter(None, [advice, _advise_on_excess(position) if position and not banner else ""])),
            details=tuple(details),
            primary_reason=" ".join(
                dict.fromkeys(filter(None, [*change_texts[:1], "" if primary_change else primary_reason]))
            ),
            url=self.build_report_url(get_bank_page_path(regn)),
            needs_attention=needs_attention,
            is_revoked=bool(primary_change and primary_change.kind == ChangeKind.REVOKED),
            is_non_bank=bool(bank and bank.non_bank),
            has_status_change=primary_change is not None,
            grade_text=describe_grade(bank) if bank else "",
            breach_texts=breach_texts,
            impairment=describe_impairment(bank) if bank else "",
        )

    def _describe_assessment(self, bank: Assessment) -> tuple[list[str], list[str], str]:
        """Return (status texts, details, most severe reason) for `bank`."""
        assert self.watchlist is not None
        status_texts = [describe_event(bank.event)] if bank.event else []
        status_texts += [
            describe_flag(flag) for flag in sorted(bank.new_flags, key=lambda flag: flag.since, reverse=True)
        ]
        status_texts += [explain_unscored(bank)] if bank.unscored_reason else []
        status_texts += [describe_anomaly(anomaly) for anomaly in bank.anomalies]
        reasons = explain_score(bank)
        primary_reason = next(iter([*status_texts, *reasons]), "")
        details = [*reasons, *(describe_flag(flag) for flag in bank.flags if flag.is_long_standing)]
        details += filter(None, [explain_level(bank, self.watchlist)])
        if not bank.unscored_reason:
            status_texts.append(describe_pds(bank))
            details.append(describe_rank(bank, self.watchlist))
        details += [_("A non-bank institution.")] if bank.non_bank else []
        return [*status_texts, *filter(None, [describe_grade(bank)])], details, primary_reason

    def _describe_exposure(self, regn: int) -> str:
        if (position := self.positions.get(regn)) and position.bank:
            return describe_exposure(position)
        deals = self.subscriber.holdings_by_regn.get(regn, ())
        amounts = (
            (
                _("You hold %(amount)s there."),
                sum_amounts(deal for deal in deals if deal.deal_type != DealType.GUARANTEE),
            ),
            (
                _("Its guarantees to you: %(amount)s."),
                sum_amounts(deal for deal in deals if deal.deal_type == DealType.GUARANTEE),
            ),
        )
        return " ".join(template % {"amount": format_roubles(amount)} for template, amount in amounts if amount)


def needs_bank_attention(bank: Assessment | None, watchlist: Watchlist) -> bool:
    """Return whether a depositor should look at `bank`, which is None if it is unlicensed.

    Being a non-bank is no reason: it never changes, and such an institution is held for payments.
    """
    if bank is None or bank.anomalies:
        return True
    advice = get_advice(bank, watchlist)
    return not advice.accepts_new_money and advice.concern != Concern.NON_BANK


def _ends_licence(change: Change) -> bool:
    return change.kind in (ChangeKind.REVOKED, ChangeKind.CLOSED)


def _get_standing_banner(bank: Assessment) -> str:
    if bank.event and bank.event.freezes_funds:
        return get_event_label(bank.event.kind)
    return _("rated in default") if bank.rating and bank.rating.is_default else ""


def _advise_on_excess(position: Position) -> str:
    """Return how the breaches of `position` can be resolved, or an empty string if it has none."""
    kinds = {breach.kind for breach in position.breaches}
    if not kinds or position.frozen:
        return ""
    if kinds == {BreachKind.TERM}:
        return _("Renew its deals only for the permitted term.")
    if day := position.locked_over_limit_until:
        return _("Do not renew its deals: maturities bring it within the limit on %(date)s.") % {
            "date": format_date(day)
        }
    if position.guarantees and not (position.amount and kinds & {BreachKind.AMOUNT, BreachKind.GROUP}):
        return _("Ask for another bank's guarantees.")
    if not position.limit:
        return ""
    if position.locked == position.amount:
        return _("All its money is in term deals, so do not renew them.")
    return (
        _("Move the excess out of the group.") if BreachKind.GROUP in kinds else _("Move the excess to another bank.")
    )
