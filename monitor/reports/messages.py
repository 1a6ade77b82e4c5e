"""Build the content of alerts and digests, independently of the delivery channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from monitor.alerts.changes import compute_net_changes
from monitor.domain.assessment import DataQualityWarning, Level, Watchlist
from monitor.domain.changes import Change
from monitor.domain.subscribers import Subscriber
from monitor.reports.data_warnings import describe_warning, describe_warnings, is_incomplete
from monitor.reports.descriptions import get_level_advice, get_level_label
from monitor.reports.digest_sections import (
    Section,
    build_change_sections,
    build_large_bank_sections,
    build_level_sections,
    build_non_bank_section,
    build_own_banks_section,
)
from monitor.reports.entries import BankEntry, ContentCache, RecipientContext
from monitor.reports.language import _, format_date, ngettext, use_language
from monitor.reports.subjects import MAX_SUBJECT_LENGTH, format_alert_subject, format_failure_headline, join_headlines
from monitor.settings import Settings

DigestKind = Literal["summary", "upgrade", "weekly", "replay"]


@dataclass(frozen=True)
class MessageContent:
    """The content of one message, already translated into the subscriber's language."""

    kind: str  # alert, summary, weekly or replay
    subscriber: Subscriber
    subject: str
    title: str
    dateline: str
    warnings: Sequence[str]
    lead: Sequence[BankEntry]  # the own banks that need attention, most severe first; empty if it would only repeat
    sections: Sequence[Section]
    level_legend: Sequence[str]  # explains each alert level that appears in the message
    report_url: str | None


def build_status_event_message(
    subscriber: Subscriber, today: date, changes: Sequence[Change], settings: Settings
) -> MessageContent:
    """Build an alert on licences, events and ratings, without a watchlist."""
    return _build_alert(RecipientContext(subscriber, today, None, settings, ContentCache()), changes)


def build_alert_message(
    subscriber: Subscriber,
    watchlist: Watchlist,
    changes: Sequence[Change],
    settings: Settings,
    cache: ContentCache | None = None,
) -> MessageContent:
    """Build an alert for `changes`. Messages about the same `watchlist` may share a `cache`."""
    recipient = RecipientContext(subscriber, watchlist.as_of, watchlist, settings, cache or ContentCache())
    return _build_alert(recipient, changes)


def build_digest_message(
    kind: DigestKind,
    subscriber: Subscriber,
    watchlist: Watchlist,
    changes: Sequence[Change],
    settings: Settings,
    cache: ContentCache | None = None,
) -> MessageContent:
    """Build a digest of `watchlist` and the `changes` since the last digest, with the subscriber's banks first.

    The counts in the subject are computed from the sections' entries, so the two are always consistent. Digests of the
    same `watchlist` and `changes` may share a `cache`.
    """
    cache = cache or ContentCache()
    recipient = RecipientContext(subscriber, watchlist.as_of, watchlist, settings, cache)
    with use_language(subscriber.language):
        title = {"weekly": _("Weekly watchlist"), "replay": _("Replay")}.get(kind, _("Watchlist summary"))
        net_changes = cache.get_or_build("net changes", lambda: compute_net_changes(changes))
        own_section = build_own_banks_section(recipient, net_changes)
        change_sections, changed_non_banks = build_change_sections(recipient, net_changes)
        large_bank_sections = cache.get_or_build("large banks", lambda: build_large_bank_sections(recipient, watchlist))
        level_sections = build_level_sections(recipient, watchlist, changed_non_banks)
        sections = [
            section
            for section in (own_section, *change_sections, *large_bank_sections, *level_sections)
            if section.entries or section.rows
        ]
        if kind == "weekly" and not change_sections:
            is_unchanged = not (
                is_incomplete(watchlist) or changed_non_banks or net_changes.keys() & subscriber.holdings_by_regn.keys()
            )
            note = _describe_no_changes(subscriber, watchlist)
            section = Section(_("This week"), [], note, headline=_("no changes") if is_unchanged else "")
            sections.insert(bool(own_section.entries), section)
        if kind == "upgrade":
            note = _(
                "bankwatch has a new model and new thresholds, so levels may differ from those that you last saw. "
                "This summary takes the place of an alert for each."
            )
            sections.insert(0, Section("", [], note))
        subject = _format_digest_subject(recipient, watchlist, title, own_section, sections)
        return _compose_message("summary" if kind == "upgrade" else kind, recipient, subject, title, sections)


def add_pack_note(message: MessageContent, *, is_attached: bool) -> MessageContent:
    with use_language(message.subscriber.language):
        if is_attached:
            return replace(message, dateline=message.dateline + " " + _("Your committee pack is attached."))
        warning = _("Your committee pack could not be built this week. The service’s log gives the cause.")
    return replace(message, warnings=[*message.warnings, warning])


