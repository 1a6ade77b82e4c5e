"""Build the tables, warnings and summaries of the `limits`, `allocate` and `place` commands."""

from monitor.decisions.advice import Concern
from monitor.decisions.allocation import Allocation, Transfer, TransferReason, UnallocatedAmount
from monitor.decisions.credit_loss import DAYS_PER_YEAR
from monitor.decisions.exposure import Exposure, find_alternative_banks
from monitor.decisions.placement import Placement, Quote
from monitor.decisions.position import BreachKind, Position
from monitor.domain.assessment import Watchlist
from monitor.reports.decisions import (
    describe_assumptions,
    describe_binding_constraint,
    describe_concern,
    describe_locked_amount,
    describe_rule,
    format_exposure_amount,
    round_amount,
)
from monitor.reports.descriptions import get_group_label
from monitor.reports.exports import TableData
from monitor.reports.language import N_, _, format_date, format_percent, format_roubles

_MAX_SUGGESTED_BANKS = 4
_TRANSFER_TEMPLATES = {
    TransferReason.WARNING: N_("%(amount)s from %(source)s to %(target)s: the first is at warning or above."),
    TransferReason.LIMIT: N_("%(amount)s from %(source)s to %(target)s: over the limit of %(limit)s (%(rule)s)."),
    TransferReason.GROUP: N_("%(amount)s from %(source)s to %(target)s: over the limit of its group."),
    TransferReason.GAIN: N_("%(amount)s from %(source)s to %(target)s: gains %(gain)s a year after expected loss."),
}
_UNALLOCATED_TEMPLATES = {
    TransferReason.WARNING: N_("%(amount)s stays at %(source)s, which is at warning or above."),
    TransferReason.LIMIT: N_("%(amount)s stays at %(source)s, over its limit of %(limit)s (%(rule)s)."),
    TransferReason.GROUP: N_("%(amount)s stays at %(source)s, over the limit of its group."),
}


def build_limits_table(exposure: Exposure) -> TableData:
    """Return one row per bank: eligible banks first, then by grade, then by descending limit and capital."""

    def get_sort_key(position: Position) -> tuple[bool, int, float, float]:
        return (
            position.is_ineligible,
            position.grade or 7,
            -(position.limit or 0.0),
            -((position.bank and position.bank.capital) or 0.0),
        )

    columns = ["regn", "name", "grade", "limit", "max_days", "rule", "share", "amount", "headroom", "note"]
    return [*columns, "charged", "guarantees", "group"], [
        [
            *(
                position.regn,
                position.name,
                position.grade,
                position.limit,
                position.applicable_limit.max_days,
                describe_binding_constraint(position),
            ),
            *(
                position.applicable_limit.share,
                position.amount or None,
                position.headroom if exposure.total else None,
                describe_concern(position),
            ),
            *(position.blended_pd, position.guarantees or None, position.group.name if position.group else None),
        ]
        for position in sorted(exposure.positions, key=get_sort_key)
    ]


def get_limits_warnings(exposure: Exposure) -> list[str]:
    if exposure.total is not None or not exposure.scored:
        return []
    return [
        _(
            "No total is given, so each limit is only the ceiling set by the bank's capital. The column `share` is "
            "the most of all your money that its grade allows; give --total or --holdings to apply it."
        )
    ]


def build_allocation_table(allocation: Allocation) -> TableData:
    reasons: dict[int, list[str]] = {position.regn: [] for position in allocation.exposure.positions}
    for transfer in allocation.transfers:
        reasons[transfer.source.regn].append(_explain_withdrawal(transfer.source, transfer.reason))
        reasons[transfer.target.regn].append(
            _("earns more") if transfer.reason == TransferReason.GAIN else _("has headroom")
        )
    for unallocated in allocation.unallocated:
        reasons[unallocated.position.regn] += [
            _explain_withdrawal(unallocated.position, unallocated.reason),
            _("nowhere to go"),
        ]
    columns = ["regn", "name", "amount", "proposed", "p_12m", "expected_loss_before", "expected_loss_after", "note"]
    return [*columns, "grade", "charged", "limit", "locked", "locked_until", "reason", "guarantees"], [
        [
            *(
                p.regn,
                p.name,
                p.amount,
                amount,
                p.p_12m,
                round_amount(p.expected_loss),
                round_amount(p.compute_expected_loss(amount)),
            ),
            *(describe_concern(p), p.grade, p.blended_pd, p.limit, p.locked, p.locked_until),
            "; ".join(dict.fromkeys(reasons[p.regn])) or None,
            p.guarantees,
        ]
        for p, amount in zip(allocation.exposure.positions, allocation.proposed, strict=True)
    ]


