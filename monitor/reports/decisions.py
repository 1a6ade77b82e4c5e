"""Format exposures and limits as text for commands, pages and messages."""

from collections import defaultdict

from monitor.decisions.advice import Concern
from monitor.decisions.credit_loss import DAYS_PER_YEAR
from monitor.decisions.exposure import Exposure
from monitor.decisions.limits import LimitRule
from monitor.decisions.position import Breach, BreachKind, Position
from monitor.domain.changes import LimitBreach
from monitor.reports.descriptions import get_event_label, get_grade_label, get_group_label, get_level_label
from monitor.reports.exports import TableData
from monitor.reports.language import (
    N_,
    _,
    format_date,
    format_number,
    format_percent,
    format_probability,
    format_roubles,
    ngettext,
)

_CONCERN_LABELS = {
    Concern.REVOKED: N_("licence revoked"),
    Concern.UNLICENSED: N_("no licence"),
    Concern.DEFAULT: N_("in default"),
    Concern.UNSCORED: N_("not scored"),
    Concern.UNVERIFIED: N_("no current score"),
    Concern.FLAGGED: N_("flagged"),
    Concern.ELEVATED: N_("among the riskiest tenth"),
    Concern.NON_BANK: N_("non-bank institution"),
    Concern.RATING_ONLY: N_("graded by its rating alone"),
}
_RULE_LABELS = {
    LimitRule.FILE: N_("set in the file"),
    LimitRule.STALE: N_("the data is out of date"),
    LimitRule.UNLICENSED: N_("no licence"),
    LimitRule.DEFAULT: N_("in default"),
    LimitRule.EVENT: N_("rescue, moratorium or administration"),
    LimitRule.LEVEL: N_("at warning or above"),
    LimitRule.UNSCORED: N_("not scored"),
    LimitRule.MIN_RATING: N_("no rating as high as the minimum"),
    LimitRule.MIN_CAPITAL: N_("capital below the minimum"),
    LimitRule.GRADE: N_("grade %(grade)s"),
    LimitRule.CAPITAL: N_("share of the bank's capital"),
    LimitRule.UNKNOWN_CAPITAL: N_("capital unknown, so the legal minimum is assumed"),
}


def format_exposure_amount(amount: float | None) -> str:
    """Format a holding or limit in millions from RUB 100 m up, so that it reconciles: 1,249 m, not "1.2 bn"."""
    if amount is None or abs(amount) < 1e8:
        return format_roubles(amount)
    return _("RUB %(n)s m") % {"n": format_number(amount / 1e6, int(round(amount / 1e5) % 10 > 0))}


def describe_concern(position: Position) -> str:
    if position.concern in _CONCERN_LABELS or position.bank is None:
        return _(_CONCERN_LABELS[position.concern])
    if position.concern == Concern.HIGH_RISK and position.grade:
        return get_grade_label(position.grade)
    return (
        get_event_label(position.bank.event.kind)
        if position.bank.event
        else get_level_label(position.bank.effective_level)
    )


def describe_rule(rule: LimitRule, grade: int | None) -> str:
    return _(_RULE_LABELS[rule]) % {"grade": grade}


def describe_binding_constraint(position: Position) -> str:
    """Describe the rule that sets the limit of `position`, and its group limit if that leaves less headroom."""
    rule = describe_rule(position.applicable_limit.rule, position.grade)
    if position.group and position.bound_by_group:
        return _("%(rule)s; the limit of group %(group)s binds") % {
            "rule": rule,
            "group": get_group_label(position.group.name),
        }
    return rule


def describe_locked_amount(position: Position) -> str:
    """Return a clause on the frozen or term-locked amount of `position`, or an empty string if there is none."""
    values = {"amount": format_exposure_amount(position.locked), "date": format_date(position.locked_until)}
    if not position.locked:
        return ""
    if position.frozen:
        return _("%(amount)s is frozen") % values
    if (first_maturity := position.term_deals[0].maturity) == position.locked_until:
        return _("%(amount)s is locked until %(date)s") % values
    return _("%(amount)s is locked in deals that mature from %(first)s to %(date)s") % (
        values | {"first": format_date(first_maturity)}
    )


