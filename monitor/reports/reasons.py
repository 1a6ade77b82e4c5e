"""Format score reasons, hard flags and anomalies as text.

A feature code has the form `measure` or `measure.aggregation`.
"""

from datetime import date, timedelta

from monitor.domain.assessment import MAX_FILING_AGE_DAYS, Anomaly, Assessment, Flag, Level, Reason
from monitor.reports.feature_labels import (
    AGGREGATION_LABELS,
    AMOUNT_LABELS,
    FLOW_TEXTS,
    MEASURES_WITHOUT_MEDIAN,
    NEGATIVE_VALUE_TEMPLATES,
    NOTE_TEXTS,
    RATIO_TEXTS,
    REDUCED_FORM_MEASURES,
    SHIFT_TEXTS,
    format_one_decimal,
    format_share,
    format_signed_share,
)
from monitor.reports.language import MISSING, N_, _, format_date, format_month, format_percent, format_roubles, ngettext
from monitor.risk import regulatory_minimums

_PERIOD_LABELS = {
    "3": N_("a month on average over the last quarter"),
    "12": N_("a month on average over the past year"),
    "highest": N_("in one month of the past year"),
    "lowest": N_("in one month of the past year"),
}
_MEDIAN_TEMPLATES = {
    "sector": N_("sector median %(median)s"),
    "banks": N_("median of similar banks %(median)s"),
    "non_banks": N_("median of similar non-banks %(median)s"),
}
# The median of each peer's own highest or lowest month, which need not be the month that the sentence names.
_EXTREME_MEDIAN_TEMPLATES = {
    ("highest", True): N_("a typical bank’s peak is %(median)s"),
    ("lowest", True): N_("a typical bank’s low is %(median)s"),
    ("highest", False): N_("a typical peer’s peak is %(median)s"),
    ("lowest", False): N_("a typical peer’s low is %(median)s"),
}
# measure -> (template for a positive median, template for a negative one)
_UNSIGNED_MEDIAN_TEMPLATES = {
    "liquid_reserve": (
        N_("a typical peer has a surplus of %(median)s"),
        N_("a typical peer has a shortfall of %(median)s"),
    ),
    **dict.fromkeys(
        ("profit", "monthly_profit"),
        (N_("a typical peer has a profit of %(median)s"), N_("a typical peer has a loss of %(median)s")),
    ),
}
_MAX_SOUND_GRADE = 3
_MIN_LONG_STANDING_DAYS = 181  # the shortest span of `OLD_FLAG_MONTHS` in monitor/risk/flags.py
# flag code -> (label, clause template)
_FLAG_TEXTS = {
    "negative_capital": (N_("negative capital"), N_("Capital has been negative %(since)s")),
    "n1_breach": (N_("breach of N1.0"), N_("Capital adequacy (N1.0) has been below the legal minimum %(since)s")),
    "n1_1_breach": (
        N_("breach of N1.1"),
        N_("Common equity Tier 1 adequacy (N1.1) has been below the legal minimum %(since)s"),
    ),
    "n1_2_breach": (N_("breach of N1.2"), N_("Tier 1 adequacy (N1.2) has been below the legal minimum %(since)s")),
    "n4_breach": (N_("breach of N4"), N_("Long-term liquidity (N4) has been above the legal maximum %(since)s")),
    "n15_breach": (N_("breach of N15"), N_("Liquidity (N15) has been below the legal minimum %(since)s")),
    "n2_breach": (N_("breach of N2"), N_("Instant liquidity (N2) has been below the legal minimum %(since)s")),
    "n3_breach": (N_("breach of N3"), N_("Current liquidity (N3) has been below the legal minimum %(since)s")),
    "unpaid_obligations": (N_("unpaid obligations"), N_("It has had material unpaid obligations %(since)s")),
    "missed_filing": (
        N_("missed filing"),
        N_("Other banks have filed, but the Bank of Russia has had no balance sheet of it %(since)s"),
    ),
}


