"""Render the site's files: the main language at the root, and each other language in its own directory."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache, partial
from typing import NamedTuple
from zlib import crc32

import pandas as pd
from markupsafe import Markup, escape

from monitor.domain.assessment import HORIZONS, Assessment
from monitor.forking import start_in_fork
from monitor.reports import data_warnings, descriptions, health, reasons
from monitor.reports.advice import describe_advice
from monitor.reports.data_warnings import describe_diagnostics
from monitor.reports.language import (
    LANGUAGES,
    MISSING,
    N_,
    _,
    format_date,
    format_probability,
    get_current_language,
    ngettext,
    use_language,
)
from monitor.reports.rendering import get_environment, render_template
from monitor.reports.site.bank import describe_monthly_change, iter_bank_pages
from monitor.reports.site.data_scripts import (
    render_data_script,
    render_locale_script,
    render_sector_script,
    render_today_script,
)
from monitor.reports.site.downloads import get_report_labels, iter_table_files, render_watchlist_json
from monitor.reports.site.outlook import build_outlook_context
from monitor.reports.site.overview import build_index_context
from monitor.reports.site.paths import get_bank_page_path, get_language_prefix
from monitor.reports.site.report_data import ReportData
from monitor.reports.site.rows import BankRow, build_bank_rows, describe_main_reasons
from monitor.reports.site.trends import get_latest_month
from monitor.resources import get_resource_directory

LANGUAGE_NAMES = {"en": "English", "ru": "Русский"}
MAX_QUARANTINED_ROWS = 200
MAX_DRIFT_ROWS = 10
_SCRIPT_NAMES = ("common", "formats", "charts", "search", "financials", "bank", "watchlist", "compare", "main")

type SiteFile = tuple[str, bytes]
type PageRenderer = Callable[[str, str, dict[str, object]], SiteFile]  # (path, template name, context)


class Page(NamedTuple):
    """A top-level page. `path` is relative to a language directory, and is also the name of its template."""

    path: str
    title: str  # untranslated
    build_context: Callable[[ReportData, dict[int, BankRow]], dict[str, object]]


def iter_files_without_trends(report: ReportData, main_language: str) -> Iterator[SiteFile]:
    """Yield the assets, the sector's data and the outlook. They can be rendered while the trends are computed."""
    yield from _render_assets().items()
    yield "sector.js", render_sector_script(report)
    for language in LANGUAGES:
        with use_language(language):  # must not span a `yield`, or the language leaks to the caller
            render_page = _make_page_renderer(report, main_language)
            path, content = render_page(_OUTLOOK.path, _OUTLOOK.path, _OUTLOOK.build_context(report, {}))
        yield get_language_prefix(language, main_language) + path, content


def iter_files_with_trends(report: ReportData, main_language: str) -> Iterator[SiteFile]:
    """Yield the other pages and their data. Link targets precede their referrers, and the main index is last."""
    rows = build_bank_rows(report)
    bank_contexts = list(iter_bank_pages(report, rows))

    def render_language(language: str) -> list[SiteFile]:
        with use_language(language):
            files = _iter_language_files(report, rows, bank_contexts, _make_page_renderer(report, main_language))
            return [(get_language_prefix(language, main_language) + name, content) for name, content in files]

    (other_language,) = set(LANGUAGES) - {main_language}
    with start_in_fork(partial(render_language, other_language)) as get_other_files:
        *main_files, main_index = render_language(main_language)
        with use_language(main_language):
            daily_files = [("today.js", render_today_script(report)), ("watchlist.json", render_watchlist_json(report))]
        *other_files, other_index = get_other_files()
    yield from (*other_files, *main_files, *daily_files, other_index, main_index)


def _make_page_renderer(report: ReportData, main_language: str) -> PageRenderer:
    """Return a function that renders a page in the current language."""
    watchlist, language = report.watchlist, get_current_language()
    language_prefixes = {code: get_language_prefix(code, main_language) for code in LANGUAGES}
    filings_label = (
        _("Filings of %(date)s") % {"date": format_date(watchlist.data_date)}
        if watchlist.data_date
        else _("No filings")
    )
    macros = get_environment().get_template("pages/parts.html").module
    shared_context = {
        "_": _make_translator(),
        "lang": language,
        "report": report,
        "watchlist": watchlist,
        "bank_names": report.bank_names,
        "report_labels": get_report_labels(report),
        "as_of": _("As of %(date)s") % {"date": format_date(watchlist.as_of)},
        "filings_label": filings_label,
        "warnings": data_warnings.describe_warnings(watchlist),
        "latest_month": get_latest_month(watchlist),
        "other_languages": [
            (code, LANGUAGE_NAMES[code], prefix) for code, prefix in language_prefixes.items() if code != language
        ],
        "asset_version": crc32(b"".join(_render_assets().values())),
        "horizons": [ngettext("within %(num)s month", "within %(num)s months", n) % {"num": n} for n in HORIZONS],
        "render_menu": cache(_render_menu),
        "render_level_badge": cache(macros.render_level_badge),  # type: ignore[attr-defined]
        "render_bank_link": partial(_render_bank_link, report),
        "describe_main_reasons": describe_main_reasons,
        "get_display_rank": descriptions.get_display_rank,
        "describe_monthly_change": describe_monthly_change,
        "describe_advice": describe_advice,
        "descriptions": descriptions,
        "reasons": reasons,
    }

    def render_page(path: str, template: str, context: dict[str, object]) -> SiteFile:
        location = {
            "path": path,
            "site_root": "../" * (language_prefixes[language] + path).count("/"),
            "language_root": "../" * path.count("/"),
        }
        return path, get_environment().get_template(f"pages/{template}").render(
            shared_context | location | context
        ).encode()

    return render_page


