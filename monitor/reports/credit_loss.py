"""Build the per-deal IFRS 9 listing of `exposure --by-deal`, and its workbook for an auditor."""

from collections.abc import Iterable
from typing import NamedTuple

from monitor import __version__
from monitor.decisions.credit_loss import DealLoss, StageReason
from monitor.decisions.exposure import Exposure
from monitor.domain.assessment import Watchlist
from monitor.domain.holdings import START_GRADE_MAX_AGE_DAYS
from monitor.reports.decisions import describe_assumptions, format_exposure_amount
from monitor.reports.exports import WRAPPED_TEXT, Cell, TableData, Worksheet, to_workbook
from monitor.reports.language import N_, _, format_date, format_number, format_roubles

_AMOUNT, _PROBABILITY, _DATE = (18, "#,##0.00"), (11, "0.0000%"), (14, "yyyy-mm-dd")
_COLUMN_STYLES = {  # in column order: (width, number format)
    "contract": (16, ""),
    "regn": (8, ""),
    "name": (36, ""),
    "type": (11, ""),
    "amount": _AMOUNT,
    "maturity": _DATE,
    "stage": (9, ""),
    "pd": _PROBABILITY,
    "lgd": _PROBABILITY,
    "ead": _AMOUNT,
    "ecl": _AMOUNT,
    "discount_factor": (18, "0.000000"),
    "horizon_days": (16, ""),
    "accrued_interest": _AMOUNT,
    "rate_pct": (11, ""),
    "start_date": _DATE,
    "charged": _PROBABILITY,
    "grade": (9, ""),
    "start_grade": (14, ""),
    "start_grade_date": (19, _DATE[1]),
    "stage_reason": (50, ""),
    "currency": (11, ""),
    "currency_amount": _AMOUNT,
    "days_past_maturity": (20, ""),
    "listed_regn": (13, ""),
}
_PAST_DUE_PRESUMPTION_DAYS = 30  # IFRS 9, 5.5.11
_STAGE_REASON_LABELS = {
    StageReason.LICENCE: N_("no licence"),
    StageReason.DEFAULT: N_("in default"),
    StageReason.EVENT: N_("rescue, moratorium or administration"),
    StageReason.LEVEL: N_("at warning or above"),
    StageReason.DOWNGRADE: N_("two or more grades worse than at the start"),
    StageReason.UNGRADED: N_("not tested: no current grade"),
    StageReason.NO_START_DATE: N_("not tested: no start date"),
    StageReason.NO_START_GRADE: N_("not tested: the grade at the start is unknown"),
    StageReason.UNCHANGED: N_("no significant increase in risk"),
    StageReason.EXPIRED: N_("the guarantee has expired"),
}
_METHOD_TEMPLATES = {
    N_("Formula"): N_("ecl = pd × lgd × ead × discount_factor, in roubles. A year has 365 days."),
    N_("Annual probability"): N_(
        "The column charged is the bank's probability of failure within 12 months: a revocation, rescue, moratorium or "
        "administration. It blends a forecast from the bank's filings with the default rate of its agency rating. "
        "It reflects the sector's current failure rate; no macroeconomic scenarios are weighted."
    ),
    N_("Stage 1"): N_(
        "The PD runs to maturity or for 12 months, whichever is shorter. "
        "Money on demand or past its maturity is assumed to stay for 12 months."
    ),
    N_("Stage 2"): N_(
        "The bank is at warning or above, or two or more grades worse than at the deal's start. The lifetime PD runs "
        "to maturity. Beyond a year the annual probability is compounded, with no assumed recovery or further decline."
    ),
    N_("Stage 3"): N_(
        "The bank is under a rescue, moratorium or administration, is rated as in default, or has lost its licence "
        "other than by a recorded merger. The PD is 100%%, and the LGD is scaled by the probability that the money is "
        "then lost. Nothing is discounted."
    ),
    N_("Grade at the start"): N_(
        "It is read from the latest stored watchlist on or up to %(days)s days before the start date, which used only "
        "what was known then. Where there is none, the deal stays in stage 1 and stage_reason says so. "
        "A bank of grade 1 or 2 cannot have fallen two grades."
    ),
    N_("Exposure at default"): N_(
        "The amount plus a deposit's simple interest from its start date, assumed unpaid until maturity. "
        "An account, or a deposit with no start date or rate, accrues nothing."
    ),
    N_("Discounting"): N_(
        "A term deposit's loss is discounted at its own rate from the middle of each year of the horizon, "
        "or of a shorter period. Money on demand and guarantees are not discounted."
    ),
    N_("Guarantees"): N_(
        "A guarantee counts in full until it expires, as if it were certain to be called. This is an upper bound, "
        "shown for limits: a guarantee that you hold is normally not an asset with its own loss allowance."
    ),
}


class StageTotal(NamedTuple):
    ead: float
    ecl: float


def build_deal_table(exposure: Exposure) -> TableData:
    """Return one row per deal that has an amount."""
    return list(_COLUMN_STYLES), [
        [
            *(loss.deal.contract, position.regn, position.name, loss.deal.deal_type.value, loss.deal.amount),
            *(loss.deal.maturity, loss.stage if position.pd_curve or loss.stage == 3 else None),
            *(loss.pd, loss.lgd, loss.ead, loss.ecl, loss.discount_factor, loss.horizon_days, loss.accrued_interest),
            *(loss.deal.rate_pct, loss.deal.start_date, position.pd_curve.annual_pd if position.pd_curve else None),
            *(position.grade, *(loss.start_grade or (None, None)), _(_STAGE_REASON_LABELS[loss.stage_reason])),
            *(loss.deal.currency, round((loss.deal.amount or 0.0) / loss.deal.exchange_rate, 2)),
            position.get_days_past_maturity(loss.deal) or None,
            (loss.deal.predecessor or loss.deal).regn,
        ]
        for position in exposure.positions
        for loss in position.deal_losses
    ]