def get_feature_label(code: str) -> str:
    measure, _dot, aggregation = code.partition(".")
    if aggregation not in AGGREGATION_LABELS:
        return _(RATIO_TEXTS[code][0]) if code in RATIO_TEXTS else code
    labels = {name: texts[0] for name, texts in (FLOW_TEXTS | SHIFT_TEXTS).items()} | AMOUNT_LABELS
    label = (
        RATIO_TEXTS[measure][0] if aggregation == "average" and measure in RATIO_TEXTS else labels.get(measure, measure)
    )
    return f"{_(label)}, {_(AGGREGATION_LABELS[aggregation])}"


def format_feature_value(code: str, value: float | None) -> str:
    """Format the `value` of feature `code`, with an explicit sign if the feature is a change."""
    measure, _dot, aggregation = code.partition(".")
    if value is None:
        return MISSING
    if measure in RATIO_TEXTS and aggregation in ("", "average"):
        return RATIO_TEXTS[measure][2](value)
    if aggregation == "surge" or aggregation not in AGGREGATION_LABELS:
        return format_one_decimal(value)
    return format_share(value) if aggregation == "swing" or measure in SHIFT_TEXTS else format_signed_share(value)


def get_reason_label(reason: Reason) -> str:
    label = get_feature_label(_get_filed_code(reason))
    return _("%(item)s (capital estimated)") % {"item": label} if reason.is_capital_estimated else label


def select_displayed_reasons(bank: Assessment) -> list[Reason]:
    """Return the mandatory weaknesses of `bank`, the others by descending `contribution`, then at most one strength.

    The strength is omitted if the bank has a mandatory weakness, a hard flag, an event or an anomaly. A reason that
    duplicates a flag on capital or a regulatory ratio is omitted too, except that a standing breach comes first.
    """
    standing_codes = {_get_flagged_code(flag) for flag in list_standing_breaches(bank)}
    omitted_codes = {_get_flagged_code(flag) for flag in bank.flags} - standing_codes
    reasons = [reason for reason in bank.reasons if reason.code not in omitted_codes]
    mandatory = sorted(
        (reason for reason in reasons if reason.is_mandatory), key=lambda reason: reason.code not in standing_codes
    )
    others = sorted((reason for reason in reasons if not reason.is_mandatory), key=lambda reason: -reason.contribution)
    hides_strength = mandatory or bank.flags or bank.event or bank.anomalies
    strengths = [] if hides_strength else [reason for reason in others if reason.is_strength]
    return [*mandatory, *(reason for reason in others if reason.contribution > 0), *strengths[-1:]]


def list_standing_breaches(bank: Assessment) -> list[Flag]:
    """Return the old flags that recent filings of `bank` confirm, unless a rescue or another event explains them."""
    return [
        flag
        for flag in bank.flags
        if flag.is_long_standing
        and not bank.event
        and flag.code != "missed_filing"
        and flag.report_date
        and ((bank.filing_date or flag.report_date) - flag.report_date).days <= MAX_FILING_AGE_DAYS
    ]


def _get_flagged_code(flag: Flag) -> str:
    return flag.code.removesuffix("_breach").removeprefix("negative_")


def has_only_mild_weaknesses(bank: Assessment) -> bool:
    """Return whether `bank` has weaknesses but is sound, so that they are merely its weakest points."""
    return _is_sound(bank) and any(reason.is_mandatory or reason.contribution > 0 for reason in bank.reasons)


def _is_sound(bank: Assessment) -> bool:
    has_warning_sign = bank.flags or bank.event or bank.anomalies
    return bank.level == Level.NONE and (bank.grade or 0) <= _MAX_SOUND_GRADE and not has_warning_sign


def get_reasons_heading(bank: Assessment) -> str:
    return _("Its weakest points") if _is_sound(bank) else _("Why")


def describe_reasons(bank: Assessment) -> list[str]:
    """Return the text of each displayed reason of `bank`, after a remark if none is a weakness.

    The list is empty only if `bank` is unscored.
    """
    reasons = select_displayed_reasons(bank)
    texts = [describe_reason(reason) for reason in reasons]
    if bank.unscored_reason or (reasons and reasons[0].contribution >= 0):
        return texts
    if bank.flags:
        return [_("Apart from its hard flags, no single figure explains its score.")]
    if _is_sound(bank):
        return [_("None of its figures stands out as weak."), *texts]
    return [_("No single figure explains its score."), *texts]


