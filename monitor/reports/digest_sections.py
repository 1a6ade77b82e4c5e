"""Build the sections of a summary or weekly watchlist."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from monitor.domain.assessment import WATCHLIST_TOP_SHARE, Assessment, Level, Watchlist
from monitor.domain.changes import Change, ChangeKind
from monitor.reports.decisions import summarize_exposure
from monitor.reports.descriptions import (
    describe_disagreement,
    describe_event,
    describe_impairment,
    explain_unscored,
    format_failure_pd,
    get_level_label,
)
from monitor.reports.entries import BankEntry, RecipientContext
from monitor.reports.exposure_warnings import get_unscored_warnings
from monitor.reports.language import _, ngettext
from monitor.reports.large_banks import list_disagreements_stricter_first, list_largest_banks
from monitor.reports.site.paths import get_bank_page_path

_MAX_ROWS = 10
_MAX_CHANGES_PER_BANK = 3
_STATUS_KINDS = (ChangeKind.EVENT, ChangeKind.LICENCE_STATUS_UNKNOWN, ChangeKind.CLOSED, ChangeKind.CORRECTED)
_WORSE_KINDS = (ChangeKind.RAISED, ChangeKind.FLAGGED, ChangeKind.UNSCORED)
_BETTER_KINDS = (ChangeKind.LOWERED, ChangeKind.SCORED)

type NetChanges = Mapping[int, Sequence[Change]]  # by regn; the most severe bank and change come first


@dataclass(frozen=True)
class Section:
    title: str
    entries: Sequence[BankEntry]
    note: str = ""
    rows: Sequence[BankEntry] = ()  # always rendered as one line each, with `primary_reason`
    headline: str = ""  # its summary for the subject line
    headline_rank: int = 0  # the subject leads with the lowest


def build_own_banks_section(recipient: RecipientContext, net_changes: NetChanges) -> Section:
    """Build the section of the subscriber's banks, most severe first, with exposures where amounts are known."""
    exposure = recipient.exposure
    assert exposure is not None
    entries = [
        recipient.build_entry(regn, net_changes.get(regn, ())[:_MAX_CHANGES_PER_BANK]) for regn in recipient.positions
    ]
    # The subject names only the first few, so this week's revocation precedes older ones.
    entries.sort(key=lambda entry: (entry.severity, entry.regn in net_changes), reverse=True)
    count = sum(entry.needs_attention for entry in entries)
    headline = ngettext("%(n)s of your banks needs attention", "%(n)s of your banks need attention", count)
    notes = get_unscored_warnings(exposure) + summarize_exposure(exposure) if exposure.amount else []
    return Section(_("Your banks"), entries, " ".join(notes), headline=headline % {"n": count} if count else "")


def build_change_sections(
    recipient: RecipientContext, net_changes: NetChanges
) -> tuple[list[Section], list[BankEntry]]:
    """Return the sections of changed banks, each under its most severe net change, and the changed non-banks."""
    min_severity, own_regns = recipient.subscriber.level.severity, recipient.subscriber.holdings_by_regn
    listed_kinds = {ChangeKind.REVOKED, *_STATUS_KINDS, *_WORSE_KINDS, *_BETTER_KINDS}
    entries_with_kinds, non_bank_entries = [], []
    for regn, changes in net_changes.items():
        kinds = [
            change.kind
            for change in changes
            if change.kind in listed_kinds
            and (
                change.kind not in (ChangeKind.RAISED, ChangeKind.LOWERED)
                or max(change.before.severity, change.after.severity) >= min_severity
            )
        ]
        if not kinds:
            continue
        entry = recipient.build_entry(regn, changes[:_MAX_CHANGES_PER_BANK])
        if entry.is_listed_apart:
            non_bank_entries.append(entry)
        else:
            entries_with_kinds.append((replace(entry, is_duplicate=True) if regn in own_regns else entry, kinds[0]))

    def collect_entries(*kinds: ChangeKind) -> list[BankEntry]:
        return [entry for entry, kind in entries_with_kinds if kind in kinds]

    revoked, changed = collect_entries(ChangeKind.REVOKED), collect_entries(*_STATUS_KINDS)
    worse, better = collect_entries(*_WORSE_KINDS), collect_entries(*_BETTER_KINDS)
    sections = [
        (_("Licences revoked"), revoked, ngettext("%(n)s licence revoked", "%(n)s licences revoked", len(revoked)), 1),
        (
            _("Rescues, moratoria and other changes of status"),
            changed,
            ngettext("%(n)s bank changed status", "%(n)s banks changed status", len(changed)),
            2,
        ),
        (_("Worse"), worse, ngettext("%(n)s bank worse", "%(n)s banks worse", len(worse)), 4),
        (_("Better"), better, ngettext("%(n)s bank better", "%(n)s banks better", len(better)), 8),
    ]
    return [
        Section(title, entries, headline=template % {"n": len(entries)}, headline_rank=rank)
        for title, entries, template, rank in sections
        if entries
    ], non_bank_entries


