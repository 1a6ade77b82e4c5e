"""Build the warnings about an exposure: on its banks, its deal book and its limits."""

from collections import defaultdict

from monitor.decisions.advice import Action, Concern
from monitor.decisions.exposure import Exposure
from monitor.decisions.position import BankGroup
from monitor.reports.decisions import (
    describe_breaches_by_bank,
    describe_concern,
    describe_mergers,
    format_exposure_amount,
)
from monitor.reports.descriptions import describe_event, get_group_label
from monitor.reports.language import (
    _,
    format_date,
    format_number,
    format_percent,
    format_probability,
)


def get_exposure_warnings(exposure: Exposure) -> list[str]:
    return [*get_bank_status_warnings(exposure), *exposure.file_warnings, *get_deal_book_warnings(exposure)]


def get_bank_status_warnings(exposure: Exposure) -> list[str]:
    """Return warnings on banks that are unlicensed, under an event, in default, or allowed only by a file limit."""
    lines = []
    for position in exposure.positions:
        values = {"bank": position.name, "date": format_date(position.deals[0].closed_on)}
        amount_text = (
            " " + _("Held there: %(amount)s.") % {"amount": format_exposure_amount(position.utilization)}
            if position.utilization
            else ""
        )
        if position.concern == Concern.REVOKED:
            lines.append(_("%(bank)s had its licence revoked on %(date)s.") % values + amount_text)
        elif position.concern == Concern.UNLICENSED:
            if amount_text:
                amount_text += " " + _("If it has merged, list this under its successor, whose limit it uses.")
            lines.append(
                _("%(bank)s is not among the licensed banks; it may have merged or closed.") % values + amount_text
            )
        elif amount_text and position.bank and position.bank.event:
            lines.append(f"{position.name}. {describe_event(position.bank.event)}{amount_text}")
        elif amount_text and position.concern == Concern.DEFAULT:
            lines.append(_("%(bank)s is rated as in default.") % values + amount_text)
        elif amount_text and position.advice.action == Action.REDUCE and exposure.scored and not position.breaches:
            template = _("%(bank)s (%(concern)s) is within the limit in your file, but the policy would allow nothing.")
            lines.append(template % (values | {"concern": describe_concern(position)}) + amount_text)
    return lines


def get_deal_book_warnings(exposure: Exposure) -> list[str]:
    """Return warnings on merged banks, matured deals, separated groups and unscored amounts."""
    lines = [line for position in exposure.positions for line in describe_mergers(position)]
    if matured_amounts := [deal.amount or 0.0 for position in exposure.positions for deal in position.matured]:
        template = _("Deals past their maturity: %(count)s, for %(amount)s. They count as money on demand.")
        lines.append(
            template
            % {"count": format_number(len(matured_amounts)), "amount": format_exposure_amount(sum(matured_amounts))}
        )
    if expired_amounts := [deal.amount or 0.0 for p in exposure.positions for deal in p.expired_guarantees]:
        template = _("Guarantees past their expiry: %(count)s, for %(amount)s. They use no limit and have no loss.")
        lines.append(
            template
            % {"count": format_number(len(expired_amounts)), "amount": format_exposure_amount(sum(expired_amounts))}
        )
    if future_amounts := [
        deal.amount
        for position in exposure.positions
        for deal in position.deals
        if deal.amount and deal.start_date and deal.start_date > position.as_of
    ]:
        template = _("Deals that have not started by this date: %(count)s, for %(amount)s. They count in full.")
        values = {"count": format_number(len(future_amounts)), "amount": format_exposure_amount(sum(future_amounts))}
        lines.append(template % values)
    lines += get_group_warnings(exposure)
    if (total := exposure.parameters.policy.total) and total < exposure.unfrozen:
        template = _("The limits are shares of a set total of %(total)s, which is less than the %(amount)s held.")
        lines.append(
            template % {"total": format_exposure_amount(total), "amount": format_exposure_amount(exposure.unfrozen)}
        )
    return lines + get_unscored_warnings(exposure)


def get_unscored_warnings(exposure: Exposure) -> list[str]:
    if not exposure.unscored_amount:
        return []
    values = {"amount": format_exposure_amount(exposure.unscored_amount), "p": format_probability(exposure.fallback_pd)}
    if not exposure.scored:
        return [_("Held at banks with no current score: %(amount)s. Its expected loss is unknown.") % values]
    template = _(
        "Held at banks with no score: %(amount)s. Its loss is an assumption: "
        "a probability of at least %(p)s, the mean of the riskiest tenth of banks."
    )
    return [template % values]


def get_group_warnings(exposure: Exposure) -> list[str]:
    """Return a warning for each shipped group whose members the holdings put in different groups."""
    positions_by_group = defaultdict(list)
    for position in exposure.positions:
        if position.bank and position.bank.group:
            positions_by_group[position.bank.group].append(position)
    template = _("Your file separates banks of group %(group)s, so they do not share one limit: %(banks)s.")
    return [
        template % {"group": get_group_label(name), "banks": "; ".join(position.name for position in positions)}
        for name, positions in positions_by_group.items()
        if len({position.group or position.regn for position in positions}) > 1
    ]


def get_breach_warnings(exposure: Exposure) -> list[str]:
    """Return warnings on each breach, and on limits that sum to less than the amount held."""
    return describe_breaches_by_bank(exposure) + get_headroom_warnings(exposure)


def get_headroom_warnings(exposure: Exposure) -> list[str]:
    limits_by_group = defaultdict[BankGroup | None, float](float)
    for position in exposure.positions:
        limits_by_group[position.group] += 0.0 if position.frozen else position.limit or 0.0
    total_limit = sum(
        min(limit, group.limit) if group and group.limit is not None else limit
        for group, limit in limits_by_group.items()
    )
    if not (exposure.scored and round(total_limit, 2) < exposure.unfrozen and any(p.bank for p in exposure.breached)):
        return []
    template = _(
        "The limits of these banks add up to only %(room)s of %(amount)s, with a cap of %(cap)s a bank. "
        "Use more banks, or set your own cap or limits."
    )
    return [
        template
        % {
            "room": format_exposure_amount(total_limit),
            "amount": format_exposure_amount(exposure.unfrozen),
            "cap": format_percent(exposure.parameters.cap),
        }
    ]
