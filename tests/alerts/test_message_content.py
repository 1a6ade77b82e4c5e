"""Test what messages lead with, how changes are netted, and who is alerted."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.alerts.changes import compute_net_changes, select_subscriber_alerts
from monitor.alerts.status_events import detect_rating_changes
from monitor.domain.assessment import Level
from monitor.domain.changes import Change, ChangeKind, EventChange, GradeChange, LicenceChange
from monitor.domain.events import Event, EventKind
from monitor.domain.holdings import Holding
from monitor.domain.licence import LicenceStatus
from monitor.domain.ratings import Rating
from monitor.domain.subscribers import Subscriber
from monitor.reports.chats import render_chat_message
from monitor.reports.entries import ContentCache
from monitor.reports.mails import render_mail
from monitor.reports.messages import build_alert_message, build_digest_message
from monitor.service.status_events import notify_status_events
from monitor.store.outbox import load_messages_in_state
from monitor.store.schema.sector import ratings
from tests.alerts.builders import TODAY, make_scored_bank, make_unscored_bank, make_watchlist, run_cycles
from tests.alerts.test_alerting import DEPOSITOR, HELD_REGN, SECTOR_SUBSCRIBER, harness  # noqa: F401
from tests.alerts.test_mails import LONG_NAME, SUBSCRIBER, render_weekly_mail

LEVELS = [Level.NONE, Level.WATCH, Level.WARNING, Level.CRITICAL]


def grade_banks(*banks):
    return next(run_cycles(make_watchlist(*banks)))[0]


def make_change(regn, kind, before=Level.NONE, after=Level.NONE, payload=None):
    return Change(TODAY, regn, f"Bank {regn}", kind, before, after, payload=payload)


def test_alert_leads_with_the_most_severe_bank_and_lists_non_banks_apart(ctx):
    watchlist = grade_banks(
        make_scored_bank(1, 0.05), make_scored_bank(2, 0.3), make_scored_bank(3, 0.4, non_bank=True)
    )
    changes = [
        make_change(3, ChangeKind.RAISED, after=Level.CRITICAL),
        make_change(1, ChangeKind.RAISED, after=Level.WATCH),
        make_change(2, ChangeKind.FLAGGED, Level.CRITICAL, Level.CRITICAL),
    ]
    message = build_alert_message(SUBSCRIBER, watchlist, changes, ctx.settings)
    assert message.subject == "[bankwatch] Bank 2 — new hard flag (critical); and 1 more bank"
    assert [[entry.regn for entry in section.entries] for section in message.sections] == [[2, 1], [3]]
    weekly = render_weekly_mail(ctx, SUBSCRIBER, watchlist, changes)
    assert "1 bank at critical, 2 banks worse" in weekly.subject
    assert "Bank 3" not in weekly.text.partition("NON-BANK INSTITUTIONS (1)")[0]


@given(st.lists(st.sampled_from(LEVELS), min_size=2, max_size=8))
def test_level_changes_net_to_one_that_ends_at_the_last_level(levels):
    changes = [
        make_change(1, ChangeKind.RAISED if after.severity > before.severity else ChangeKind.LOWERED, before, after)
        for before, after in zip(levels, levels[1:], strict=False)  # noqa: RUF007
        if before != after
    ]
    for (change,) in compute_net_changes(changes).values():
        assert change.after == levels[-1] and (change.before == levels[0] or levels[0] == levels[-1])
        assert (change.kind == ChangeKind.RAISED) == (change.after.severity > change.before.severity)


def test_weekly_nets_grades_and_does_not_announce_a_retracted_moratorium(ctx):
    moratorium = Event(1, TODAY, EventKind.MORATORIUM)
    changes = [
        make_change(1, ChangeKind.EVENT, payload=EventChange(moratorium)),
        *(make_change(1, ChangeKind.GRADE, payload=GradeChange(grade, grade + 1)) for grade in (2, 3)),
        make_change(1, ChangeKind.CORRECTED, payload=EventChange(None, moratorium)),
    ]
    subscriber = replace(SUBSCRIBER, holdings=(Holding(1, "Bank 1"),))
    mail = render_weekly_mail(ctx, subscriber, grade_banks(make_scored_bank(1, 0.001)), changes)
    assert "!!!" not in mail.text and "moratorium" not in mail.subject and "No such measure is in force" in mail.text
    assert mail.text.count("grade moved") == 1 and "from 2 to 4" in mail.text


def test_lead_gives_each_own_bank_needing_attention_its_excess_and_next_step(ctx):
    holdings = (Holding(1, "Bank 1", 10e6, limit=4e6), Holding(2, "Bank 2", 3e6), Holding(3, "Bank 3", 1e6, limit=2e6))
    watchlist = grade_banks(make_scored_bank(1, 0.001), make_scored_bank(2, 0.3), make_scored_bank(3, 0.001))
    lead = render_weekly_mail(ctx, replace(SUBSCRIBER, holdings=holdings), watchlist, []).text.split("\n\n")[1]
    _title, critical, in_breach = lead.splitlines()
    assert critical.startswith("* Bank 2 — critical. Limit breached by RUB 3.0 m") and "redirect" in critical
    assert "breached by RUB 6.0 m" in in_breach and in_breach.endswith("Move the excess to another bank.")


@pytest.mark.parametrize("language", ["en", "ru"])
def test_subject_names_revoked_own_banks_and_fits_an_inbox(ctx, language):
    holdings = tuple(
        Holding(regn, f"{LONG_NAME} «{name}»", 1e6, closed_on=date(2024, 1, 1), closure="revoked")
        for regn, name in ((1, "Север"), (2, "Юг"))
    )
    subscriber = replace(SUBSCRIBER, language=language, holdings=holdings)
    subject = render_weekly_mail(ctx, subscriber, grade_banks(make_scored_bank(3, 0.3)), []).subject
    assert "«Север», «Юг»" in subject[:50] and len(subject) <= 120


def test_weekly_subject_keeps_its_title_after_long_names_of_revoked_banks(ctx):
    holdings = tuple(Holding(regn, LONG_NAME, 1e6, closed_on=date(2024, 1, 1), closure="revoked") for regn in (1, 2, 4))
    subscriber = replace(SUBSCRIBER, holdings=holdings)
    subject = render_weekly_mail(ctx, subscriber, grade_banks(make_scored_bank(3, 0.3)), []).subject
    assert subject.endswith("licence revoked. Weekly watchlist")


def test_weekly_subject_names_a_new_revocation_before_older_ones(ctx):
    holdings = tuple(
        Holding(regn, f"Bank {regn}", 1e6, closed_on=TODAY - timedelta(days=400 * (regn < 4)), closure="revoked")
        for regn in range(1, 5)
    )
    subscriber = replace(SUBSCRIBER, holdings=holdings)
    changes = [make_change(4, ChangeKind.REVOKED, payload=LicenceChange(LicenceStatus("revoked", TODAY)))]
    assert "Bank 4" in render_weekly_mail(ctx, subscriber, grade_banks(make_scored_bank(9, 0.3)), changes).subject


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("kind", [ChangeKind.ADDED, ChangeKind.ENTERED_TOP_DECILE])
def test_alert_subject_fits_an_inbox_with_a_long_name_and_a_tag(ctx, language, kind):
    watchlist = grade_banks(*(make_scored_bank(regn, 0.3, name="Н" * 60) for regn in range(1000, 1012)))
    holdings = tuple(Holding(bank.regn, bank.name) for bank in watchlist.banks)
    subscriber = replace(SUBSCRIBER, language=language, holdings=holdings)
    changes = [make_change(bank.regn, kind, Level.CRITICAL, Level.CRITICAL) for bank in watchlist.banks]
    settings = ctx.settings.model_copy(update={"fictional": True})
    subject = build_alert_message(subscriber, watchlist, changes, settings).subject
    assert "(№ 10" in subject and len(subject) <= 120


def test_chat_summary_names_every_own_bank_needing_attention(ctx):
    subscriber = Subscriber("desk", holdings=tuple(Holding(regn, f"Bank {regn}", 1e6) for regn in range(1, 9)))
    watchlist = grade_banks(*(make_scored_bank(regn, 0.3) for regn in range(1, 9)))
    text = render_chat_message(build_digest_message("summary", subscriber, watchlist, [], ctx.settings)).text
    assert all(f"(№ {regn})" in text for regn in range(1, 9)) and "not shown" not in text and len(text) < 2000


def test_weekly_lists_the_largest_banks_by_risk_and_disagreements(ctx):
    rating = Rating(2, TODAY, "ACRA", "AAA(RU)")
    watchlist = grade_banks(
        make_scored_bank(1, 0.001, assets=9e12), make_scored_bank(2, 0.03, assets=1e12, rating=rating)
    )
    text = render_weekly_mail(ctx, SUBSCRIBER, watchlist, []).text
    largest, disagreements = (text.partition(title)[2].partition("\n\n")[0] for title in ("FAILURE RISK", "AN AGENCY"))
    assert largest.index("Bank 2") < largest.index("6.0%") < largest.index("Bank 1") and "AAA(RU)" in disagreements


def test_shared_cache_does_not_change_any_message(ctx):
    watchlist, cache = grade_banks(make_scored_bank(1, 0.3), make_scored_bank(2, 0.1)), ContentCache()
    for holdings, language in (((Holding(1, "Bank 1", 7e6),), "en"), ((), "en"), ((Holding(2, "Bank 2"),), "ru")):
        arguments = "weekly", replace(SUBSCRIBER, holdings=holdings, language=language), watchlist, [], ctx.settings
        assert render_mail(build_digest_message(*arguments, cache)) == render_mail(build_digest_message(*arguments))


def test_default_level_alerts_on_watch_only_for_own_banks():
    changes = [make_change(1, kind, after=Level.WATCH) for kind in (ChangeKind.RAISED, ChangeKind.FLAGGED)]
    new_subscriber = replace(SUBSCRIBER, has_default_level=True)
    assert select_subscriber_alerts(new_subscriber, changes) == []
    assert select_subscriber_alerts(replace(new_subscriber, holdings=(Holding(1, ""),)), changes) == changes
    assert select_subscriber_alerts(SUBSCRIBER, changes) == changes


@pytest.mark.parametrize(
    ("history", "expected_action"),
    [
        ([("A(RU)", "stable"), ("A(RU)", "watch")], "watch"),
        ([("A(RU)", "negative"), ("A(RU)", "negative watch")], "watch"),
        ([("A(RU)", "watch"), ("A(RU)", "negative watch")], "outlook"),
        ([("A(RU)", "negative watch"), ("A(RU)", "negative")], None),
        ([("D(RU)", None)], "default"),
        ([("B(RU)", None), ("RD(RU)", None)], "default"),
        ([("CC(RU)", None)], "distress"),
        ([("BB(RU)", None)], None),
    ],
)
def test_rating_actions_are_classified(history, expected_action):
    actions = [Rating(1, TODAY - timedelta(9 - index), "ACRA", *action) for index, action in enumerate(history)]
    (notification,) = detect_rating_changes(actions, {}, (), TODAY)
    assert (notification.payload and notification.payload.action) == expected_action


@pytest.mark.parametrize("age_days", [1, 200])
def test_level_and_grade_raised_by_a_rating_reach_each_reader_once(harness, age_days):  # noqa: F811
    bank, rating = make_scored_bank(HELD_REGN, 0.001), Rating(HELD_REGN, TODAY - timedelta(age_days), "ACRA", "D(RU)")
    harness.run_cycle(bank)
    harness.upsert_row(ratings, regn=HELD_REGN, date=rating.day, agency="ACRA", rating=rating.value, outlook=None)
    notify_status_events(harness.ctx)
    with harness.ctx.db.begin_read() as conn:
        assert len(load_messages_in_state(conn, "waiting")) - harness.read_count == 2 * (age_days == 1)
    sector_mail, own_mail = harness.run_cycle(replace(bank, rating=rating))
    assert (sector_mail.recipient, own_mail.recipient) == (SECTOR_SUBSCRIBER, DEPOSITOR)
    assert "Level raised: critical" in sector_mail.text
    assert "to 6" in own_mail.text and "Place nothing there" in own_mail.text and "in default" in own_mail.subject


def test_weekly_names_the_old_rescues_of_large_banks(ctx):
    scored_rescue, unscored_rescue = (Event(regn, date(2018, 3, 15), EventKind.RESCUE) for regn in (1, 2))
    watchlist = grade_banks(
        make_scored_bank(1, 0.0001, assets=1e12, event=scored_rescue),
        make_unscored_bank(2, assets=1e12, event=unscored_rescue),
        *(make_scored_bank(regn, 0.005, assets=1e11) for regn in range(3, 14)),
    )
    watchlist = replace(watchlist, banks=tuple(replace(bank, filing_date=TODAY) for bank in watchlist.banks))
    text = render_weekly_mail(ctx, SUBSCRIBER, watchlist, []).text
    rows = [line for line in text.splitlines() if line.endswith(". Under a rescue since 15 March 2018.")]
    assert [row.partition(".")[0] for row in rows] == ["Bank 1 (№ 1): rescue", "Bank 2 (№ 2): not scored"]
