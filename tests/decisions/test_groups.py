"""Test banking groups and guarantees in limits, allocation and placement."""

import csv
from dataclasses import replace
from importlib.resources import files

import pytest

from monitor.decisions.allocation import propose_allocation
from monitor.decisions.exposure import find_alternative_banks
from monitor.decisions.ladder import build_maturity_ladder
from monitor.decisions.limits import ExposureParameters
from monitor.decisions.placement import propose_placement
from monitor.domain.assessment import Level
from monitor.domain.changes import Change, ChangeKind
from monitor.domain.group_names import RUSSIAN_GROUP_NAMES
from monitor.domain.holdings import DealType
from monitor.domain.subscribers import Subscriber
from monitor.reports.decisions import describe_breaches
from monitor.reports.entries import ContentCache, RecipientContext
from monitor.reports.exposure_warnings import get_breach_warnings, get_exposure_warnings, get_group_warnings
from monitor.reports.language import use_language
from monitor.reports.messages import build_alert_message
from monitor.reports.pack.page import _list_attention_items
from monitor.reports.proposals import get_allocation_warnings
from monitor.settings import Settings
from tests.decisions import sector
from tests.decisions.sector import WATCHLIST, make_exposure, make_holding

PARENT, *SUBSIDIARIES = sector.STATE
GROUPED_WATCHLIST = replace(
    WATCHLIST,
    banks=tuple(
        replace(bank, group="North", assets=1e12 if bank.regn == PARENT else 1e9) if bank.regn in sector.STATE else bank
        for bank in WATCHLIST.banks
    ),
)


def make_grouped_exposure(*holdings, **policy):
    return make_exposure(*holdings, watchlist=GROUPED_WATCHLIST, policy={"total": 1000} | policy)


def get_breach_kinds(exposure):
    return {position.regn: [breach.kind for breach in position.breaches] for position in exposure.breached}


def make_guarantee(regn, amount, days=540, **overrides):
    return make_holding(regn, amount, days=days, deal_type=DealType.GUARANTEE, **overrides)


def test_shipped_group_shares_one_cap_in_placement_and_allocation():
    quotes = [make_holding(regn, None, 7) for regn in sector.STATE]
    assert propose_placement(1000, 30, quotes, [], GROUPED_WATCHLIST, ExposureParameters()).unplaced == 750
    exposure = make_grouped_exposure(*(make_holding(regn, 200) for regn in sector.STATE), make_holding(27, 0))
    assert get_breach_kinds(exposure) == {regn: ["group"] for regn in sector.STATE}
    plan = propose_allocation(exposure)
    assert [(transfer.target.regn, transfer.amount) for transfer in plan.transfers] == [(27, 200), (27, 50)]
    assert [(rest.amount, rest.exceeds_explicit_limit) for rest in plan.unallocated] == [(100, False)]


def test_allocation_reports_a_group_breach_that_term_deals_keep():
    plan = propose_allocation(make_grouped_exposure(make_holding(28, 200, days=9), make_holding(29, 200, days=9)))
    assert get_allocation_warnings(plan, GROUPED_WATCHLIST) == [
        "Group North stays over its limit of RUB 250: RUB 400 cannot be moved. Renew no deal there."
    ]


def test_only_member_with_funds_has_one_breach_and_its_group_is_not_suggested():
    exposure = make_grouped_exposure(make_holding(PARENT, 300), make_holding(29, 0))
    assert get_breach_kinds(exposure) == {PARENT: ["amount"]}
    assert 30 not in [position.regn for position in find_alternative_banks(exposure, GROUPED_WATCHLIST)]


@pytest.mark.parametrize(
    ("policy", "parent_fields", "subsidiary_fields", "expected"),
    [
        ({}, {}, {}, [("North", 250)]),
        ({"group_cap": 1}, {}, {}, [("North", 1000)]),
        ({"groups": {"north": 600}}, {}, {}, [("North", 600)]),
        ({"groups": {"north": 600}}, {"group": "Север"}, {}, [("Север", 600)]),
        ({}, {"limit": 300}, {"limit": 200}, [("North", 500)]),
        ({}, {}, {"group": "Separate"}, []),
    ],
)
def test_settings_and_file_override_the_shipped_group(policy, parent_fields, subsidiary_fields, expected):
    holdings = make_holding(PARENT, 200, **parent_fields), make_holding(29, 200, **subsidiary_fields)
    exposure = make_grouped_exposure(*holdings, **policy)
    assert [(group.name, group.limit) for group in exposure.groups] == expected
    assert any("separates banks of group North" in line for line in get_exposure_warnings(exposure)) == (not expected)


def test_bank_in_two_groups_merges_them_under_the_lower_limit():
    holdings = [make_holding(regn, 100, group=name) for regn, name in ((28, "A"), (29, "B"), (30, "A"), (30, "B"))]
    for deals in (holdings, holdings[::-1]):
        [group] = make_exposure(*deals, policy={"groups": {"A": 300, "B": 900}}).groups
        assert (group.name, group.amount, group.limit) == ("A / B", 400, 300)