def get_allocation_warnings(allocation: Allocation, watchlist: Watchlist) -> list[str]:
    """Return warnings on amounts that should be transferred but are unallocated or locked in term deals."""
    lines = [_describe_unallocated(unallocated) for unallocated in allocation.unallocated]
    if lines:
        lines.append(_("No suitable bank in the file has headroom for it. List more sound banks, with an amount of 0."))
        if suggested_banks := find_alternative_banks(allocation.exposure, watchlist)[:_MAX_SUGGESTED_BANKS]:
            names = "; ".join(f"{position.name} (№ {position.regn})" for position in suggested_banks)
            lines.append(_("The largest of the best-graded banks that you do not use: %(banks)s.") % {"banks": names})
    for position, proposed in zip(allocation.exposure.positions, allocation.proposed, strict=True):
        is_over_limit = position.limit is not None and round(proposed + position.guarantees, 2) > position.limit
        values = {"bank": position.name, "amount": format_exposure_amount(position.guarantees)}
        if any(breach.kind == BreachKind.GUARANTEE for breach in position.breaches) or (
            position.guarantees and position.guarantees > (position.limit or 0.0)
        ):
            template = _("%(bank)s: its guarantees of %(amount)s stay in breach. Ask for another bank's guarantees.")
            lines.append(template % values)
        elif position.guarantees and is_over_limit:
            template = _(
                "%(bank)s stays %(excess)s over its limit, of which guarantees use %(amount)s. "
                "Renew no deal there, or ask for another bank's guarantees."
            )
            excess = proposed + position.guarantees - (position.limit or 0.0)
            lines.append(template % (values | {"excess": format_exposure_amount(excess)}))
        if end_date := position.locked_over_limit_until:
            template = _(
                "%(bank)s: term deals alone exceed its limit of %(limit)s. Renew none, and that ends on %(date)s."
            )
            lines.append(
                template
                % {
                    "bank": position.name,
                    "limit": format_exposure_amount(position.limit),
                    "date": format_date(end_date),
                }
            )
    return lines + _get_locked_group_warnings(allocation)


def summarize_allocation(allocation: Allocation) -> list[str]:
    exposure = allocation.exposure
    lines = [_describe_transfer(transfer) for transfer in allocation.transfers] or [_explain_no_transfers(allocation)]
    lines += [
        f"{position.name}: {describe_locked_amount(position)}." for position in exposure.positions if position.locked
    ]
    lines += [
        _("Expected loss: %(before)s before, %(after)s after.")
        % {"before": format_roubles(exposure.expected_loss), "after": format_roubles(allocation.expected_loss)},
        _("Interest for a year: %(before)s before, %(after)s after.")
        % {"before": format_roubles(allocation.interest_before), "after": format_roubles(allocation.interest_after)},
        *describe_assumptions(exposure),
    ]
    if any(deal.rate_pct is None for position in exposure.positions for deal in position.cash_deals):
        lines.append(_("A deal with no rate in the file is taken to pay no interest."))
    return lines


def build_placement_table(placement: Placement) -> TableData:
    columns = ["regn", "name", "rate_pct", "adjusted_rate_pct", "headroom", "proposed"]
    return [*columns, "grade", "charged", "max_days", "note"], [
        [
            *(quote.position.regn, quote.position.name, quote.rate_pct),
            None if quote.adjusted_rate_pct is None else round(quote.adjusted_rate_pct, 4),
            *(
                quote.headroom,
                quote.proposed,
                quote.position.grade,
                quote.position.blended_pd,
                quote.position.applicable_limit.max_days,
                _build_quote_note(quote),
            ),
        ]
        for quote in placement.quotes
    ]


def get_placement_warnings(placement: Placement) -> list[str]:
    exposure, lines = placement.exposure, []
    if placement.unplaced and exposure.scored:
        template = _("%(left)s of %(amount)s is not placed: the quoted banks can take no more for this term.")
        lines.append(
            template
            % {"left": format_exposure_amount(placement.unplaced), "amount": format_exposure_amount(placement.amount)}
        )
    if not exposure.amount and not exposure.guarantees and not exposure.parameters.policy.total and exposure.scored:
        template = _(
            "No holdings are given, so these banks are taken to hold nothing of yours, and the cap of %(cap)s "
            "applies to this amount alone. Give --holdings or --total."
        )
        lines.append(template % {"cap": format_percent(exposure.parameters.cap)})
    if placement.banks_with_other_terms:
        lines.append(
            _("Left out, with no rate for this term: %(banks)s.")
            % {"banks": "; ".join(placement.banks_with_other_terms)}
        )
    return lines


