"""Test that a cached template is used only while it is current and intact."""

import sys

import pytest
from jinja2 import DictLoader, Environment

from monitor.reports.template_cache import TemplateCache


@pytest.fixture
def render(tmp_path, monkeypatch):
    """A function that renders a template in a new environment, and returns the text and whether it was compiled."""
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def render_source(source, configuration=b"", directory=tmp_path / "cache"):
        compiled_sources = []

        class RecordingEnvironment(Environment):
            def compile(self, *arguments):
                compiled_sources.append(source)
                return super().compile(*arguments)

        cache = TemplateCache(directory, configuration)
        environment = RecordingEnvironment(loader=DictLoader({"page": source}), bytecode_cache=cache)
        return environment.get_template("page").render(), bool(compiled_sources)

    return render_source


def test_a_template_is_compiled_again_only_after_a_change(render):
    assert [render("{{ 1 + 1 }}"), render("{{ 1 + 1 }}")] == [("2", True), ("2", False)]
    assert [render("{{ 1 + 2 }}"), render("{{ 1 + 2 }}", b"autoescape")] == [("3", True), ("3", True)]


def test_a_corrupt_or_unwritable_cache_is_ignored(render, tmp_path):
    render("calm")
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes().replace(b"calm", b"palm"))
    assert render("calm") == render("calm", directory=path / "below-a-file") == ("calm", True)