def test_guarantee_uses_the_limit_but_is_not_cash_and_has_no_term_limit():
    holdings = make_holding(30, 1000), make_guarantee(sector.GRADE_3, 60), make_holding(sector.GRADE_3, 0, 7)
    exposure = make_exposure(*holdings)
    [issuer] = (position for position in exposure.positions if position.guarantees)
    assert (exposure.total, exposure.amount, exposure.guarantees) == (1000, 1000, 60)
    assert (issuer.limit, issuer.headroom, issuer.locked, issuer.breaches) == (100, 40, 0, ())
    assert list(build_maturity_ladder(exposure.positions)) == [1]
    plan = propose_placement(100, 30, holdings[2:], holdings, WATCHLIST, ExposureParameters())
    assert plan.quotes[0].proposed == 110 - 60


@pytest.mark.parametrize("days", [None, 0, 540])
def test_guarantee_is_never_moved_but_displaces_cash(days):
    holdings = make_guarantee(29, 300, days), make_holding(29, 100), make_holding(30, 0)
    plan = propose_allocation(make_exposure(*holdings, policy={"total": 1000}))
    assert (plan.proposed, plan.unallocated) == ((0, 100), ())
    assert "guarantees of RUB 300 stay in breach" in get_allocation_warnings(plan, WATCHLIST)[0]


def test_guarantee_from_grade_4_is_a_breach_unless_the_policy_accepts_it():
    guarantee = make_guarantee(sector.GRADE_4, 10, limit=100)
    assert get_breach_warnings(make_exposure(guarantee)) == [
        "Bank 6. Guarantees of RUB 10 are not acceptable: the policy takes them from grades 1 to 3."
    ]
    assert not make_exposure(guarantee, policy={"guarantee_max_grade": 4}).breached


def test_expired_guarantee_uses_no_limit_and_has_no_loss():
    exposure = make_exposure(make_guarantee(sector.WARNING, 100, days=-1))
    assert (exposure.breached, exposure.expected_loss, exposure.amount) == ((), 0, 0)
    assert get_exposure_warnings(exposure)[0].startswith("Guarantees past their expiry: 1, for RUB 100.")


def test_a_member_with_a_zero_limit_is_not_shown_against_the_group_limit():
    holdings = [make_holding(regn, 200, group="South") for regn in (sector.FROZEN, sector.PRIVATE)]
    frozen, other = make_grouped_exposure(*holdings).positions
    assert [text.partition(" breached")[0] for text in describe_breaches(frozen)] == ["Limit"]
    assert describe_breaches(other)[-1].startswith("Limit of group South breached")


def test_the_next_step_fits_a_group_breach_term_deals_and_guarantees(tmp_path):
    holdings = (make_holding(28, 200), make_holding(29, 200, days=9), make_guarantee(30, 200), make_holding(27, 600))
    subscriber = Subscriber("treasury@example.org", holdings=holdings)
    recipient = RecipientContext(subscriber, sector.DAY, GROUPED_WATCHLIST, Settings(home=tmp_path), ContentCache())
    entries = [recipient.build_entry(holding.regn) for holding in holdings]
    assert [entry.advice for entry in entries] == [
        "Move the excess out of the group.",
        "All its money is in term deals, so do not renew them.",
        "Ask for another bank's guarantees.",
        "Move the excess to another bank.",
    ]
    assert "limit: RUB 250. " in entries[0].exposure_text and "RUB 250, in breach" in entries[3].exposure_text
    change = Change(sector.DAY, 28, "Bank 28", ChangeKind.ENTERED_TOP_DECILE, Level.NONE, Level.NONE)
    [lead] = build_alert_message(subscriber, GROUPED_WATCHLIST, [change], recipient.settings).lead
    assert "North breached by RUB 350" in lead.lead_text


def test_domestic_groups_have_russian_names_and_a_limit_set_under_one_applies():
    owners = csv.DictReader((files("monitor.store") / "reference/owners.csv").read_text(encoding="utf-8").splitlines())
    assert {row["group"] for row in owners if "foreign" not in row["owner_kind"]} == RUSSIAN_GROUP_NAMES.keys()

    watchlist = replace(WATCHLIST, banks=tuple(replace(bank, group="VTB") for bank in WATCHLIST.banks))
    holdings, policy = [make_holding(regn, 200) for regn in sector.STATE], {"groups": {"втб": 100}}
    exposure = make_exposure(*holdings, watchlist=watchlist, policy=policy)
    with use_language("ru"):
        assert "«ВТБ»" in describe_breaches(exposure.positions[0])[-1]
    renamed = make_exposure(replace(holdings[0], group="ВТБ"), *holdings[1:], watchlist=watchlist, policy=policy)
    for result in (exposure, renamed):
        assert [(group.limit, group.amount) for group in result.groups] == [(100, 200 * len(holdings))]
        assert get_group_warnings(result) == []


def test_the_committee_report_states_a_group_breach_once_even_if_the_first_member_is_frozen():
    holdings = [make_holding(regn, 200, group="South") for regn in (sector.FROZEN, sector.PRIVATE, 28)]
    assert " ".join(_list_attention_items(make_grouped_exposure(*holdings))).count("Limit of group South") == 1
