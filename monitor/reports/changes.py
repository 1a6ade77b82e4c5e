"""Format a `Change` as a sentence, a subject-line headline and advice."""

from monitor.domain.assessment import Anomaly, Level
from monitor.domain.changes import (
    Change,
    ChangeKind,
    EventChange,
    GradeChange,
    LicenceChange,
    LimitBreach,
    RatingChange,
)
from monitor.domain.columns import ACTIVE, NO_REGISTRY_RECORD
from monitor.domain.events import Event, EventKind
from monitor.domain.licence import LicenceStatus
from monitor.reports.decisions import describe_breach
from monitor.reports.descriptions import describe_event, get_agency_label, get_event_label, get_level_label
from monitor.reports.language import N_, _, format_date
from monitor.reports.reasons import describe_anomaly

_CHANGE_TEMPLATES = {
    ChangeKind.RAISED: N_("Level raised: %(after)s (was: %(before)s)."),
    ChangeKind.LOWERED: N_("Level lowered: %(after)s (was: %(before)s)."),
    ChangeKind.FLAGGED: N_("A new hard flag."),
    ChangeKind.UNSCORED: N_("Can no longer be scored."),
    ChangeKind.SCORED: N_("Scored again: %(after)s."),
    ChangeKind.ADDED: N_("New in your holdings file."),
    ChangeKind.ENTERED_TOP_DECILE: N_("Now among the riskiest tenth of banks."),
}
_HEADLINE_TEMPLATES = {
    ChangeKind.REVOKED: N_("licence revoked"),
    ChangeKind.LICENCE_STATUS_UNKNOWN: N_("its licence is in doubt"),
    ChangeKind.RAISED: N_("level raised to %(after)s"),
    ChangeKind.LOWERED: N_("level lowered to %(after)s"),
    ChangeKind.FLAGGED: N_("new hard flag"),
    ChangeKind.UNSCORED: N_("can no longer be scored"),
    ChangeKind.CLOSED: N_("no longer licensed"),
    ChangeKind.ADDED: N_("newly added, and needs attention"),
    ChangeKind.BREACH: N_("your limit is breached"),
    ChangeKind.ANOMALY: N_("a sharp move in its filings"),
    ChangeKind.ENTERED_TOP_DECILE: N_("now in the riskiest tenth"),
    ChangeKind.SCORED: N_("scored again"),
}
_RATING_ACTION_TEMPLATES = {  # (headline, sentence template)
    "downgrade": (N_("rating downgraded"), N_("%(agency)s downgraded it from %(before)s to %(value)s on %(date)s.")),
    "outlook": (N_("negative rating outlook"), N_("%(agency)s put a negative outlook on its %(value)s on %(date)s.")),
    "watch": (N_("rating under watch"), N_("%(agency)s put its %(value)s under watch on %(date)s.")),
    "default": (N_("rated in default"), N_("%(agency)s declared it in default (%(value)s) on %(date)s.")),
    "distress": (N_("rated close to default"), N_("%(agency)s rated it %(value)s on %(date)s.")),
    "withdrawal": (N_("rating withdrawn"), N_("%(agency)s withdrew its rating on %(date)s.")),
}
_PRIOR_WARNING_TEMPLATES = {
    Level.WATCH: N_("We had warned of it: %(before)s."),
    Level.NONE: N_("We had not warned of it: it was below thresholds."),
    Level.UNSCORED: N_("We had not warned of it: it was not scored."),
}
_ADVICE_BY_CHANGE_KIND = {
    ChangeKind.REVOKED: N_(
        "Payments through it have stopped. Redirect incoming payments today, send your counterparties new details, "
        "and file your claim with its temporary administration."
    ),
    ChangeKind.LICENCE_STATUS_UNKNOWN: N_(
        "Check its licence on the Bank of Russia's site before you send it any money."
    ),
    ChangeKind.CLOSED: N_("Ask which bank has taken over your accounts, and check its payment details."),
}
_FREEZE_ADVICE = N_(
    "Money there may be frozen, and most such banks then lose their licence. Redirect incoming payments today."
)
_RESCUE_ADVICE = N_(
    "Ordinary depositors of rescued banks have usually been paid. Consider placing nothing new for now."
)