def describe_exposure(position: Position) -> str:
    """Describe the amounts, expected loss, PD and limit of `position`. Return an empty string if it has no amount."""
    if not position.utilization:
        return ""
    values = {
        "amount": format_exposure_amount(position.amount),
        "guarantees": format_exposure_amount(position.guarantees),
        "locked": describe_locked_amount(position),
        "limit": format_exposure_amount(position.limit),
        "p": format_probability(position.pd_curve.annual_pd if position.pd_curve else None),
    }
    sentences = []
    if position.amount:
        sentences.append(
            _("You hold %(amount)s, of which %(locked)s.") if position.locked else _("You hold %(amount)s.")
        )
    if position.guarantees:
        sentences.append(_("You hold its guarantees for %(guarantees)s."))
    if position.expected_loss is None:
        sentences.append(_("Its expected loss is unknown."))
    elif position.bank is None or position.limit is None:
        sentences.append(_("Expected loss: %(loss)s."))
    elif any(breach.kind == BreachKind.AMOUNT for breach in position.breaches):
        sentences.append(_("Expected loss: %(loss)s; limit: %(limit)s, in breach."))
    else:
        sentences.append(_("Expected loss: %(loss)s; limit: %(limit)s."))
    if position.expected_loss is not None and position.bank:
        sentences.append(_("The loss assumes a risk of %(p)s a year."))
    text = " ".join(sentences) % (values | {"loss": format_roubles(position.expected_loss)})
    return " ".join([text, *describe_mergers(position)])


def describe_limit(position: Position) -> str:
    """Describe the limit of a `position` that has no amount."""
    if position.limit is None:
        return _("No money is listed there, and no limit can be given.")
    values = {
        "limit": format_exposure_amount(position.limit),
        "rule": describe_rule(position.applicable_limit.rule, position.grade),
    }
    return _("No money is listed there. Limit: %(limit)s (%(rule)s).") % values


def describe_policy(exposure: Exposure) -> list[str]:
    policy, cap = exposure.parameters.policy, exposure.parameters.cap
    values = {
        "shares": ", ".join(
            format_percent(cap * share, int(round(cap * share * 1000) % 10 > 0)) for share in policy.shares
        ),
        "days": ", ".join(map(str, policy.max_days)),
        "capital": format_percent(policy.capital_share, int(round(policy.capital_share * 1000) % 10 > 0)),
        "total": format_exposure_amount(exposure.total),
        "rating": policy.min_rating,
        "grade": policy.guarantee_max_grade,
        "least": format_roubles(policy.min_capital),
    }
    sentences = [
        _(
            "Grades 1 to 6 may hold %(shares)s of the total, for %(days)s days, "
            "and no bank more than %(capital)s of its capital."
        ),
        _("The total is %(total)s.") if exposure.total else _("No total is given, so only capital sets the limits."),
    ]
    if exposure.groups:
        sentences.append(_("The banks of a group share one limit."))
    if exposure.guarantees:
        sentences.append(_("Guarantees use their bank's limit, and are acceptable from grades 1 to %(grade)s."))
    sentences += [_("The lowest rating allowed is %(rating)s.")] if policy.min_rating else []
    sentences += [_("The least capital allowed is %(least)s.")] if policy.min_capital else []
    return [*(sentence % values for sentence in sentences), _("This is an internal policy, not a regulation.")]


def build_breach_payload(position: Position, breach: Breach) -> LimitBreach:
    """Return `breach` as the payload of a `Change`."""
    group = position.group.name if position.group else None
    return LimitBreach(
        breach.kind, breach.actual, breach.allowed, position.applicable_limit.rule, position.grade, group
    )


def describe_breach(breach: LimitBreach) -> str:
    if breach.kind == BreachKind.GUARANTEE:
        template = _("Guarantees of %(amount)s are not acceptable: the policy takes them from grades 1 to %(grade)s.")
        return template % {"amount": format_exposure_amount(breach.actual), "grade": int(breach.allowed)}
    if breach.kind == BreachKind.TERM:
        if not breach.allowed:
            return _("Term limit breached: the policy allows no term deal there.")
        return ngettext(
            "Term limit breached: a deal has %(held)s day to run, and grade %(grade)s allows %(allowed)s.",
            "Term limit breached: a deal has %(held)s days to run, and grade %(grade)s allows %(allowed)s.",
            int(breach.actual),
        ) % {"held": breach.actual, "allowed": breach.allowed, "grade": breach.grade}
    values = {
        "held": format_exposure_amount(breach.actual),
        "allowed": format_exposure_amount(breach.allowed),
        "excess": format_exposure_amount(breach.actual - breach.allowed),
        "rule": describe_rule(LimitRule(breach.rule), breach.grade),
        "group": get_group_label(breach.group or ""),
    }
    if breach.kind == BreachKind.GROUP:
        return _("Limit of group %(group)s breached by %(excess)s: %(held)s held against %(allowed)s.") % values
    return _("Limit breached by %(excess)s: %(held)s held against %(allowed)s (%(rule)s).") % values


