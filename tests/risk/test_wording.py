import re
from dataclasses import replace
from datetime import date

import pytest

from monitor.domain.assessment import Anomaly, Flag, Level, Reason, UnscoredReason
from monitor.domain.events import Event, EventKind
from monitor.reports.descriptions import describe_grade, explain_grade, explain_score, format_level
from monitor.reports.language import use_language
from monitor.reports.reasons import (
    describe_anomaly,
    describe_flag,
    describe_reason,
    format_feature_value,
    get_feature_label,
)
from monitor.reports.site.pages import _build_comparison_cells
from monitor.risk.features import FEATURES
from monitor.risk.figures import TOPICS
from tests.alerts.builders import make_scored_bank

FLAG_CODES = ("negative_capital", "n1_breach", "n2_breach", "n3_breach", "unpaid_obligations", "missed_filing")
MARCH, AUGUST = date(2017, 3, 1), date(2017, 8, 1)
CODES = list(FEATURES | TOPICS)


@pytest.mark.parametrize("language", ["en", "ru"])
def test_every_feature_has_a_unique_label_and_sentence(language):
    with use_language(language):
        labels = [get_feature_label(code) for code in CODES]
        sentences = [describe_reason(Reason(code, value, 0.5, 1)) for code in CODES for value in (0.25, -0.25)]
    assert len(set(labels)) == len(CODES) and len(set(sentences[: 2 * len(FEATURES) : 2])) == len(FEATURES)
    assert all(text[0].isupper() and not re.search("[_:=]", text) for text in labels + sentences)
    assert language == "en" or not re.search("[a-z]", "".join(labels + sentences))


@pytest.mark.parametrize(
    ("reason", "sentence"),
    [
        (Reason("liquid_assets", 0.021, 0.11, 1), "Liquid assets are 2.1% of assets (sector median 11%)."),
        (
            Reason("capital_to_minimum", 1.04, 3.52, 1),
            "Capital is 104% of the lowest amount that the law allows a bank.",
        ),
        (Reason("capital", -0.09, 0.2, 1), "Capital is negative, and the hole is 9.0% of assets."),
        (
            Reason("client_funds.growth1", -0.23, 0.01, 1, AUGUST),
            "Clients’ funds fell by 23% in July 2017 (sector median +1.0%).",
        ),
        (
            Reason("provisioning.highest", 0.4, 0.04, 1, date(2017, 1, 1)),
            "Provisions rose by 40% of capital in December 2016 (a typical bank’s peak is +4.0%).",
        ),
        (
            Reason("client_funds.growth12", -0.054, 0.01, 1),  # as earlier releases stored it
            "Clients’ funds fell by 5.4% a month on average over the past year (sector median +1.0%).",
        ),
        (
            Reason("client_funds.change12", -0.49, 0.1, 1, peer_group="non_banks", month_count=7),
            "Clients’ funds fell by 49% over the last 7 months (median of similar non-banks +10%).",
        ),
        (
            Reason("n1", 0.097, 0.116, 0, peer_group="banks", is_mandatory=True, minimum=0.08),
            "Capital adequacy (N1.0) is 9.7%, 1.7 points above the legal minimum (median of similar banks 11.6%).",
        ),
        (
            Reason("retail_deposits", 0.9, None, 1, is_reduced_form=True),
            "Retail deposits and other client accounts (group 408) fund 90% of assets.",
        ),
        (
            Reason("profit", -0.018, 0.009, 1, peer_group="banks", profit_basis="net"),
            "This year’s loss after tax, at an annual rate, is 1.8% of assets (a typical peer has a profit of 0.9%).",
        ),
        (Reason("of_an_older_model", None, 2, 1), "of_an_older_model = – (sector median 2.0)."),
    ],
)
def test_a_reason_gives_the_banks_value_and_the_sectors_median(reason, sentence):
    assert describe_reason(reason) == sentence


def test_panel_formats_a_feature_value_like_its_reason():
    assert [format_feature_value(code, 0.123) for code in ("n1", "capital", "capital.growth1")] == [
        "12.3%",
        "12%",
        "+12%",
    ]


def test_russian_spells_out_a_shortfall():
    with use_language("ru"):
        assert describe_reason(Reason("spare_capital", -0.1, 0.3, 1)).startswith("Капитал ниже установленного минимума")
        assert "сократились на 34% за июль 2017" in describe_reason(Reason("capital.growth1", -0.34, 0, 1, AUGUST))


def test_strength_comes_last_and_is_hidden_by_a_flag_event_or_anomaly():
    strength, weakness = Reason("near_cash", 0.5, 0.2, -0.9, is_strength=True), Reason("n1", 0.09, 0.2, 0.1)
    bank = make_scored_bank(1, 0.01, reasons=(strength, Reason("profit", 0.03, 0.01, -0.2), weakness))
    assert explain_score(bank) == [f"Weakest point: {describe_reason(weakness)}", describe_reason(strength)]
    assert explain_score(replace(bank, level=Level.WATCH))[0] == describe_reason(weakness)
    assert explain_score(bank)[1].startswith("In its favour")
    assert explain_score(replace(bank, reasons=(strength,)))[0] == "None of its figures stands out as weak."
    for distress_fields in (
        {"flags": (Flag("negative_capital", MARCH, is_long_standing=True),)},
        {"event": Event(1, MARCH, EventKind.RESCUE)},
        {"anomalies": (Anomaly("client_funds", AUGUST, 9, 5),)},
    ):
        assert explain_score(replace(bank, **distress_fields)) == [describe_reason(weakness)]


