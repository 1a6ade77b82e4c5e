"""Format levels, grades, events and ratings as text for pages, messages and the command line."""

from datetime import date
from typing import Literal

from monitor.alerts.levels import HYSTERESIS_RATIO, compute_level, get_event_level, get_rating_level, is_up_to_date
from monitor.domain.assessment import WATCHLIST_MIN_GRADE, Assessment, Level, UnscoredReason, Watchlist
from monitor.domain.events import Event, EventKind
from monitor.domain.group_names import RUSSIAN_GROUP_NAMES
from monitor.domain.licence import has_licence_ended
from monitor.domain.ratings import NOTCHES, Rating, compute_step
from monitor.domain.support import SupportKind
from monitor.reports.language import (
    N_,
    _,
    format_date,
    format_month,
    format_probability,
    format_relative_risk,
    get_current_language,
)
from monitor.reports.reasons import describe_reasons, get_flag_label, has_only_mild_weaknesses, list_standing_breaches
from monitor.risk.grades import RatingDisagreement, can_have_top_grade, compute_grade
from monitor.risk.implied_rating import load_fit

_LEVEL_LABELS = {
    Level.UNSCORED: N_("not scored"),
    Level.NONE: N_("below thresholds"),
    Level.WATCH: N_("watch"),
    Level.WARNING: N_("warning"),
    Level.CRITICAL: N_("critical"),
}

_UNSCORED_TEMPLATES = {
    UnscoredReason.STALE: N_("Its newest filing, of %(date)s, is over 100 days old."),
    UnscoredReason.TOTALS_ONLY: N_("Its newest filing shows only section totals."),
    UnscoredReason.QUARANTINED: N_("Its newest filing failed our checks and was set aside."),
    UnscoredReason.NEVER_PUBLISHED: N_("No filing of it has been published."),
    UnscoredReason.INCOMPLETE: N_("Its newest filing lacks the balance sheet that a score needs."),
    UnscoredReason.UNKNOWN_STATUS: N_("The register shows it as neither operating nor revoked."),
}


_ADVICE_BY_LEVEL = {
    Level.UNSCORED: N_("No score is not the same as safe. Consider placing nothing new until it is scored again."),
    Level.NONE: N_("No threshold is reached, which is not the same as safe. Keep to your limits."),
    Level.WATCH: N_("Watch: it shows early signs of risk. Consider shorter terms, and not raising the amount held."),
    Level.WARNING: N_(
        "Warning: it shows serious signs of trouble. Consider placing nothing new, and moving money out when due."
    ),
    Level.CRITICAL: N_(
        "Critical: it is among the likeliest to fail. Consider moving out what you can now, and redirecting payments."
    ),
}
_EVENT_TEMPLATES = {
    EventKind.RESCUE: N_("Under a rescue since %(date)s."),
    EventKind.MORATORIUM: N_("Under a payment moratorium since %(date)s."),
    EventKind.ADMINISTRATION: N_("Under temporary administration since %(date)s."),
}
_EVENT_LABELS = {
    EventKind.RESCUE: N_("rescue"),
    EventKind.MORATORIUM: N_("payment moratorium"),
    EventKind.ADMINISTRATION: N_("temporary administration"),
}
_SUPPORT_LABELS = {
    SupportKind.STATE: N_("state-controlled"),
    SupportKind.FOREIGN: N_("foreign parent"),
    SupportKind.SYSTEMIC: N_("systemically important"),
}
_AGENCY_LABELS = (N_("ACRA"), N_("Expert RA"), N_("NKR"), N_("NRA"))
_OUTLOOK_LABELS = {
    "stable": N_("stable outlook"),
    "positive": N_("positive outlook"),
    "negative": N_("negative outlook"),
    "developing": N_("developing outlook"),
    "watch": N_("under watch"),
    "negative watch": N_("under watch, negative outlook"),
}
_GRADE_LABELS = (
    N_("minimal risk"),
    N_("low risk"),
    N_("moderate risk"),
    N_("raised risk"),
    N_("high risk"),
    N_("very high risk"),
)
_GRADE_BASIS_TEMPLATES = {
    "filings": N_("The grade rests on our forecast, which puts the risk of failure within a year at %(p)s."),
    "rating": N_("The grade rests on its rating alone. Banks so rated default at %(p)s a year."),
    "both": N_(
        "The grade rests on our forecast and its rating, which together put the risk of failure at %(p)s a year."
    ),
    "rating_cap": N_(
        "Our forecast puts the risk of failure within a year at %(forecast)s. A rating may improve the grade by one "
        "step at most, so we charge a risk of %(p)s a year."
    ),
    "implied_rating": N_(
        "Our forecast puts the risk of failure within a year at %(forecast)s. With no agency rating on record, the "
        "grade rests on %(p)s a year, between that forecast and the default rate for its implied rating."
    ),
    "former_rating": N_(
        "Its rating of %(rating)s was withdrawn or has lapsed. For 12 months it is graded no better than with that "
        "rating, so we charge a risk of %(p)s a year."
    ),
    "previous_grade": N_(
        "The grade stands from its last scored filing, because missing data never improves one. We charge a risk of "
        "%(p)s a year."
    ),
    "distressed_rating": N_("A rating of CCC or below (%(rating)s) is grade 6, with a risk of %(p)s a year."),
    "event": N_("The grade is set by the measure in force at the bank, for which we charge a risk of %(p)s a year."),
    "flag": N_("The grade is set by a hard flag, for which we charge a risk of %(p)s a year."),
    "negative_capital": N_("The grade is set by long negative capital, for which we charge a risk of %(p)s a year."),
}
_MIN_RATING_DISCOUNT = 2  # the ratio of the forecast to the blended PD above which the gap needs an explanation
_RATING_DISCOUNT_TEMPLATE = N_(
    "Our forecast alone puts the risk of failure within a year at %(forecast)s; its rating of %(rating)s lowers the "
    "figure behind the grade to %(p)s, but agencies act late and count on a rescue, which we count as failure."
)