def describe_breaches(position: Position) -> list[str]:
    """Describe each breach of `position`. An unlicensed bank yields none, because its closure is reported instead.

    A bank whose own limit is 0 yields no group breach: the group's limit would suggest that some money may stay.
    """
    return [
        describe_breach(build_breach_payload(position, breach))
        for breach in position.breaches
        if position.bank and (breach.kind != BreachKind.GROUP or position.limit != 0)
    ]


def describe_breaches_by_bank(exposure: Exposure) -> list[str]:
    return [
        " ".join([f"{position.name}.", *breach_texts])
        for position in exposure.breached
        if (breach_texts := describe_breaches(position))
    ]


def build_exposure_table(exposure: Exposure) -> TableData:
    """Return the table of the `exposure` command, with one row per bank."""
    columns = ["regn", "name", "amount", "p_12m", "expected_loss", "note", "grade", "limit", "headroom", "breach"]
    return [*columns, "charged", "max_days", "locked", "locked_until", "guarantees", "group"], [
        [
            *(
                position.regn,
                position.name,
                position.amount,
                position.p_12m,
                round_amount(position.expected_loss),
                describe_concern(position),
            ),
            *(
                position.grade,
                position.limit,
                position.headroom,
                " ".join(breach.kind for breach in position.breaches) or None,
            ),
            *(position.blended_pd, position.applicable_limit.max_days, position.locked, position.locked_until),
            *(position.guarantees, position.group.name if position.group else None),
        ]
        for position in exposure.positions
    ]


def round_amount(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 2)


def describe_mergers(position: Position) -> list[str]:
    """Describe the amounts of `position` that the holdings list under banks that it has absorbed."""
    amounts = defaultdict[tuple[str, str], float](float)
    for deal in position.deals:
        if deal.predecessor and deal.amount:
            amounts[deal.predecessor.name, format_date(deal.predecessor.merged_on)] += deal.amount
    template = _("%(bank)s merged on %(date)s. The %(amount)s listed under it counts against %(successor)s.")
    return [
        template % {"bank": name, "date": day, "amount": format_exposure_amount(amount), "successor": position.name}
        for (name, day), amount in amounts.items()
    ]


def summarize_exposure(exposure: Exposure) -> list[str]:
    if exposure.expected_loss is None:
        return describe_amount_adjustments(exposure)
    amount_text = format_exposure_amount(exposure.amount + exposure.guarantees)
    values = {"loss": format_roubles(exposure.expected_loss), "amount": amount_text}
    template = N_("Expected loss within 12 months: %(loss)s of %(amount)s.")
    if any(loss.horizon_days != DAYS_PER_YEAR for position in exposure.positions for loss in position.deal_losses):
        template = N_("Expected credit loss over each deal's IFRS 9 horizon: %(loss)s of %(amount)s.")
    lines = [_(template) % values]
    if exposure.guarantees:
        template = _("That includes guarantees of %(amount)s, which use their banks' limits but are not cash.")
        lines.append(template % {"amount": format_exposure_amount(exposure.guarantees)})
    return [*lines, *describe_assumptions(exposure)]


def describe_assumptions(exposure: Exposure) -> list[str]:
    """Describe the loss given default, deposit insurance and amount adjustments behind `exposure`."""
    template = N_("A failure is taken to cost %(share)s of the amount, with no deposit insurance.")
    if exposure.parameters.insured:
        template = N_("A failure is taken to cost %(share)s of what deposit insurance does not cover.")
    return [
        _(template) % {"share": format_percent(exposure.parameters.loss_given_default)},
        *describe_amount_adjustments(exposure),
    ]


def describe_amount_adjustments(exposure: Exposure) -> list[str]:
    """Describe how amounts differ from the holdings file: currency conversion and the exclusion of frozen money."""
    lines = _describe_exchange_rates(exposure)
    if exposure.scored and exposure.guarantees and exposure.total is None:
        lines.append(_("No total is given, so only capital sets the limits."))
    if (
        exposure.scored
        and exposure.total
        and exposure.unfrozen < exposure.amount
        and not exposure.parameters.policy.total
    ):
        lines.append(
            _("Limits are shares of %(total)s, which leaves out frozen money.")
            % {"total": format_exposure_amount(exposure.total)}
        )
    return lines


def _describe_exchange_rates(exposure: Exposure) -> list[str]:
    deals = (deal for position in exposure.positions for deal in position.deals if deal.rate_date)
    template = _("%(currency)s is converted at %(rate)s roubles, the Bank of Russia's rate stored for %(date)s.")
    return [
        template % {"currency": currency, "rate": format_number(rate, 4), "date": format_date(rate_date)}
        for currency, rate, rate_date in dict.fromkeys((d.currency, d.exchange_rate, d.rate_date) for d in deals)
    ]