def describe_reason(reason: Reason) -> str:
    """Describe the bank's value against its peers' median, with a remark if its other figures support one."""
    fact, value = _describe_feature_value(reason), reason.value
    if reason.minimum is not None and value:  # the CBR floors a capital ratio at zero, so that shortfall is unknown
        template = (
            _("%(fact)s, %(points)s points above the legal minimum")
            if value >= reason.minimum
            else _("%(fact)s, %(points)s points below the legal minimum")
        )
        fact = template % {"fact": fact, "points": format_one_decimal(100 * abs(value - reason.minimum))}
    sentences = [f"{fact} ({median_text})." if (median_text := describe_median(reason)) else f"{fact}."]
    if reason.note in NOTE_TEXTS:
        sentences.append(_(NOTE_TEXTS[reason.note]))
    if reason.code == "size":
        sentences.append(_("Small institutions lose their licences far more often."))
    if reason.is_capital_estimated:
        sentences.append(_("Capital is estimated from the balance sheet."))
    text = " ".join(sentences)
    return _("In its favour: %(reason)s") % {"reason": text} if reason.contribution < 0 else text


def describe_median(reason: Reason) -> str:
    """Return the clause that gives the median of `reason`, or an empty string if it has no meaningful one."""
    measure, _dot, aggregation = reason.code.partition(".")
    if reason.median is None or measure in MEASURES_WITHOUT_MEDIAN or aggregation == "drawdown":
        return ""
    if reason.code in ("capital", "capital_to_risk") and (reason.value or 0) < 0:
        return ""
    # The sentence words a loss or a shortfall without a sign, so the median is worded in the same way.
    if (reason.value or 0) < 0 and measure in _UNSIGNED_MEDIAN_TEMPLATES and aggregation not in ("highest", "lowest"):
        return _(_UNSIGNED_MEDIAN_TEMPLATES[measure][reason.median < 0]) % {"median": format_share(abs(reason.median))}
    template = _EXTREME_MEDIAN_TEMPLATES.get(
        (aggregation, reason.peer_group == "sector"), _MEDIAN_TEMPLATES[reason.peer_group]
    )
    return _(template) % {"median": format_feature_value(reason.code, reason.median)}


def _get_filed_code(reason: Reason) -> str:
    """Return the code whose texts name what the filing reports for `reason`, such as profit after tax."""
    if reason.profit_basis:
        return f"{reason.profit_basis}_{reason.code}"
    measure, dot, aggregation = reason.code.partition(".")
    return REDUCED_FORM_MEASURES.get(measure, measure) + dot + aggregation if reason.is_reduced_form else reason.code


def _describe_feature_value(reason: Reason) -> str:
    """Return the clause for the feature value of `reason`.

    A stored reason may refer to a feature that the current model lacks. It is then shown as `code = value`.
    """
    measure, _dot, aggregation = _get_filed_code(reason).partition(".")
    is_negative = reason.value is not None and reason.value < 0
    magnitude_text = format_feature_value(reason.code, reason.value and abs(reason.value)).removeprefix("+")
    values = {
        "value": magnitude_text,
        "when": _describe_period(aggregation, reason.report_date, reason.month_count),
        "item": _(AMOUNT_LABELS.get(measure, measure)),
    }
    if measure in RATIO_TEXTS and aggregation in ("", "average"):
        if is_negative and measure not in NEGATIVE_VALUE_TEMPLATES:
            values["value"] = format_feature_value(reason.code, reason.value)
        clause = (
            _(
                NEGATIVE_VALUE_TEMPLATES[measure]
                if is_negative and measure in NEGATIVE_VALUE_TEMPLATES
                else RATIO_TEXTS[measure][1]
            )
            % values
        )
        return _("%(item)s on a 12-month average") % {"item": clause} if aggregation else clause
    if measure in AMOUNT_LABELS and aggregation == "swing":
        return _("%(item)s swung by about %(value)s a month over the last half-year") % values
    if measure in AMOUNT_LABELS:
        return (
            _("%(item)s fell by %(value)s %(when)s") if is_negative else _("%(item)s rose by %(value)s %(when)s")
        ) % values
    if measure in FLOW_TEXTS:
        return _(FLOW_TEXTS[measure][2 if is_negative else 1]) % values
    if measure in SHIFT_TEXTS:
        return _(SHIFT_TEXTS[measure][2 if aggregation == "surge" else 1]) % values
    return f"{reason.code} = {format_feature_value(reason.code, reason.value)}"