def get_level_advice(level: Level) -> str:
    """Return the meaning of `level` and the recommended action."""
    return _(_ADVICE_BY_LEVEL[level])


def get_grade_label(grade: int) -> str:
    return _(_GRADE_LABELS[grade - 1])


def get_event_label(kind: EventKind) -> str:
    return _(_EVENT_LABELS[kind])


def describe_event(event: Event) -> str:
    return _(_EVENT_TEMPLATES[event.kind]) % {"date": format_date(event.day)}


def describe_support(kind: SupportKind) -> str:
    return _(_SUPPORT_LABELS[kind])


def get_agency_label(name: str) -> str:
    return _(name) if name in _AGENCY_LABELS else name


def describe_rating(rating: Rating) -> str:
    outlook = [_(_OUTLOOK_LABELS[rating.outlook])] if rating.outlook in _OUTLOOK_LABELS else []
    return f"{rating.value} ({', '.join([get_agency_label(rating.agency), format_date(rating.day), *outlook])})"


def is_discounted_by_rating(bank: Assessment) -> bool:
    """Return whether the rating of `bank` puts its blended PD so far below the forecast that both must be shown."""
    is_blended = bank.pd_basis in ("both", "rating_cap")
    return is_blended and (bank.p_fail_12m or 0) > _MIN_RATING_DISCOUNT * (bank.blended_pd or 0)


def describe_grade(bank: Assessment) -> str:
    """Describe the grade with its PD, and the ratings and support of `bank`, omitting those that it lacks."""
    parts = []
    if bank.grade:
        values = {"grade": bank.grade, "name": get_grade_label(bank.grade), "p": format_probability(bank.blended_pd)}
        template = (
            _("Grade %(grade)s of 6, %(name)s (%(p)s a year counting its rating; our forecast is %(forecast)s).")
            if is_discounted_by_rating(bank)
            else _("Grade %(grade)s of 6, %(name)s (%(p)s a year).")
        )
        parts.append(template % (values | {"forecast": format_probability(bank.p_fail_12m)}))
    if bank.rating:
        parts.append(_("Rated %(rating)s.") % {"rating": describe_rating(bank.rating)})
    if bank.former_rating:
        parts.append(describe_former_rating(bank))
    if bank.support:
        parts.append(_("Support: %(kind)s.") % {"kind": describe_support(bank.support)})
    return " ".join(parts)


