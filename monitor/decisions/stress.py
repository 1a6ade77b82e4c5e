"""Stress the sector: shock each bank's filing, then apply the model, flags, levels and grades. Amounts are roubles."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from typing import Any

from monitor.alerts.levels import assign_levels, compute_alert_pd
from monitor.decisions.exposure import Exposure, compute_exposure
from monitor.domain.assessment import HORIZONS, Assessment, Flag, Watchlist
from monitor.domain.changes import AlertState
from monitor.domain.events import Event, EventKind
from monitor.domain.group_names import normalize_group_name
from monitor.domain.history import PointInTimeSnapshot
from monitor.domain.holdings import Holding
from monitor.risk.flags import compute_flag_pd
from monitor.risk.grades import assign_grades
from monitor.risk.model import Model
from monitor.risk.regulatory_minimums import CAPITAL_RATIOS
from monitor.risk.rescoring import compute_hazard_ratios
from monitor.risk.shocks import LIQUIDITY_RATIOS, Shock, apply_shock, select_stress_filings

type Figures = Mapping[Hashable, Any]

_REVOCATION_PD_FIELDS = tuple(f"p_{months}m" for months in HORIZONS)
_FAILURE_PD_FIELDS = ("p_fail_3m", "p_fail_12m")


class MissingInput(StrEnum):
    FILING = "filing"
    LOANS = "loans"
    SECURITIES = "securities"
    CAPITAL = "capital"
    N1 = "n1"
    LIQUIDITY = "liquidity"
    SCORE = "score"


@dataclass(frozen=True)
class BankStress:
    """One institution before and after a shock. A figure is None if it cannot be computed."""

    bank: Assessment
    stressed_bank: Assessment
    has_failed: bool  # by assumption: it is named in the shock, or is in the group of a named bank
    missing_inputs: tuple[MissingInput, ...]  # those that the shock needs
    filing_date: date | None = None
    n1: float | None = None  # per cent
    n1_stressed: float | None = None
    capital_loss: float | None = None
    loan_loss_to_breach: float | None = None  # share of client loans, before the shock
    liquidity_cover: float | None = None  # liquid resources over the outflow
    outflow_to_shortfall: float | None = None  # the share of client funds that liquid resources cover
    is_within_buffers: bool = False  # `n1_stressed` meets the minimum but not the buffers, which limits dividends

    @property
    def is_assessed(self) -> bool:
        """Whether `stressed_bank` reflects the whole shock. If not, it is only a lower bound of the harm."""
        return self.has_failed or not self.missing_inputs

    @property
    def stressed_grade(self) -> int | None:
        """The grade after the shock, or None if it may be unchanged only because an input is missing."""
        return self.stressed_bank.grade if self.is_assessed or self.stressed_bank.grade != self.bank.grade else None

    @property
    def raised_flags(self) -> tuple[Flag, ...]:
        return self.stressed_bank.flags[len(self.bank.flags) :]


@dataclass(frozen=True)
class SectorStress:
    shock: Shock
    watchlist: Watchlist
    stressed_watchlist: Watchlist  # keeps the order, ranks, thresholds and sector rate of `watchlist`
    banks: dict[int, BankStress]  # every licensed institution by regn, largest first


def stress_sector(
    watchlist: Watchlist,
    snapshot: PointInTimeSnapshot,
    model: Model | None,
    shock: Shock,
    *,
    rescue_weight: float = 0.0,
    holdings: Sequence[Holding] = (),
) -> SectorStress:
    """Apply `shock` to every institution of `watchlist`. `holdings` only add their groups to the shipped ones."""
    filings, monthly_rate = select_stress_filings(snapshot), (watchlist.yearly_rate or 0.0) / 12
    effects = apply_shock(filings, shock)
    hazard_ratios = (
        compute_hazard_ratios(snapshot, model, monthly_rate, effects.capital_loss, shock.outflow)
        if model and (shock.reduces_capital or shock.outflow)
        else {}
    )
    filing_by_regn, effects_by_regn = filings.to_dict("index"), effects.to_dict("index")
    failed_regns = _find_group_members(shock.failed_regns, watchlist, holdings)

    def shock_bank(bank: Assessment) -> Assessment:
        if bank.regn in hazard_ratios:
            bank = _multiply_hazards(bank, *hazard_ratios[bank.regn], rescue_weight)
        if filing := filing_by_regn.get(bank.regn):
            bank_effects, day = effects_by_regn[bank.regn], filing["date"].date()
            loss = _to_optional(1000 * bank_effects["capital_loss"]) or 0.0
            flag_hazard_ratios = model.flag_hazard_ratios if model else {}
            flags = [
                Flag(code, day, value, p_3m=compute_flag_pd(code, flag_hazard_ratios, monthly_rate), report_date=day)
                for code, value in _iter_crossed_limits(bank, filing, bank_effects, loss)
                if code not in {flag.code for flag in bank.new_flags}
            ]
            capital = None if bank.capital is None else bank.capital - loss
            bank = replace(bank, capital=capital, flags=(*bank.flags, *flags))
        return _assume_failure(bank, watchlist.as_of) if bank.regn in failed_regns else bank

    stressed_watchlist = _reapply_alert_rule(watchlist, [shock_bank(bank) for bank in watchlist.banks])
    results = {}
    pairs = zip(watchlist.banks, stressed_watchlist.banks, strict=True)
    for bank, stressed_bank in sorted(pairs, key=lambda pair: -(pair[0].assets or 0)):
        filing, is_rescored = filing_by_regn.get(bank.regn), bank.regn in hazard_ratios and bank.p_12m is not None
        missing_inputs = _find_missing_inputs(bank, filing, shock, is_rescored=is_rescored)
        result = BankStress(bank, stressed_bank, bank.regn in failed_regns, missing_inputs)
        results[bank.regn] = _add_figures(result, filing, effects_by_regn[bank.regn]) if filing else result
    return SectorStress(shock, watchlist, stressed_watchlist, results)


def compute_stressed_exposure(exposure: Exposure, stress: SectorStress) -> Exposure:
    """Return the deals of `exposure` evaluated after the shock, under the same parameters."""
    deals = [deal for position in exposure.positions for deal in position.deals]
    return compute_exposure(deals, stress.stressed_watchlist, exposure.parameters)


def _find_group_members(regns: frozenset[int], watchlist: Watchlist, holdings: Sequence[Holding]) -> set[int]:
    """Return `regns` and the banks that share a group with them, transitively."""
    owners: list[Assessment | Holding] = [*watchlist.banks, *holdings]
    memberships = {(owner.regn, normalize_group_name(owner.group)) for owner in owners if owner.group}
    members = set(regns)
    while True:
        groups = {group for regn, group in memberships if regn in members}
        if not (new_members := {regn for regn, group in memberships if group in groups} - members):
            return members
        members |= new_members


def _multiply_hazards(
    bank: Assessment, revocation_ratio: float, failure_ratio: float, rescue_weight: float
) -> Assessment:
    """Scale the hazards of all horizons alike. A separate factor for each could lower the loss of a short deal."""
    ratios = dict.fromkeys(_REVOCATION_PD_FIELDS, revocation_ratio) | dict.fromkeys(_FAILURE_PD_FIELDS, failure_ratio)
    pds: dict[str, Any] = {
        name: max(value, 1 - (1 - value) ** ratio)
        for name, ratio in ratios.items()
        if ratio > 1 and (value := getattr(bank, name)) is not None
    }
    if not pds:
        return bank
    p_3m = pds.get("p_3m", bank.p_3m) or 0.0
    p_alert = compute_alert_pd(p_3m, pds.get("p_fail_3m", bank.p_fail_3m) or p_3m, rescue_weight)
    return replace(bank, **pds, p_alert=max(p_alert, bank.p_alert or 0.0))


def _iter_crossed_limits(
    bank: Assessment, filing: Figures, effects: Figures, loss: float
) -> Iterator[tuple[str, float]]:
    """Yield the code and value of each hard flag whose limit the bank meets before the shock, and not after it."""
    if bank.capital is not None and 0 <= bank.capital < loss:
        yield "negative_capital", (bank.capital - loss) / 1000
    for ratio in (*CAPITAL_RATIOS, *LIQUIDITY_RATIOS):
        if effects[ratio] < filing[f"minimum_{ratio}"] <= filing[ratio]:
            yield f"{ratio}_breach", effects[ratio]
    if effects["liquidity_cover"] < 1:
        yield "unpaid_obligations", effects["shortfall_share"]


def _assume_failure(bank: Assessment, day: date) -> Assessment:
    """Return `bank` with its payments frozen and a PD of 1, so that the whole loss given default applies."""
    fields = (*_REVOCATION_PD_FIELDS, *(() if bank.p_fail_12m is None else (*_FAILURE_PD_FIELDS, "p_alert")))
    pds: dict[str, Any] = dict.fromkeys(fields, 1.0)
    return replace(bank, **pds, event=Event(bank.regn, day, EventKind.MORATORIUM))


def _reapply_alert_rule(watchlist: Watchlist, shocked_banks: Iterable[Assessment]) -> Watchlist:
    """Set levels and grades as the cycle after `watchlist` would, except that none improves."""
    states = {
        bank.regn: AlertState(
            bank.regn,
            bank.name,
            bank.effective_level,
            flags=(),
            is_unscored=bank.unscored_reason is not None,
            in_top_decile=False,
            filings_grade=bank.filings_grade,
        )
        for bank in watchlist.banks
    }
    shocked = replace(watchlist, banks=tuple(shocked_banks))
    graded = assign_grades(assign_levels(shocked, watchlist.thresholds, {}), states)

    def select_worse(bank: Assessment, shocked_bank: Assessment, graded_bank: Assessment) -> Assessment:
        if shocked_bank == bank:
            return bank
        level = max((bank.effective_level, graded_bank.effective_level), key=lambda level: level.severity)
        return replace(
            graded_bank,
            level=level,
            last_level=None,
            grade=max(bank.grade or 0, graded_bank.grade or 0) or None,
            blended_pd=max(bank.blended_pd or 0.0, graded_bank.blended_pd or 0.0) or None,
        )

    return replace(watchlist, banks=tuple(map(select_worse, watchlist.banks, shocked.banks, graded.banks, strict=True)))


def _find_missing_inputs(
    bank: Assessment, filing: Figures | None, shock: Shock, *, is_rescored: bool
) -> tuple[MissingInput, ...]:
    if not (shock.reduces_capital or shock.outflow):
        return ()
    if filing is None:
        return (MissingInput.FILING,)
    needs_n1 = shock.reduces_capital and not bank.non_bank  # a non-bank has no N1.0 minimum to breach
    requirements = {
        MissingInput.LOANS: (shock.reduces_capital, filing["client_loans"]),
        MissingInput.SECURITIES: (bool(shock.rate_shock), filing["securities"]),
        MissingInput.CAPITAL: (needs_n1, filing["capital"]),
        MissingInput.N1: (needs_n1, filing["n1"]),
        MissingInput.LIQUIDITY: (bool(shock.outflow), filing["liquid_assets"] + filing["client_funds"]),
    }
    missing_inputs = tuple(name for name, (is_needed, value) in requirements.items() if is_needed and math.isnan(value))
    return missing_inputs or (() if is_rescored else (MissingInput.SCORE,))


def _add_figures(result: BankStress, filing: Figures, effects: Figures) -> BankStress:
    return replace(
        result,
        filing_date=filing["date"].date(),
        n1=_to_optional(filing["n1"]),
        n1_stressed=None if result.has_failed else _to_optional(effects["n1"]),
        capital_loss=None if result.has_failed else _to_optional(1000 * effects["capital_loss"]),
        loan_loss_to_breach=_to_optional(effects["loan_loss_to_breach"]),
        liquidity_cover=None if result.has_failed else _to_optional(effects["liquidity_cover"]),
        outflow_to_shortfall=_to_optional(effects["outflow_to_shortfall"]),
        is_within_buffers=0 <= effects["n1"] - filing["minimum_n1"] < filing["capital_buffer"],
    )


def _to_optional(value: float) -> float | None:
    return None if math.isnan(value) else value
