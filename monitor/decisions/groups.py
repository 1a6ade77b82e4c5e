"""Combine related banks into groups that share one limit. Amounts are roubles."""

from collections import defaultdict
from collections.abc import Sequence

from monitor.decisions.limits import ExposureParameters, LimitRule, compute_share_amount
from monitor.decisions.position import BankGroup, Position
from monitor.domain.group_names import normalize_group_name


def build_groups(
    positions: Sequence[Position], parameters: ExposureParameters, total: float | None
) -> dict[int, BankGroup]:
    """Return each bank's group by regn. A bank that is alone in its group has none, unless the settings limit it."""
    policy, groups = parameters.policy, dict[int, BankGroup]()
    configured_limits = {normalize_group_name(name): limit for name, limit in policy.groups.items()}
    for names, members in _partition_banks(positions):
        # A limit that is set under the shipped name still applies after the holdings rename the group.
        keys = {normalize_group_name(name) for name in (*names, *_get_shipped_names(members))}
        limit = min((configured_limits[key] for key in keys & configured_limits.keys()), default=None)
        is_explicit = limit is not None or policy.group_cap is not None
        if limit is None and total is not None:
            limit = compute_share_amount(total, parameters.cap if policy.group_cap is None else policy.group_cap)
            if not is_explicit:  # the default must not contradict the limits in the holdings file
                file_limits = (p.limit or 0.0 for p in members if p.applicable_limit.rule == LimitRule.FILE)
                limit = max(limit, sum(file_limits))
        if is_explicit or len(members) > 1:
            amount = round(sum(position.utilization for position in members), 2)
            group = BankGroup(" / ".join(names), amount, limit, is_explicit)
            groups |= {position.regn: group for position in members}
    return groups


def _partition_banks(positions: Sequence[Position]) -> list[tuple[list[str], list[Position]]]:
    """Return the names and members of each group. A bank that is listed in two groups merges them."""
    names_by_regn = {p.regn: [deal.group for deal in p.deals if deal.group] for p in positions}
    shipped_groups = defaultdict(list)
    for position in positions:
        if position.bank and position.bank.group:
            shipped_groups[position.bank.group].append(position)
    for shipped_name, members in shipped_groups.items():
        # Members with no group in the holdings follow the largest member, which is normally the parent.
        parent = max(members, key=lambda member: (member.bank and member.bank.assets) or 0.0)
        inherited_names = names_by_regn[parent.regn] or [shipped_name]
        names_by_regn |= {member.regn: inherited_names for member in members if not names_by_regn[member.regn]}

    partition: list[tuple[dict[str, str], list[Position]]] = []
    for position in positions:
        if names := {normalize_group_name(name): name for name in names_by_regn[position.regn]}:
            members = [position]
            for entry in [entry for entry in partition if entry[0].keys() & names.keys()]:
                partition.remove(entry)
                names, members = names | entry[0], entry[1] + members
            partition.append((names, members))
    return [(sorted(names.values()), members) for names, members in partition]


def _get_shipped_names(members: Sequence[Position]) -> set[str]:
    return {member.bank.group for member in members if member.bank and member.bank.group}