def _iter_language_files(
    report: ReportData,
    rows: dict[int, BankRow],
    bank_contexts: list[tuple[int, str, dict[str, object]]],
    render_page: PageRenderer,
) -> Iterator[SiteFile]:
    """Yield the files of the current language except the outlook. The index is last."""
    yield "words.js", render_locale_script(report)
    yield "compare.js", render_data_script({regn: _build_comparison_cells(row.bank) for regn, row in rows.items()})
    yield from iter_table_files(report, rows.values())
    yield from (render_page(get_bank_page_path(regn), template, context) for regn, template, context in bank_contexts)
    for page in sorted(PAGES, key=lambda page: page.path == "index.html"):
        if page is not _OUTLOOK:
            yield render_page(page.path, page.path, page.build_context(report, rows))


@cache
def _render_assets() -> dict[str, bytes]:
    script_directory = get_resource_directory("templates") / "pages" / "scripts"
    script = b"\n".join((script_directory / f"{name}.js").read_bytes() for name in _SCRIPT_NAMES)
    return {"site.css": render_template("pages/site.css").encode(), "site.js": script}


def _make_translator() -> Callable[..., Markup]:
    """Return a cached gettext for the current language. Jinja's own `_` copies the template context on every call."""
    return cache(lambda message, **values: Markup(_(message)) % values)


def _render_menu(language_root: str, current_path: str) -> Markup:
    link_template = Markup('<a href="{}{}"{}>{}</a>')
    current_attribute = Markup(' aria-current="page"')
    return Markup("\n").join(
        link_template.format(language_root, page.path, current_attribute * (page.path == current_path), _(page.title))
        for page in PAGES
    )


def _render_bank_link(report: ReportData, regn: int, name: str) -> Markup:
    """Render a link relative to the language root, or only the escaped `name` if the bank has no page."""
    return (
        Markup(f'<a href="{get_bank_page_path(regn)}">{escape(name)}</a>')
        if regn in report.bank_names
        else escape(name)
    )


def _build_comparison_cells(bank: Assessment) -> list[str]:
    """Return the CSS class of the level, followed by one cell for each row of compare.html."""
    severe_reasons, reason = describe_main_reasons(bank)
    cells = [
        descriptions.describe_event(bank.event) if bank.event else None,
        descriptions.format_level(bank),
        f"{descriptions.format_grade(bank)}, {descriptions.get_grade_label(bank.grade)}" if bank.grade else None,
        descriptions.describe_rating(bank.rating) if bank.rating else None,
        descriptions.describe_support(bank.support) if bank.support else None,
        str(descriptions.get_display_rank(bank) or MISSING),
        *map(format_probability, (bank.p_alert, bank.p_3m, bank.p_12m)),
        descriptions.format_failure_pd(bank),
        " ".join([*severe_reasons[bool(bank.event) :], reason]).strip(),
        format_date(bank.filing_date),
    ]
    level_class = "impaired" if descriptions.describe_impairment(bank) else bank.effective_level
    return [level_class, *(cell or MISSING for cell in cells)]


def _build_record_context(report: ReportData) -> dict[str, object]:
    evaluated_regns = {
        failure.regn for record in (report.live_record, report.replay_record) for failure in record.failures
    }
    year_ago = report.watchlist.as_of - timedelta(days=365)
    return {
        "unevaluated_failures": [
            failure for failure in report.failures if failure.day > year_ago and failure.regn not in evaluated_regns
        ]
    }


def _build_operations_context(report: ReportData) -> dict[str, object]:
    partly_rejected = report.snapshot.gaps.rename(columns={"gap": "problem"}).assign(form="101")
    quarantined = pd.concat([report.snapshot.quarantined, partly_rejected], ignore_index=True)
    latest_rows = quarantined.sort_values(["date", "regn"], ascending=[False, True]).head(MAX_QUARANTINED_ROWS)
    # A feature that is entirely missing has no PSI, so add the change in its missing rate.
    drift = sorted(
        report.watchlist.drift, key=lambda d: d.psi + d.missing_share - d.training_missing_share, reverse=True
    )
    return {
        "summarize_health": health.summarize_health,
        "explain_issues": health.explain_issues,
        "get_job_label": health.get_job_label,
        "get_outcome_label": health.get_outcome_label,
        "get_source_label": data_warnings.get_source_label,
        "quarantined": latest_rows.assign(date=latest_rows.date.dt.date).to_dict("records"),
        "quarantined_count": len(quarantined),
        "diagnostics": describe_diagnostics(report.watchlist),
        "drifts": drift[:MAX_DRIFT_ROWS],
    }


_OUTLOOK = Page("outlook.html", N_("Outlook"), lambda report, _rows: build_outlook_context(report))
# In menu order. Rendering, navigation and the removal of obsolete files all use this list.
PAGES = (
    Page("index.html", N_("Watchlist"), build_index_context),
    Page("compare.html", N_("Compare"), lambda _report, _rows: {}),
    Page("record.html", N_("Track record"), lambda report, _rows: _build_record_context(report)),
    _OUTLOOK,
    Page("operations.html", N_("Operations"), lambda report, _rows: _build_operations_context(report)),
)