@pytest.mark.parametrize(
    ("fields", "expected_texts"),
    [
        ({}, ["None of its figures stands out as weak."]),
        ({"level": Level.WATCH}, ["No single figure explains its score."]),
        ({"grade": 5}, ["No single figure explains its score."]),
        ({"event": Event(1, MARCH, EventKind.RESCUE)}, ["No single figure explains its score."]),
        ({"anomalies": (Anomaly("client_funds", AUGUST, 9, 5),)}, ["No single figure explains its score."]),
        (
            {"flags": (Flag("n1_breach", MARCH),), "reasons": (Reason("n1", 0.05, 0.2, 0.1),)},
            ["Apart from its hard flags, no single figure explains its score."],
        ),
        ({"unscored_reason": UnscoredReason.UNKNOWN_STATUS}, []),
    ],
)
def test_scored_bank_without_a_citable_weakness_gets_a_remark(fields, expected_texts):
    assert explain_score(replace(make_scored_bank(1, 0.01, reasons=()), **fields)) == expected_texts


def test_flag_description_has_its_start_and_observation_dates():
    assert all("since 1 March 2017" in describe_flag(Flag(code, MARCH)) for code in FLAG_CODES)
    assert all(
        "since at least 1 March" in describe_flag(Flag(code, MARCH, is_left_censored=True)) for code in FLAG_CODES
    )
    assert describe_flag(Flag("n3_breach", MARCH, 45, report_date=MARCH)).endswith("2017, when it stood at 45.00%.")
    assert "the hole was RUB 1.5 bn" in describe_flag(Flag("negative_capital", MARCH, -1.5e6))
    assert describe_flag(Flag("n1_breach", MARCH, 7.99, report_date=AUGUST)).endswith(
        "on 1 August 2017, it stood at 7.99%."
    )


@pytest.mark.parametrize(
    ("anomaly_fields", "sentence"),
    [
        (
            ("client_funds", 1.57e12, 1.211e12),
            "Clients’ funds fell by 23% in July 2017, from RUB 1.6 trn to RUB 1.2 trn.",
        ),
        (("n1", 15.05, 8.28), "Capital adequacy (N1.0) fell from 15.1% to 8.3% in July 2017."),
        (
            ("capital", 2e9, -3e9),
            "Own funds (capital) turned negative in July 2017, from RUB 2.0 bn to a hole of RUB 3.0 bn.",
        ),
    ],
)
def test_anomaly_description_has_its_size_and_month(anomaly_fields, sentence):
    code, before, after = anomaly_fields
    assert describe_anomaly(Anomaly(code, AUGUST, before, after)) == sentence


@pytest.mark.parametrize("basis", ["both", "rating_cap"])
def test_a_blended_pd_far_below_the_forecast_is_shown_with_it(basis):
    bank = make_scored_bank(1, 0.09, blended_pd=0.026, pd_basis=basis)
    assert describe_grade(bank).endswith("(2.6% a year counting its rating; our forecast is 18%).")
    assert "expected losses use the lower figure" in explain_grade(bank)
    assert describe_grade(replace(bank, p_fail_12m=0.03)).endswith("(2.6% a year).")


def test_an_implied_rating_is_not_said_to_raise_the_risk():
    text = explain_grade(make_scored_bank(1, 0.0003, blended_pd=0.001, pd_basis="implied_rating"))
    assert "rests on 0.10% a year, between that forecast and" in text and "raises" not in text


def test_a_long_standing_flag_with_a_short_record_gives_the_reason():
    flag = Flag("n1_1_breach", AUGUST, 0.0, is_long_standing=True, report_date=AUGUST, is_left_censored=True)
    assert describe_flag(flag).endswith("the bank was already rescued or insolvent.")
    for other in (replace(flag, since=date(2017, 2, 1)), replace(flag, is_long_standing=False)):
        assert describe_flag(other).endswith("it stood at 0.00%.")


def test_an_impaired_bank_is_not_labelled_below_thresholds():
    bank, rescue = make_scored_bank(1, 0.001, filing_date=AUGUST), Event(1, MARCH, EventKind.RESCUE)
    negative_capital, breach = (Flag(code, MARCH, 0.0, True, report_date=AUGUST) for code in FLAG_CODES[:2])
    assert format_level(bank) == "below thresholds"
    assert format_level(replace(bank, event=rescue)) == "rescue"
    assert format_level(replace(bank, flags=(breach,))) == "breach of N1.0"
    assert format_level(replace(bank, event=rescue, flags=(breach, negative_capital))) == "negative capital"
    assert format_level(replace(bank, event=rescue, level=Level.CRITICAL)) == "critical"
    css_class, _event, level_label, *_others = _build_comparison_cells(replace(bank, flags=(negative_capital,)))
    assert (css_class, level_label) == ("impaired", "negative capital")
