"""Provide the Jinja environment shared by pages and emails."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from monitor.reports import changes, descriptions, language
from monitor.reports.template_cache import TemplateCache
from monitor.resources import get_resource_directory


def render_template(template: str, /, **values: object) -> str:
    """Render `template` with `values` in the current language. `.html` templates are autoescaped."""
    return get_environment().get_template(template).render(values, lang=language.get_current_language())


@cache
def get_environment() -> Environment:
    env = Environment(
        loader=FileSystemLoader(get_resource_directory("templates")),
        autoescape=select_autoescape(["html", "svg"]),
        undefined=StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=TemplateCache(get_resource_directory("templates") / "__pycache__", Path(__file__).read_bytes()),
    )
    env.policies["ext.i18n.trimmed"] = True
    env.install_gettext_callables(language._, language.ngettext, newstyle=True)  # type: ignore[attr-defined]
    env.filters.update(
        {
            "number": language.format_number,
            "percent": language.format_percent,
            "probability": language.format_probability,
            "roubles": language.format_roubles,
            "day": language.format_date,
            "month": language.format_month,
            "level_label": descriptions.get_level_label,
            "event_label": descriptions.get_event_label,
            "explain_unscored": descriptions.explain_unscored,
            "describe_change": changes.describe_change,
        }
    )
    return env
