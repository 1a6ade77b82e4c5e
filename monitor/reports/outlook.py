"""Format the sector outlook as text for the command line and pages."""

from monitor.reports.language import _, format_date, format_number, format_roubles
lazy from monitor.decisions.outlook import Outlook
lazy from monitor.decisions.whatif import KeyRateScenario
lazy from monitor.reports.stress import describe_shock, get_coverage_warnings, summarize_sector_stress

_MAX_NAMED_BANKS = 15


def build_outlook_notes(outlook: Outlook) -> list[str]:
    if not outlook.horizons:
        return [_("No bank has a current score, so no revocations are forecast.")]
    lines = [
        _("The range aims to hold the count nine times in ten. It is wide because revocations come in waves."),
        _("Deposits at risk are each bank's deposits times its probability, before insurance and recoveries."),
    ]
    if outlook.unscored_count:
        template = _("Institutions not scored, and counted at the sector's mean: %(count)s.")
        lines.append(template % {"count": format_number(outlook.unscored_count)})
    if outlook.unscored_deposits:
        template = _("Those of them that publish their retail deposits hold %(amount)s.")
        lines.append(template % {"amount": format_roubles(outlook.unscored_deposits)})
    if banks := outlook.unknown_deposit_banks:
        names = [
            _("%(name)s, with assets of %(amount)s") % {"name": bank.name, "amount": format_roubles(bank.assets)}
            if bank.assets
            else bank.name
            for bank in banks[:_MAX_NAMED_BANKS]
        ]
        if len(banks) > _MAX_NAMED_BANKS:
            names.append(_("%(count)s more") % {"count": len(banks) - _MAX_NAMED_BANKS})
        template = _("The sums at risk are too low, because they omit institutions with unknown deposits: %(names)s.")
        lines.append(template % {"names": "; ".join(names)})
    return lines


def build_concentration_notes(outlook: Outlook) -> list[str]:
    """Describe the latest Herfindahl-Hirschman index and the one 12 filing dates earlier."""
    template = _("Loan concentration (Herfindahl-Hirschman, up to 10,000) on %(date)s: %(index)s.")
    return [
        template % {"date": format_date(point.date), "index": format_number(point.hhi)}
        for point in outlook.concentration[:-14:-12]
    ]


def build_what_if_notes(scenario: KeyRateScenario) -> list[str]:
    """Return the changed rate, the resulting count, and then the assumptions and the banks that are affected."""
    lines = [
        _("%(series)s: %(value)s instead of %(now)s.")
        % {
            "series": _("Key rate"),
            "value": format_number(scenario.key_rate, 2),
            "now": format_number(scenario.current_rate, 2),
        },
        _("Revocations within 12 months would be %(count)s (%(low)s to %(high)s) instead of %(baseline)s.")
        % {
            "count": format_number(scenario.forecast.revocations, 1),
            "low": format_number(scenario.forecast.lower_bound),
            "high": format_number(scenario.forecast.upper_bound),
            "baseline": format_number(scenario.baseline.revocations, 1),
        },
    ]
    stress = scenario.stress
    if not stress.shock.rate_shock:
        return [*lines, _("Only a rise is modelled, so the outlook is unchanged.")]
    return [*lines, *describe_shock(stress.shock), *summarize_sector_stress(stress), *get_coverage_warnings(stress)]