def describe_untested_deals(exposure: Exposure) -> str:
    """Describe the deals that could be in stage 2 but lack an input of the downgrade test, if there are any."""
    amounts = [loss.deal.amount or 0.0 for loss in exposure.deal_losses if loss.stage_reason.is_untested and loss.ead]
    if not amounts or not exposure.scored:
        return ""
    template = _("Deals left in stage 1 with no test for a downgrade: %(count)s, for %(amount)s.")
    return template % {"count": format_number(len(amounts)), "amount": format_exposure_amount(sum(amounts))}


def describe_past_due_deals(exposure: Exposure) -> str:
    """Describe the stage 1 deals that IFRS 9 would presume riskier if they were unpaid, and not merely left listed."""
    amounts = [
        loss.deal.amount or 0.0
        for position in exposure.positions
        for loss in position.deal_losses
        if loss.ead and loss.stage == 1 and position.get_days_past_maturity(loss.deal) > _PAST_DUE_PRESUMPTION_DAYS
    ]
    template = _(
        "Deals in stage 1 that are over 30 days past maturity: %(count)s, for %(amount)s. "
        "If the bank has failed to repay them, IFRS 9 presumes stage 2, and a default after 90 days."
    )
    values = {"count": format_number(len(amounts)), "amount": format_exposure_amount(sum(amounts))}
    return template % values if amounts else ""


def get_staging_warnings(exposure: Exposure) -> list[str]:
    """Return warnings on deals whose stage may be too low, and the command that stores a missing start grade."""
    lines = [past_due_text] if (past_due_text := describe_past_due_deals(exposure)) else []
    if not (untested_text := describe_untested_deals(exposure)):
        return lines
    lines.append(untested_text + " " + _("See stage_reason."))
    start_dates = [
        loss.deal.start_date
        for loss in exposure.deal_losses
        if loss.stage_reason == StageReason.NO_START_GRADE and loss.deal.start_date
    ]
    if start_dates:
        template = _("To store the grades of a start date, run: bankwatch watchlist --as-of %(date)s")
        lines.append(template % {"date": min(start_dates).isoformat()})
    return lines


def summarize_stages(exposure: Exposure) -> list[str]:
    if exposure.expected_loss is None:
        return []
    template = _("Stage %(stage)s: a loss of %(loss)s on %(amount)s, with accrued interest.")
    lines = [
        template % {"stage": stage, "loss": format_roubles(ecl), "amount": format_exposure_amount(ead)}
        for stage, (ead, ecl) in sum_losses_by_stage(exposure.deal_losses).items()
    ]
    if exposure.guarantees:
        template = _("Without guarantees, the loss on deposits and accounts is %(loss)s.")
        lines.append(template % {"loss": format_roubles(_sum_cash_losses(exposure))})
    return lines


def render_deal_workbook(exposure: Exposure, watchlist: Watchlist, warnings: list[str]) -> bytes:
    """Return an XLSX workbook: the deals, then a sheet of dates, totals, `warnings`, assumptions and method."""
    unknown = _("unknown")
    rows: list[list[Cell]] = [
        [_("Reporting date"), format_date(watchlist.as_of)],
        [_("Newest filings"), format_date(watchlist.data_date) if watchlist.data_date else unknown],
        [_("Model trained on data up to"), format_date(watchlist.model_cutoff) if watchlist.model_cutoff else unknown],
        [_("Program"), f"bankwatch {__version__}"],
        [_("Expected credit loss, RUB"), unknown if exposure.expected_loss is None else exposure.expected_loss],
    ]
    if exposure.expected_loss is not None:
        rows += [
            [_("of which stage %(stage)s") % {"stage": stage}, ecl]
            for stage, (_ead, ecl) in sum_losses_by_stage(exposure.deal_losses).items()
        ]
        if exposure.guarantees:
            rows.append([_("of which deposits and accounts"), _sum_cash_losses(exposure)])
    rows += [[_("Caution"), warning] for warning in warnings]
    rows += [[_("Assumption"), assumption] for assumption in describe_assumptions(exposure)]
    rows += [[_(topic), _(text) % {"days": START_GRADE_MAX_AGE_DAYS}] for topic, text in _METHOD_TEMPLATES.items()]
    return to_workbook(
        Worksheet(_("Deals"), *build_deal_table(exposure), list(_COLUMN_STYLES.values())),
        Worksheet(_("Method"), [_("Item"), _("Value")], rows, [(34, WRAPPED_TEXT), (110, WRAPPED_TEXT)]),
    )


def _sum_cash_losses(exposure: Exposure) -> float:
    return round(sum(loss.ecl or 0.0 for loss in exposure.deal_losses if not loss.is_guarantee), 2)


def sum_losses_by_stage(losses: Iterable[DealLoss]) -> dict[int, StageTotal]:
    """Return the totals of each stage that has an exposure."""
    totals: dict[int, StageTotal] = {}
    for loss in sorted((loss for loss in losses if loss.ead), key=lambda loss: loss.stage):
        ead, ecl = totals.get(loss.stage, (0.0, 0.0))
        totals[loss.stage] = StageTotal(round(ead + loss.ead, 2), round(ecl + (loss.ecl or 0.0), 2))
    return totals