def _describe_period(aggregation: str, filing_date: date | None, month_count: int | None = None) -> str:
    """Describe the period of a feature. A filing covers the month before `filing_date`."""
    if filing_date:
        return _("in %(month)s") % {"month": format_month(filing_date - timedelta(days=1), full=True)}
    if month_count and month_count > 1:
        template = (
            ngettext(
                "a month on average over the last %(n)s month",
                "a month on average over the last %(n)s months",
                month_count,
            )
            if aggregation.startswith("mean")
            else ngettext("over the last %(n)s month", "over the last %(n)s months", month_count)
        )
        return template % {"n": month_count}
    period = _PERIOD_LABELS.get(aggregation.removeprefix("growth").removeprefix("mean"), N_("in the last month"))
    return _(period)


def get_flag_label(flag: Flag) -> str:
    return _(_FLAG_TEXTS[flag.code][0])


def describe_flag(flag: Flag) -> str:
    """Describe `flag` with its last reported value and that value's date, which may precede the latest filing."""
    since_text = (_("since at least %(date)s") if flag.is_left_censored else _("since %(date)s")) % {
        "date": format_date(flag.since)
    }
    clause = _(_FLAG_TEXTS[flag.code][1]) % {"since": since_text}
    if flag.value is None:
        return f"{clause}."
    if flag.code == "negative_capital":
        value = format_roubles(-flag.value * 1000)
        value_template = _("the hole was %(value)s")
    elif flag.code == "unpaid_obligations":
        value, value_template = format_share(flag.value), _("they were %(value)s of assets")
    else:
        value, value_template = format_percent(flag.value / 100, 2), _("it stood at %(value)s")
    values = {"fact": clause, "reading": value_template % {"value": value}, "date": format_date(flag.report_date)}
    if flag.report_date is None:
        return _("%(fact)s; when last reported, %(reading)s.") % values
    if flag.report_date == flag.since:
        text = _("%(fact)s, when %(reading)s.") % values
    else:
        text = _("%(fact)s; when last reported, on %(date)s, %(reading)s.") % values
    if (
        flag.is_long_standing
        and flag.is_left_censored
        and (flag.report_date - flag.since).days < _MIN_LONG_STANDING_DAYS
    ):
        text += " " + _("Its start is unknown; we take it as old, because the bank was already rescued or insolvent.")
    return text


def describe_anomaly(anomaly: Anomaly) -> str:
    code, before, after = anomaly.code, anomaly.before, anomaly.after
    values = {"when": _describe_period("", anomaly.report_date)}
    if code in regulatory_minimums.REGULATORY_RATIOS:
        values |= {
            "item": get_feature_label(code),
            "before": format_percent(before / 100, 1),
            "after": format_percent(after / 100, 1),
        }
        return _("%(item)s fell from %(before)s to %(after)s %(when)s.") % values
    code = REDUCED_FORM_MEASURES.get(code, code) if anomaly.is_reduced_form else code
    values |= {"item": _(AMOUNT_LABELS[code]), "before": format_roubles(before), "after": format_roubles(abs(after))}
    if after < 0:
        return _("%(item)s turned negative %(when)s, from %(before)s to a hole of %(after)s.") % values
    values["value"] = format_share(1 - after / before)
    return _("%(item)s fell by %(value)s %(when)s, from %(before)s to %(after)s.") % values