def build_large_bank_sections(recipient: RecipientContext, watchlist: Watchlist) -> list[Section]:
    """Build the sections of the largest banks by failure risk, and of disagreements with the rating agencies."""
    if watchlist.is_stale:
        return []

    def build_row(bank: Assessment, text: str) -> BankEntry:
        url = recipient.build_report_url(get_bank_page_path(bank.regn))
        return BankEntry(
            bank.regn,
            bank.name,
            bank.effective_level,
            primary_reason=text,
            url=url,
            impairment=describe_impairment(bank),
        )

    largest = list_largest_banks(watchlist)
    riskiest = [bank for bank in largest if not bank.unscored_reason][:_MAX_ROWS]
    others = [bank for bank in largest if bank not in riskiest and (bank.unscored_reason or describe_impairment(bank))]
    risk_rows = [build_row(bank, _describe_failure_risk(bank)) for bank in (*riskiest, *others)]
    risk_note = _(
        "The riskiest of the %(count)s largest banks, by the risk of a rescue, moratorium or revocation within a year."
    ) % {"count": len(largest)}
    disagreements = list_disagreements_stricter_first(watchlist)
    disagreement_note = _("Our own grade is two or more steps from the rating. Those where we are stricter come first.")
    if len(disagreements) > _MAX_ROWS:
        disagreement_note += " " + _("Shown: %(shown)s of %(count)s.") % {
            "shown": _MAX_ROWS,
            "count": len(disagreements),
        }
    disagreement_rows = [build_row(item.bank, describe_disagreement(item)) for item in disagreements[:_MAX_ROWS]]
    return [
        Section(_("The largest banks by failure risk"), [], risk_note, risk_rows),
        Section(_("Where we disagree with an agency"), [], disagreement_note, disagreement_rows),
    ]


def build_level_sections(
    recipient: RecipientContext, watchlist: Watchlist, changed_non_banks: Sequence[BankEntry]
) -> list[Section]:
    """Build a section for each level from the subscriber's up, then those of notable, unscored and non-banks."""
    min_severity, own_regns = recipient.subscriber.level.severity, recipient.subscriber.holdings_by_regn
    institutions = () if watchlist.is_stale else watchlist.banks
    banks = [bank for bank in institutions if not bank.non_bank]

    def build_entries(selected_banks: Iterable[Assessment]) -> list[BankEntry]:
        entries = (recipient.build_entry(bank.regn) for bank in selected_banks)
        return [replace(entry, is_duplicate=True) if entry.regn in own_regns else entry for entry in entries]

    sections = []
    for level, rank in ((Level.CRITICAL, 3), (Level.WARNING, 5), (Level.WATCH, 6)):
        if level.severity >= min_severity:
            entries = build_entries(bank for bank in banks if bank.effective_level is level)
            values = {"n": len(entries), "level": get_level_label(level)}
            headline = ngettext("%(n)s bank at %(level)s", "%(n)s banks at %(level)s", len(entries)) % values
            sections.append(Section(_("At %(level)s") % values, entries, headline=headline, headline_rank=rank))
    below_level = [bank for bank in banks if bank.effective_level.severity < min_severity]
    riskiest_regns = {bank.regn for bank in watchlist.get_riskiest_banks(WATCHLIST_TOP_SHARE)}
    notable = build_entries(
        bank for bank in below_level if not bank.unscored_reason and (bank.regn in riskiest_regns or bank.new_flags)
    )
    unscored = build_entries(bank for bank in below_level if bank.unscored_reason)
    unscored_headline = ngettext("%(n)s bank not scored", "%(n)s banks not scored", len(unscored)) % {
        "n": len(unscored)
    }
    listed_regns = {*own_regns, *(entry.regn for entry in changed_non_banks)}
    non_banks = build_entries(
        bank
        for bank in institutions
        if bank.non_bank
        and bank.regn not in listed_regns
        and (bank.effective_level.severity >= min_severity or bank.new_flags or bank.unscored_reason)
    )
    return [
        *sections,
        Section(_("The riskiest and flagged banks below your level"), notable),
        Section(_("Not scored, which is not the same as safe"), unscored, headline=unscored_headline, headline_rank=7),
        build_non_bank_section(
            sorted([*changed_non_banks, *non_banks], key=lambda entry: entry.severity, reverse=True)
        ),
    ]


def build_non_bank_section(entries: Sequence[BankEntry]) -> Section:
    return Section(_("Non-bank institutions"), entries)


def _describe_failure_risk(bank: Assessment) -> str:
    text = explain_unscored(bank) or _("Risk of failure: %(p)s.") % {"p": format_failure_pd(bank)}
    return f"{text} {describe_event(bank.event)}" if bank.event else text