def describe_change(change: Change) -> str:
    match change.payload:
        case LicenceChange() | EventChange() as payload if change.kind == ChangeKind.CORRECTED:
            return _describe_correction(payload)[1]
        case LicenceChange(current, prior_freeze=freeze) if change.kind == ChangeKind.REVOKED:
            return f"{_describe_licence_status(current)} {_describe_prior_warning(change, freeze)}"
        case LicenceChange(current):
            return _describe_licence_status(current)
        case EventChange(Event() as event, prior_freeze=freeze):
            return f"{describe_event(event)} {_describe_prior_warning(change, freeze)}"
        case RatingChange(action, rating, previous):
            return _(_RATING_ACTION_TEMPLATES[action][1]) % {
                "agency": get_agency_label(rating.agency),
                "before": previous and previous.value,
                "value": rating.value,
                "date": format_date(rating.day),
            }
        case LimitBreach() as breach:
            return describe_breach(breach)
        case Anomaly() as anomaly:
            return describe_anomaly(anomaly)
        case GradeChange() as grades:
            return _("Its grade moved from %(before)s to %(after)s, where 1 is the best.") % vars(grades)
    if change.kind == ChangeKind.CLOSED:
        return _describe_licence_status(LicenceStatus("closed"))
    return _(_CHANGE_TEMPLATES[change.kind]) % {
        "before": get_level_label(change.before),
        "after": get_level_label(change.after),
    }


def format_headline(change: Change) -> str:
    match change.payload:
        case LicenceChange() | EventChange() as payload if change.kind == ChangeKind.CORRECTED:
            return _describe_correction(payload)[0]
        case EventChange(Event() as event):
            return get_event_label(event.kind)
        case RatingChange(action):
            return _(_RATING_ACTION_TEMPLATES[action][0])
        case LicenceChange(LicenceStatus("withdrawn")):
            return _("licence withdrawn")
        case GradeChange() as grades:
            return _("grade moved from %(before)s to %(after)s") % vars(grades)
    return _(_HEADLINE_TEMPLATES[change.kind]) % {"after": get_level_label(change.after)}


def get_change_advice(change: Change) -> str:
    """Return the advice specific to `change`, or an empty string if the advice for the bank's level applies."""
    match change.payload:
        case EventChange(Event() as event) if change.kind == ChangeKind.EVENT:
            return get_event_advice(event.kind)
    return _(_ADVICE_BY_CHANGE_KIND[change.kind]) if change.kind in _ADVICE_BY_CHANGE_KIND else ""


def get_event_advice(kind: EventKind) -> str:
    return _(_RESCUE_ADVICE if kind == EventKind.RESCUE else _FREEZE_ADVICE)


def _describe_prior_warning(change: Change, prior_freeze: Event | None) -> str:
    if prior_freeze:  # a level set by the freeze was not an advance warning
        values = {"event": get_event_label(prior_freeze.kind), "date": format_date(prior_freeze.day)}
        return _("The %(event)s came first, on %(date)s.") % values
    template = _PRIOR_WARNING_TEMPLATES.get(change.before, _PRIOR_WARNING_TEMPLATES[Level.WATCH])
    return _(template) % {"before": get_level_label(change.before)}


def _describe_licence_status(status: LicenceStatus) -> str:
    state, has_date, registry_status = status.state, status.ended_on is not None, status.registry_status
    text = {
        "operating": _("It holds its licence."),
        "doubted": _("The register no longer shows it as operating."),
        "withdrawn": _("The BIC directory shows its licence as revoked or annulled on %(date)s."),
        "revoked": _("Licence revoked on %(date)s.") if has_date else _("Licence revoked; the date is not known yet."),
        "closed": _("Merged or closed on %(date)s.")
        if has_date
        else _("No longer holds a licence; no revocation is on record."),
    }[state] % {"date": format_date(status.ended_on)}
    if registry_status == NO_REGISTRY_RECORD:
        text += " " + _("Its card has vanished from the register.")
    elif registry_status == ACTIVE and state != "operating":
        text += " " + _("The register disagrees, and still shows it as operating; we go by the worse.")
    elif registry_status:
        text += " " + _("Its card in the register says «%(words)s».") % {"words": registry_status}
    if status.listed_on and state != "withdrawn":
        template = _("The BIC directory of %(date)s disagrees, and lists it as licensed; we go by the worse.")
        text += " " + template % {"date": format_date(status.listed_on)}
    return text


def _describe_correction(payload: LicenceChange | EventChange) -> tuple[str, str]:
    """Return (headline, sentence) for a correction. A confirmation or a lifted event is not worded as a retraction."""
    title = _("an earlier message is corrected")
    if isinstance(payload, LicenceChange):
        state, current_text = payload.current.state, _describe_licence_status(payload.current)
        if payload.is_confirmation:
            return _("its closure is confirmed") if state == "closed" else _(
                "the revocation is confirmed"
            ), current_text
        previous_text = _describe_licence_status(LicenceStatus(payload.previous.state, payload.previous.ended_on))
        title = _("corrected: it holds its licence") if state == "operating" else title
    elif payload.previous and payload.lifted_on:
        values = {"event": get_event_label(payload.previous.kind), "date": format_date(payload.lifted_on)}
        return _("the %(event)s has ended") % values, _("The %(event)s ended on %(date)s.") % values
    else:
        previous_text, current_text = (
            describe_event(event) if event else _("No such measure is in force.")
            for event in (payload.previous, payload.current)
        )
    return title, _("%(now)s This replaces what we wrote before: “%(was)s”") % {
        "now": current_text,
        "was": previous_text,
    }