def _format_digest_subject(
    recipient: RecipientContext, watchlist: Watchlist, title: str, own_section: Section, sections: Sequence[Section]
) -> str:
    ranked_sections = sorted(sections, key=lambda section: section.headline_rank)
    headlines = [section.headline for section in ranked_sections if section.headline]
    prefix, dated_title = _format_subject_tags(recipient), f"{title}, {format_date(watchlist.as_of)}"
    if own_section.entries and own_section.entries[0].banner:  # first, because an inbox truncates the end
        subject = prefix + format_failure_headline(own_section.entries)[0]
        candidates = (f"{subject}. {dated_title}: {headlines[0]}", f"{subject}. {dated_title}")
        shortest = f"{subject}. {title}"  # without `title`, the digest would look like a repeated alert
        return next((candidate for candidate in candidates if len(candidate) <= MAX_SUBJECT_LENGTH), shortest)
    fallback_headline = _("no current scores") if watchlist.is_stale else _("no bank has reached your level")
    return join_headlines(f"{prefix}{dated_title}: ", headlines or [fallback_headline])


def _build_alert(recipient: RecipientContext, changes: Sequence[Change]) -> MessageContent:
    with use_language(recipient.subscriber.language):
        net_changes = compute_net_changes(changes)
        entries = [recipient.build_entry(regn, bank_changes) for regn, bank_changes in net_changes.items()]
        entries.sort(key=lambda entry: (entry.is_listed_apart, not (entry.is_revoked and entry.is_own_bank)))
        subject = format_alert_subject(_format_subject_tags(recipient), entries, net_changes[entries[0].regn][0])
        sections = [
            Section("", [entry for entry in entries if not entry.is_listed_apart]),
            build_non_bank_section([entry for entry in entries if entry.is_listed_apart]),
        ]
        return _compose_message(
            "alert", recipient, subject, _("Alert"), [section for section in sections if section.entries]
        )


def _describe_no_changes(subscriber: Subscriber, watchlist: Watchlist) -> str:
    if is_incomplete(watchlist):
        return _("We saw no change, but the data is incomplete, so there may be some that we could not see.")
    template = _("No bank’s level changed at %(level)s or above, and no revocation is on record.")
    return template % {"level": get_level_label(subscriber.level)}


def _format_subject_tags(recipient: RecipientContext) -> str:
    tags = ["bankwatch"]
    if recipient.settings.fictional:
        tags.append(_("fictional demo"))
    if recipient.watchlist and is_incomplete(recipient.watchlist):
        tags.append(_("data incomplete"))
    return f"[{', '.join(tags)}] "


def _compose_message(
    kind: str, recipient: RecipientContext, subject: str, title: str, sections: Sequence[Section]
) -> MessageContent:
    watchlist, dateline = recipient.watchlist, _("As of %(day)s.") % {"day": format_date(recipient.as_of)}
    warnings = describe_warnings(watchlist) if watchlist else []
    if recipient.settings.fictional:
        warnings = warnings or [describe_warning(DataQualityWarning("fictional"))]
    if (followed_file := recipient.subscriber.followed_file) and followed_file.error:
        template = _("Your holdings file cannot be read, so your banks and amounts are those of %(day)s.")
        warnings = [template % {"day": format_date(followed_file.loaded_on)}, *warnings]
    if followed_file and kind == "summary":  # its owner may not be the operator who ran `subscribe`
        warnings = [*warnings, *followed_file.warnings]
    if watchlist and watchlist.data_date:
        age_days = (recipient.as_of - watchlist.data_date).days
        dateline += " " + ngettext(
            "The newest filings, of %(day)s, are %(num)s day old.",
            "The newest filings, of %(day)s, are %(num)s days old.",
            age_days,
        ) % {"day": format_date(watchlist.data_date), "num": age_days}
    entries = [entry for section in sections for entry in section.entries if not entry.is_duplicate]
    levels = {entry.level for entry in entries if not entry.advice}
    level_legend = [
        get_level_advice(level) for level in (Level.CRITICAL, Level.WARNING, Level.WATCH) if level in levels
    ]
    if watchlist:
        level_legend.append(
            _("Even at the critical level most banks survive the quarter, and some fail with no warning.")
        )
    lead = [entry for entry in entries if entry.is_own_bank and entry.needs_attention]
    has_unstated_breach = any(text not in entry.change_texts for entry in lead for text in entry.breach_texts)
    return MessageContent(
        kind,
        recipient.subscriber,
        subject,
        title,
        dateline,
        warnings,
        lead if kind != "alert" or len(entries) > 1 or has_unstated_breach else [],
        sections,
        level_legend,
        recipient.build_report_url(),
    )