def describe_former_rating(bank: Assessment) -> str:
    rating = bank.former_rating
    return _("Withdrawn or lapsed: %(rating)s.") % {"rating": describe_rating(rating)} if rating else ""


def get_group_label(name: str) -> str:
    """Return the group `name` in the current language. Merged groups have their names joined with " / "."""
    if get_current_language() != "ru":
        return name
    return " / ".join(RUSSIAN_GROUP_NAMES.get(part, part) for part in name.split(" / "))


def describe_group(bank: Assessment) -> str:
    return _("Banking group: %(group)s.") % {"group": get_group_label(bank.group)} if bank.group else ""


def describe_implied_rating(bank: Assessment) -> str:
    """Describe the implied rating of `bank`, with the date of its fit, which may be later than a replayed day.

    It mostly reflects size, so beside a level, an event or a flag it is omitted unless it sets the grade.
    """
    has_warning_sign = bank.level.severity or bank.event or bank.flags
    is_distressed = bank.worst_rating and bank.worst_rating.is_distressed
    if not bank.implied_rating or is_distressed or (has_warning_sign and bank.pd_basis != "implied_rating"):
        return ""
    text = _(
        "Implied rating %(rating)s: our estimate, from its size and forecast, of what an agency would assign. It is "
        "no agency's opinion. The formula was fitted to agency ratings (%(month)s)."
    ) % {"rating": bank.implied_rating, "month": format_month(load_fit().fitted_on, full=True)}
    if compute_step(NOTCHES.index(bank.implied_rating)) < (bank.grade or 0):
        text += " " + _("It mostly reflects size, so it never improves a grade and is no evidence of safety.")
    return text


def describe_disagreement(disagreement: RatingDisagreement) -> str:
    return _(
        "%(agency)s rates it %(rating)s, which is step %(step)s. Without ratings we would give it grade %(grade)s, "
        "with a risk of %(p)s a year."
    ) % {
        "agency": get_agency_label(disagreement.rating.agency),
        "rating": disagreement.rating.value,
        "step": disagreement.agency_step,
        "grade": disagreement.own_grade,
        "p": format_probability(disagreement.own_pd),
    }


def get_display_rank(bank: Assessment) -> int | None:
    """Return the rank, or None for a rescued bank: it is seldom revoked, so it would rank among the safest."""
    return None if bank.event and not bank.event.freezes_funds else bank.rank


def format_failure_pd(bank: Assessment, months: Literal[3, 12] = 12) -> str:
    """Format the failure PD of `bank` within `months`. A bank under an event or in default has already failed."""
    if not bank.event and bank.worst_rating and bank.worst_rating.is_default:
        return _("in default")
    return _("happened") if bank.event else format_probability(bank.p_fail_3m if months == 3 else bank.p_fail_12m)


def format_grade(bank: Assessment) -> str | None:
    """Format the grade of `bank` with the blended PD behind it, for a table cell."""
    return f"{bank.grade} ({format_probability(bank.blended_pd)})" if bank.grade else None


def describe_pds(bank: Assessment) -> str:
    pd_texts = {
        "p3": format_probability(bank.p_3m),
        "p12": format_probability(bank.p_12m),
        "fail": format_probability(bank.p_fail_12m),
    }
    if bank.event or bank.p_fail_12m is None or pd_texts["fail"] == pd_texts["p12"]:
        return _("Revocation within 3 months: %(p3)s; within a year: %(p12)s.") % pd_texts
    return (
        _("Revocation within 3 months: %(p3)s; within a year: %(p12)s, or %(fail)s with rescues and moratoria.")
        % pd_texts
    )


def get_level_label(level: Level) -> str:
    return _(_LEVEL_LABELS[level])


