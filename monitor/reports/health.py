"""Format health checks as text: a summary, and a description and remedy for each issue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal

from monitor.domain.assessment import DataQualityWarning
from monitor.domain.operations import SOURCES, Health, HealthIssue, JobOutcome
from monitor.domain.subscribers import RenderedMessage, is_channel
from monitor.reports.data_warnings import describe_warning, localize_values
from monitor.reports.language import N_, _, format_date, ngettext
lazy from monitor.reports.mails import render_plain_mail

_START_SCHEDULER_REMEDY = N_("Start `bankwatch daemon`, or check that `bankwatch run` is on a schedule.")
_FETCH_FILINGS_REMEDY = N_(
    "Run `bankwatch fetch` and read what it says. If the Bank of Russia has changed its forms, upgrade bankwatch."
)
_ISSUE_TEMPLATES = {  # code -> (description, or None to reuse the data warning's text; remedy)
    "database": (
        N_("Nothing can be written to the database, so no alert can go out."),
        N_("Check that the database is up and not read-only, that its disk has room, and that no job is suspended."),
    ),
    "home": (
        N_("Nothing can be written to the data directory."),
        N_("Free some disk space, or check its permissions."),
    ),
    "clock": (
        N_("The clock is slow: it shows %(day)s, but news of %(last)s has already arrived."),
        N_("Correct the system clock, and turn on time synchronization."),
    ),
    "lock": (
        N_("A process that is not running holds the %(lock)s lock, and jobs wait for it."),
        N_("Resume or end that process. `bankwatch status` names it."),
    ),
    "schedule": (N_("Jobs have not run on time: %(jobs)s."), _START_SCHEDULER_REMEDY),
    "job": (N_("The %(job)s job failed."), N_("It is retried by itself. If it keeps failing, run `bankwatch doctor`.")),
    "source": (
        None,
        N_(
            "It is retried by itself. If it lasts, run `bankwatch doctor --live`; "
            "files downloaded by hand can be imported."
        ),
    ),
    "register_unread": (None, _START_SCHEDULER_REMEDY),
    "register_old": (None, _START_SCHEDULER_REMEDY),
    "no_filings": (N_("No filings are stored."), N_("Run `bankwatch run`, or `bankwatch import` with your own files.")),
    "late": (None, _FETCH_FILINGS_REMEDY),
    "form_late": (None, _FETCH_FILINGS_REMEDY),
    "form_missing": (None, _FETCH_FILINGS_REMEDY),
    "coverage": (
        None,
        N_(
            "If the month is still being published, this ends by itself. Otherwise `bankwatch watchlist` says why "
            "banks are not scored; if the forms have changed, upgrade bankwatch."
        ),
    ),
    "never_scored": (N_("No cycle has scored the banks."), _START_SCHEDULER_REMEDY),
    "not_rescored": (None, _START_SCHEDULER_REMEDY),
    "mail": (
        N_("Mail is stuck. Messages waiting: %(count)s, the oldest since %(last)s."),
        N_("Run `bankwatch doctor`, and then `bankwatch deliver`."),
    ),
    "channel": (
        N_("A chat channel is stuck. Messages waiting: %(count)s, the oldest since %(last)s."),
        N_("Check its address under [channels] in the settings, and then run `bankwatch deliver`."),
    ),
    "refusal": (
        N_("The mail server does not know a recipient, and mail to them is undelivered."),
        N_("Unsubscribe or correct the address. If it works again, run `bankwatch deliver --refused`."),
    ),
    "abridged": (
        N_("The text of a message was rejected, so its recipient got only a notice. Messages: %(count)s."),
        N_("Pass on the full text, which is under mail/ in the data directory."),
    ),
    "mail_server": (N_("There are subscribers and no mail server."), N_("Set smtp_url in the settings.")),
}
_JOB_LABELS = {
    "register": N_("register"),
    "directory": N_("directory"),
    "ratings": N_("ratings"),
    "news": N_("news"),
    "filings": N_("filings"),
    "macro": N_("macro"),
    "recompute": N_("recompute"),
    "retrain": N_("retrain"),
    "holdings": N_("followed holdings files"),
    "score": N_("score"),
    "report": N_("report"),
    "weekly": N_("weekly"),
    "history": N_("history"),
    "deliver": N_("deliver"),
}
_OUTCOME_LABELS = {
    "succeeded": N_("succeeded"),
    "incomplete": N_("done in part"),
    "failed": N_("failed"),
    "skipped": N_("skipped"),
}


@dataclass(frozen=True)
class IssueExplanation:
    checks: tuple[str, ...]
    description: str
    remedy: str
    cause: str  # the original error message, in English; may be empty

    def __str__(self) -> str:
        return f"{self.description} ({self.cause})" if self.cause else self.description


def summarize_health(health: Health) -> str:
    if health.is_healthy:
        return _("All is in order: the banks are being watched on fresh data.")
    issue_count = len(explain_issues(health))
    return ngettext("%(count)s problem needs attention.", "%(count)s problems need attention.", issue_count) % {
        "count": issue_count
    }


def explain_issues(health: Health) -> list[IssueExplanation]:
    """Explain the issues in `health`. Source failures with the same publisher and cause are merged into one outage."""
    groups: dict[object, dict[str, HealthIssue]] = {}
    for check, issue in health.issues.items():
        outage_key = issue.code == "source" and (SOURCES[str(issue.parameters["source"])].publisher, issue.cause)
        groups.setdefault(outage_key or check, {})[check] = issue
    explanations = []
    for group in groups.values():
        issue, *other_issues = group.values()
        if other_issues:
            issue = replace(
                issue, parameters={"source": ", ".join(str(p.parameters["source"]) for p in group.values())}
            )
        explanations.append(replace(explain_issue(issue), checks=tuple(group)))
    return explanations


def explain_issue(issue: HealthIssue) -> IssueExplanation:
    template, remedy = _ISSUE_TEMPLATES[issue.code]
    values = dict(issue.parameters)
    for key in {"job", "jobs"} & values.keys():
        values[key] = ", ".join(map(get_job_label, str(values[key]).split(", ")))
    description = (
        _(template) % localize_values(values) if template else describe_warning(DataQualityWarning(issue.code, values))
    )
    return IssueExplanation((), description, _(remedy), issue.cause)


def render_plain_message(
    kind: Literal["operator", "test"], recipient: str, subject: str, lines: Sequence[str]
) -> RenderedMessage:
    if is_channel(recipient):
        return RenderedMessage(kind, recipient, subject, "[bankwatch] " + "\n\n".join(lines), "")

    return render_plain_mail(kind, recipient, subject, lines)


def get_job_label(name: str) -> str:
    return _(_JOB_LABELS.get(name, name))


def get_outcome_label(outcome: JobOutcome) -> str:
    return _(_OUTCOME_LABELS[outcome])


def build_health_rows(health: Health, database: str, timezone: tzinfo) -> list[tuple[str, str, str, str]]:
    """Return (check, state, detail, remedy) rows: failed checks first, then the others."""

    def format_local_time(timestamp: datetime) -> str:
        return f"{timestamp.astimezone(timezone):%Y-%m-%d %H:%M}"

    statuses = {
        "database": ("ok", database),
        "filings": ("ok", _("most banks have filed for %(day)s") % {"day": format_date(health.data_date)}),
        "scoring": ("ok", _("last on %(day)s") % {"day": format_date(health.scored_on)}),
    }
    if coverage := health.coverage:
        coverage_template = _("%(rated)s of %(banks)s banks are rated on the filings of %(last)s or later")
        statuses["coverage"] = "ok", coverage_template % localize_values(coverage.parameters)
    for form, month in health.form_dates.items():
        statuses[f"form {form}"] = "ok", _("most banks have filed for %(day)s") % {"day": format_date(month)}
    statuses["subscribers"] = "ok", str(health.subscriber_count)
    statuses["mail"] = (
        "ok",
        ", ".join(f"{count} {state}" for state, count in health.outbox_counts.items()) or _("none so far"),
    )
    for source in health.sources:
        checked_text = _("read at %(moment)s") % {"moment": format_local_time(source.checked_at)}
        statuses[f"source {source.name}"] = ("failed", source.last_error) if source.last_error else ("ok", checked_text)
    for run in health.runs:
        outcome, started_text = (
            health.get_run_outcome(run),
            _("ran at %(moment)s") % {"moment": format_local_time(run.started_at)},
        )
        statuses[f"job {run.job}"] = "ok" if outcome == "succeeded" else outcome, started_text
    explanations = {check: explain_issue(issue) for check, issue in health.issues.items()}
    issue_rows = [
        (check, "problem", str(explanation), explanation.remedy) for check, explanation in explanations.items()
    ]
    return issue_rows + [(check, *status, "") for check, status in statuses.items() if check not in health.issues]