def summarize_placement(placement: Placement) -> list[str]:
    selected_quotes = [quote for quote in placement.quotes if quote.proposed]
    if not selected_quotes:
        return []
    placed_amount = placement.amount - placement.unplaced
    mean_rate = sum(quote.rate_pct * quote.proposed for quote in selected_quotes) / placed_amount / 100
    template = _("Proposed: %(amount)s at a mean rate of %(rate)s, which earns %(interest)s over the term.")
    values = {"amount": format_exposure_amount(placed_amount), "rate": format_percent(mean_rate, 2)}
    lines = [
        template % (values | {"interest": format_roubles(placed_amount * mean_rate * placement.days / DAYS_PER_YEAR)})
    ]
    if uncorroborated_names := [quote.position.name for quote in selected_quotes if not quote.position.corroborated]:
        template = _(
            "No state or foreign owner and no agency rating stands behind the grade of: %(banks)s. "
            "Filings alone have missed failures of large private banks."
        )
        lines.append(template % {"banks": "; ".join(uncorroborated_names)})
    return lines + describe_assumptions(placement.exposure)


def _get_locked_group_warnings(allocation: Allocation) -> list[str]:
    """Return a warning for each group that exceeds its limit on locked funds and guarantees alone."""
    template = _("Group %(group)s stays over its limit of %(limit)s: %(amount)s cannot be moved. Renew no deal there.")
    lines = []
    for group in allocation.exposure.groups:
        members = (position for position in allocation.exposure.positions if position.group == group)
        amount = round(sum(position.locked + position.guarantees for position in members), 2)
        if group.limit is not None and amount > group.limit:
            values = {"limit": format_exposure_amount(group.limit), "amount": format_exposure_amount(amount)}
            lines.append(template % (values | {"group": get_group_label(group.name)}))
    return lines


def _build_quote_note(quote: Quote) -> str | None:
    position = quote.position
    if not position.is_recommendable:
        return describe_concern(position)
    if quote.exceeds_max_term and position.limit:
        return _("the term is too long for its grade")
    if not quote.headroom:
        return _("no headroom (%(rule)s)") % {"rule": describe_binding_constraint(position)}
    if (quote.adjusted_rate_pct or 0.0) < 0:
        return _("the expected loss exceeds the interest")
    return None if position.concern == Concern.NONE else describe_concern(position)


def _explain_withdrawal(position: Position, cause: TransferReason) -> str:
    return {
        TransferReason.WARNING: _("at warning or above"),
        TransferReason.LIMIT: _("over its limit (%(rule)s)")
        % {"rule": describe_rule(position.applicable_limit.rule, position.grade)},
        TransferReason.GROUP: _("over its group's limit"),
        TransferReason.GAIN: _("earns more elsewhere"),
    }[cause]


def _explain_no_transfers(allocation: Allocation) -> str:
    exposure = allocation.exposure
    if exposure.amount and all(position.locked == position.amount for position in exposure.positions):
        return _("No move is proposed: none of the money is free.")
    if allocation.unallocated or exposure.breached:
        return _("No move is proposed.")
    template = _(
        "No move is proposed: no limit is breached, and no gain exceeds both the model's error "
        "and %(gain)s of the amount a year."
    )
    return template % {"gain": format_percent(exposure.parameters.policy.min_gain, 1)}


def _describe_transfer(transfer: Transfer) -> str:
    values = _build_withdrawal_values(transfer.source, transfer.amount) | {
        "target": transfer.target.name,
        "gain": format_roubles(transfer.gain),
    }
    return _(_TRANSFER_TEMPLATES[transfer.reason]) % values


def _describe_unallocated(unallocated: UnallocatedAmount) -> str:
    return _(_UNALLOCATED_TEMPLATES[unallocated.reason]) % _build_withdrawal_values(
        unallocated.position, unallocated.amount
    )


def _build_withdrawal_values(position: Position, amount: float) -> dict[str, str]:
    rule = describe_rule(position.applicable_limit.rule, position.grade)
    return {
        "amount": format_exposure_amount(amount),
        "source": position.name,
        "limit": format_exposure_amount(position.limit),
        "rule": rule,
    }