def describe_impairment(bank: Assessment) -> str:
    """Return the label that replaces "below thresholds" if `bank` is insolvent, under an event or in standing breach.

    Levels warn of new trouble, so such a bank can be below them all. Return an empty string for any other bank.
    """
    if bank.effective_level != Level.NONE:
        return ""
    labels = [get_flag_label(flag) for flag in bank.flags if flag.code == "negative_capital"]
    labels += [get_event_label(bank.event.kind)] if bank.event else map(get_flag_label, list_standing_breaches(bank))
    return next(iter(labels), "")


def format_level(bank: Assessment) -> str:
    return describe_impairment(bank) or get_level_label(bank.effective_level)


def explain_unscored(bank: Assessment) -> str:
    if not bank.unscored_reason:
        return ""
    text = _(_UNSCORED_TEMPLATES[bank.unscored_reason]) % {"date": format_date(bank.filing_date)}
    if bank.last_level:
        text += " " + _("Its last level, %(level)s, still stands.") % {"level": get_level_label(bank.last_level)}
    return text


def explain_level(bank: Assessment, watchlist: Watchlist) -> str:
    """Explain what set the level of `bank`: an event, its PD, a hard flag, or a retained previous level.

    Return an empty string for a bank below all thresholds, unless it is impaired or its grade is poor.
    """
    level, thresholds = bank.level, watchlist.thresholds
    if describe_impairment(bank):
        return _("It is below the alert thresholds, which warn only of new trouble. That does not make it sound.")
    if level == Level.NONE and (bank.grade or 0) >= WATCHLIST_MIN_GRADE:
        template = _(
            "Levels go by the alert probability within 3 months. Here the warning is its grade, %(grade)s of 6."
        )
        return template % {"grade": bank.grade}
    if not level.severity or not thresholds:
        return ""
    values = {
        "level": get_level_label(level),
        "p": format_probability(bank.p_alert),
        "p_3m": format_probability(bank.p_3m),
        "p_fail_3m": format_probability(bank.p_fail_3m),
        "threshold": format_probability(thresholds[level]),
    }
    if bank.event and get_event_level(bank.event, watchlist.as_of) == level:
        return _("The level is set by the measure in force (%(event)s), whatever its filings show.") % {
            "event": get_event_label(bank.event.kind)
        }
    if (rating := bank.worst_rating) and get_rating_level(rating) == level:
        template = (
            _("The level is set by its agency rating, %(rating)s.")
            if rating == bank.rating
            else _("The level is set by its withdrawn or lapsed rating, %(rating)s, which counts for 12 months.")
        )
        return template % {"rating": rating.value}
    if compute_level(bank.p_alert, thresholds) == level:
        if values["p"] != values["p_3m"]:
            template = _(
                "The level is set by its alert probability, %(p)s against a threshold of %(threshold)s. That weighs "
                "its 3-month risks of revocation, %(p_3m)s, and of any failure, including a rescue, %(p_fail_3m)s."
            )
            return template % values
        template = _("The level is set by its 3-month risk of revocation, %(p)s against a threshold of %(threshold)s.")
        return template % values
    if flag_labels := [
        get_flag_label(flag) for flag in bank.new_flags if compute_level(None, thresholds, flags=[flag]) == level
    ]:
        return _("The level is set by a hard flag (%(flags)s), not by the model.") % {"flags": ", ".join(flag_labels)}
    if get_event_level(bank.event, watchlist.as_of).severity:
        return _("The level is the one that its filings give without the rescue, which lowers none for six months.")
    if not is_up_to_date(bank, watchlist):
        return _("The level stands from before, because missing filings never lower one.")
    exit_threshold = format_probability(thresholds[level] * HYSTERESIS_RATIO[level])
    return _("The level stands from before, until its alert probability falls below %(p)s.") % {"p": exit_threshold}


def explain_grade(bank: Assessment) -> str:
    """Explain the basis of the blended PD of `bank`, and why its grade differs from that PD's grade, if it does."""
    if bank.blended_pd is None or bank.grade is None:
        return ""
    basis = bank.pd_basis or "filings"
    rating = {"former_rating": bank.former_rating, "both": bank.rating}.get(basis, bank.worst_rating)
    is_improved_by_rating = basis == "both" and is_discounted_by_rating(bank)
    text = _(_RATING_DISCOUNT_TEMPLATE if is_improved_by_rating else _GRADE_BASIS_TEMPLATES[basis]) % {
        "p": format_probability(bank.blended_pd),
        "forecast": format_probability(bank.p_fail_12m),
        "rating": rating.value if rating else "",
    }
    if is_discounted_by_rating(bank):
        text += " " + _("The grade and expected losses use the lower figure; the level and rank follow our forecast.")
    has_owner_support = bank.support in (SupportKind.STATE, SupportKind.FOREIGN)
    if basis in ("filings", "both", "implied_rating") and has_owner_support and not bank.event:
        text += " " + _("That counts its owner: banks so backed have rarely failed, whatever their filings showed.")
    if basis == "negative_capital" and bank.support != SupportKind.STATE:
        text += " " + _("We have no source that confirms a state owner, so none is counted.")
    if bank.grade == compute_grade(bank.blended_pd):
        return text
    if bank.grade == 2 and compute_grade(bank.blended_pd) == 1 and not can_have_top_grade(bank):
        return text + " " + _("Filings alone never earn grade 1, which takes a supporting owner or a high rating.")
    return text + " " + _("The grade stands from before, until complete filings show a clear change.")


def explain_score(bank: Assessment) -> list[str]:
    """Return the text of each score reason of `bank`, in display order, for output that has no heading."""
    texts = describe_reasons(bank)
    if has_only_mild_weaknesses(bank):
        texts[0] = _("Weakest point: %(reason)s") % {"reason": texts[0]}
    return texts


def explain_unlicensed(closed_on: date | None, closure: str | None, as_of: date, or_annulled: bool = False) -> str:
    if not has_licence_ended(closed_on, as_of):
        return _("Holds no licence on this date.")
    if or_annulled:
        return _("The BIC directory shows its licence as revoked or annulled on %(date)s.") % {
            "date": format_date(closed_on)
        }
    template = _("Licence revoked on %(date)s.") if closure == "revoked" else _("Merged or closed on %(date)s.")
    return template % {"date": format_date(closed_on)}


def describe_rank(bank: Assessment, watchlist: Watchlist) -> str:
    """Describe the rank and relative risk of `bank`.

    Both are omitted for a bank under an event: a rescued bank seldom loses its licence, so its rank would mislead.
    """
    if bank.event:
        template = _("It has already failed, so these figures are of revocation alone. Filing of %(date)s.")
        return template % {"date": format_date(bank.filing_date)}
    values = {"rank": bank.rank, "rated": len(watchlist.scored_banks), "date": format_date(bank.filing_date)}
    if (rating := bank.worst_rating) and rating.is_default:  # `relative_risk` ignores ratings, and would reassure
        return _("Rank %(rank)s of %(rated)s, counting its default. Filing of %(date)s.") % values
    if bank.flags and (bank.relative_risk or 1) < 1.5:  # `relative_risk` ignores flags, and would reassure
        return _("Rank %(rank)s of %(rated)s by the model, which leaves out its flags. Filing of %(date)s.") % values
    if (bank.p_fail_3m or 0) > 2 * (bank.p_3m or 1):  # `relative_risk` is of revocation alone, and would reassure
        return _("Rank %(rank)s of %(rated)s, counting the risk of a rescue. Filing of %(date)s.") % values
    if (bank.relative_risk or 1) >= 1.5:
        sector_comparison = _("%(multiple)s times the sector's rate") % {
            "multiple": format_relative_risk(bank.relative_risk)
        }
    else:
        sector_comparison = (
            _("below the sector's rate") if (bank.relative_risk or 1) < 0.7 else _("near the sector's rate")
        )
    return _("Rank %(rank)s of %(rated)s; %(against)s. Filing of %(date)s.") % (values | {"against": sector_comparison})
