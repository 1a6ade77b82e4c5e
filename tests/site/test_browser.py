"""End-to-end tests in Chromium: desktop and phone viewports, both languages, over `file://` and HTTP."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lxml import etree

from monitor.collect.importing import import_paths
from monitor.collect.ingest import ingest_file
from monitor.domain.assessment import Assessment, Level, Watchlist
from monitor.domain.lookup import BankResolver
from monitor.domain.names import COMMON_NAMES, build_search_key
from monitor.errors import InputError
from monitor.reports import language
from monitor.reports.language import _, use_language
from monitor.reports.pack.filings import _build_amount_row
from monitor.reports.site.financials import LatestAmount
from monitor.store.banks import list_banks
from tests.conftest import require_dependency
from tests.site import sector
from tests.site.sector import NAMES

PAGES = ["index.html", "compare.html#banks=3,5,8,9", "record.html", "outlook.html", "operations.html"]
PAGES += ["banks/3.html", "banks/8.html", "banks/9.html"]
DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1280, "height": 800}, {"width": 375, "height": 667}


@pytest.fixture(scope="module")
def shared_page(browser):
    shared_page = browser.new_page()
    shared_page.set_default_timeout(15_000)
    shared_page.clock.set_fixed_time(sector.NOW)
    return shared_page


@pytest.fixture
def page(shared_page):
    """A page that fails the test on any console message, page error or non-local request."""
    errors = []
    listeners = {
        "console": lambda message: errors.append(message.text),
        "pageerror": lambda error: errors.append(error.message),
        "request": lambda request: request.url.startswith(("file:", "http://127.0.0.1")) or errors.append(request.url),
    }
    shared_page.goto("about:blank")
    shared_page.set_viewport_size(DESKTOP_VIEWPORT)
    for event, listener in listeners.items():
        shared_page.on(event, listener)
    yield shared_page
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    assert errors == []


@pytest.fixture(params=["en-desktop", "ru-phone", "ru-desktop", "en-phone"])
def language_directory(request, page, site):
    """The site directory of the parametrized language, which is also active for `_` during the test."""
    code, size = request.param.split("-")
    page.set_viewport_size(DESKTOP_VIEWPORT if size == "desktop" else PHONE_VIEWPORT)
    with use_language(code):
        yield site / "ru" if code == "ru" else site


def wait_until_rendered(page):
    page.wait_for_selector("body[data-drawn]", state="attached")
    return page


def open_page(page, site_directory, page_path):
    page.goto(f"{site_directory.as_uri()}/{page_path}")
    return wait_until_rendered(page)


def follow_link(page, selector):
    with page.expect_navigation():
        page.click(selector)
    return wait_until_rendered(page)


def get_listed_regns(page):
    return [int(number) for number in page.locator("#watchlist tbody th small").all_inner_texts()]


def test_search_finds_a_failed_bank_and_is_restored_on_back_navigation(page, language_directory):
    open_page(page, language_directory, "index.html")
    assert page.locator("#large a").first.bounding_box()["y"] < page.viewport_size["height"]
    page.click(".jumps a >> nth=0")
    page.keyboard.insert_text("предупрежденный")
    assert get_listed_regns(page) == [sector.WARNED_BANK]
    follow_link(page, "#watchlist tbody a")
    assert page.inner_text("h1") == NAMES[sector.WARNED_BANK] and "14" in page.inner_text("#result")
    assert page.is_visible("#risk path.main:not(.dot)") and page.is_visible(".statement")
    page.go_back()
    assert (get_listed_regns(wait_until_rendered(page)), page.input_value("#search")) == (
        [sector.WARNED_BANK],
        "предупрежденный",
    )


def test_ranking_filter_and_selection_persist_across_reload_and_language_and_open_a_comparison(
    page, language_directory
):
    open_page(page, language_directory, "index.html")
    page.select_option("#ranking", "leverage")
    assert get_listed_regns(page)[:3] == [sector.LONG_NAME_BANK, sector.UNSCORED_BANK, sector.RESCUED_BANK]
    page.select_option("#filter", "flagged")
    page.click("[data-sort=figure] button")
    for regn in (sector.RESCUED_BANK, sector.RISING_PD_BANK):
        page.check(f"[data-regn='{regn}'] input")
    page.reload()
    assert get_listed_regns(wait_until_rendered(page)) == [sector.RISING_PD_BANK, sector.RESCUED_BANK]
    for _switch in range(2):
        assert get_listed_regns(follow_link(page, "nav a[hreflang]")) == [sector.RISING_PD_BANK, sector.RESCUED_BANK]

    follow_link(page, "#compare")
    page.fill("#search", "внезапный")
    page.press("#search", "Enter")
    page.wait_for_selector("#side-by-side thead a >> nth=2")
    events = page.locator("#side-by-side tbody tr:first-child td").all_inner_texts()
    assert [bool(re.search("2014|2017", cell)) for cell in events] == [True, False, True]
    n1 = _("Capital adequacy, N1.0")
    assert page.locator(f"tr:has(th:text-is('{n1}')) .bad").all_inner_texts() == [language.format_percent(0.075, 1)]
    assert page.locator("#overlaid figure >> nth=0 >> path.third:not(.dot)").get_attribute("d")


def test_every_page_fits_the_viewport_and_keeps_its_date_visible(page, language_directory):
    for page_path in PAGES:
        open_page(page, language_directory, page_path)
        actual = page.evaluate("""() => {
            document.querySelectorAll("details").forEach(details => details.open = true);
            scrollTo(0, 1e6);
            const date = document.querySelector("#as-of");
            return [document.documentElement.scrollWidth, date.textContent, date.getBoundingClientRect().y,
                    document.querySelector("main").innerText,
                    [...document.querySelectorAll("h2, h3")].filter(heading => heading.checkVisibility()
                        && heading.parentElement.innerText.trim().endsWith(heading.innerText.trim())).length];
        }""")
        assert actual[:2] == [
            page.viewport_size["width"],
            _("As of %(date)s") % {"date": language.format_date(sector.TODAY)},
        ], page_path
        assert 0 <= actual[2] < 200, page_path
        assert actual[4] == 0, f"{page_path} has a heading with nothing below it"
        assert not re.search(r"undefined|NaN|null|%\(", actual[3]), page_path
        if language.get_current_language() == "ru":  # skip commands, ratings, file types and a synthetic bank name
            translatable_text = re.sub(
                rf"bankwatch[ a-z_=0-9-]*|{re.escape(NAMES[1])}|Excel|CSV|UTC|PSI|smtp_url|\b[ABC]+\b|\(RU\)",
                "",
                actual[3],
            )
            assert re.findall("[A-Za-z]{2,}", translatable_text) == [], page_path


def test_ranking_shows_positions_keeps_its_order_in_a_search_and_needs_reported_values(page, language_directory):
    open_page(page, language_directory, "index.html#show=all")
    default_order = get_listed_regns(page)
    assert default_order[-1] == sector.NON_BANK
    assert page.get_attribute(".divider + tr", "data-regn") == str(sector.NON_BANK)

    page.select_option("#ranking", "capital")
    page.fill("#search", "обычный")
    assert get_listed_regns(page) == [105, 104, 103, 102, 101]
    assert page.locator("#watchlist td:nth-child(10) small").all_inner_texts() == [
        _("no. %(position)s of %(count)s") % {"position": position, "count": 12} for position in (3, 5, 7, 9, 11)
    ]
    assert page.get_attribute("#ranking-note", "class") == "note"
    page.fill("#search", "")
    page.select_option("#ranking", "n2")
    assert get_listed_regns(page) == default_order and not page.locator("[aria-sort]").count()
    assert page.inner_text("#ranking-note.caution") == _(
        "No institution has a recent figure for this indicator, so there is no ranking."
    )

    page.click("[data-sort=name] button")
    assert get_listed_regns(page).index(sector.RISING_PD_BANK) < get_listed_regns(page).index(101)  # З before О
    page.fill("#search", "anchor")
    assert page.inner_text(".matched-name") == _("formerly listed as %(name)s") % {"name": "Anchor Bank"}


def test_comparison_keeps_each_name_in_view_above_its_column(page, language_directory):
    open_page(page, language_directory, "compare.html#banks=3,5,4,101,102,103")
    page.set_viewport_size(page.viewport_size | {"height": 400})
    page.evaluate("""() => {
        document.querySelector("#side-by-side tbody tr:last-child").scrollIntoView({block: "end"});
        document.querySelector("#side-by-side tbody").scrollLeft = 1e4;
    }""")
    page.wait_for_function("""() => {
        const [name, cell] = ["thead", "tbody"].map(
            section => document.querySelector(`#side-by-side ${section} tr > :last-child`));
        const {x, y} = name.getBoundingClientRect(), cellBox = cell.getBoundingClientRect();
        return cellBox.y < y && cellBox.x === x && name.contains(document.elementFromPoint(x + 5, y + 10));
    }""")


def test_comparison_names_the_banks_that_failed_to_load(browser, site, tmp_path):
    directory, page = shutil.copytree(site, tmp_path / "site"), browser.new_page(viewport=PHONE_VIEWPORT)
    (directory / "figures" / f"{sector.WATCH_LEVEL_BANK}.js").unlink()
    (directory / "figures" / f"{sector.RESCUED_BANK}.js").write_text("")
    assert open_page(page, directory, "ru/compare.html#banks=3").is_hidden("#incomplete")
    page.fill("#search", "якорь")
    page.press("#search", "Enter")
    assert "Якорь" in page.inner_text("#incomplete:visible") and "не загружено" in page.inner_text("#side-by-side")
    error_text = open_page(page, directory, "compare.html#banks=3,5,999").inner_text("#incomplete:visible")
    assert "Спасённый could not be loaded" in error_text and "does not have: 999" in error_text
    for name in ("compare.js", "site.js"):
        (directory / name).unlink()
        page.reload()
        page.wait_for_selector("#undrawn")
    page.close()


def test_first_screen_shows_a_large_bank_at_risk_of_rescue_and_its_rating_disagreement(page, ctx, tmp_path):
    sector.store_history(ctx)
    site = sector.write_site(ctx, sector.make_rescue_risk_watchlist(ctx), tmp_path / "site")
    for directory in ("", "ru/"):
        for viewport in (PHONE_VIEWPORT, DESKTOP_VIEWPORT):
            page.set_viewport_size(viewport)
            link = open_page(page, site, f"{directory}index.html").locator("#large a").first
            assert link.inner_text() == NAMES[sector.STATE_BANK] and link.bounding_box()["y"] < viewport["height"]
            assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
        link = page.locator("#disagreements a")
        assert link.inner_text() == NAMES[sector.STATE_BANK] and link.bounding_box()["y"] < viewport["height"]
    page.select_option("#filter", "all")
    page.click("[data-sort=rating] button")
    assert get_listed_regns(page)[:5] == [sector.STATE_BANK, 101, 102, 104, 103]


def test_phone_layout_labels_row_values(page, site):
    page.set_viewport_size(PHONE_VIEWPORT)
    labels = open_page(page, site, "index.html").evaluate("""() => [...document.querySelector("[data-regn='3']").cells]
        .filter(cell => cell.checkVisibility()).map(cell => getComputedStyle(cell, "::before").content)""")
    assert [label.strip('"') for label in labels if label != "none"] == [
        *("Rank", "Grade", "Alert probability, 3 months", "Failure within a year", "Net assets")
    ]


def test_table_defaults_to_notable_banks_and_a_tile_filters_to_its_level(page, site):
    open_page(page, site, "index.html")
    assert get_listed_regns(page) == [
        sector.RISING_PD_BANK,
        sector.SCRIPT_NAME_BANK,
        sector.UNSCORED_BANK,
        sector.WATCH_LEVEL_BANK,
        sector.FORMULA_NAME_BANK,
        sector.RESCUED_BANK,
    ]
    assert page.inner_text("#shown span") == "Showing 6 of 13."
    for tile in page.locator("#tiles > div").all():
        tile.locator("a").click()
        assert len({*get_listed_regns(page)} - {sector.NON_BANK}) == int(tile.locator("dd").inner_text().split()[0])
    page.click("text=Show all")
    page.click("[data-sort=change] button")
    assert (get_listed_regns(page)[0], get_listed_regns(page)[-3:-1]) == (
        sector.RISING_PD_BANK,
        [sector.FORMULA_NAME_BANK, sector.UNSCORED_BANK],
    )
    page.click("[data-sort=change] button")
    assert (get_listed_regns(page)[0], get_listed_regns(page)[-3:-1]) == (
        sector.FORMULA_NAME_BANK,
        [sector.RISING_PD_BANK, sector.UNSCORED_BANK],
    )


def test_search_accepts_either_alphabet_former_names_any_word_order_and_identifiers(page, site):
    open_page(page, site, "index.html#sort=nonsense&show=nothing&by=<b>")
    for query, expected in {
        "берег зеленый": [sector.RISING_PD_BANK],
        '"Zelenyi Bereg"': [sector.RISING_PD_BANK],
        "yakor": [sector.WATCH_LEVEL_BANK],
        "anchor": [sector.WATCH_LEVEL_BANK],
        "№ 10": [10, 105, 104, 103, 102, 101],
        "044520006": [sector.NON_BANK],
        "<script>": [sector.SCRIPT_NAME_BANK],
        "нет такого": [],
    }.items():
        page.fill("#search", query)
        assert get_listed_regns(page)[:1] + sorted(get_listed_regns(page)[1:], reverse=True) == expected, query


def test_first_search_result_matches_the_command_line_for_real_names(page, ctx, shared, tmp_path):
    day = date(2017, 9, 15)
    list(import_paths(ctx, [shared / "data" / "russia" / name for name in ("banks.csv", "closures.csv")]))
    with ctx.db.begin_read() as conn:
        entries = [entry for entry in list_banks(conn) if entry.name]
    active_banks = tuple(Assessment(e.regn, e.name, Level.NONE) for e in entries if (e.closed_on or date.max) > day)
    open_page(
        page, sector.write_site(ctx, Watchlist(day, None, None, None, active_banks), tmp_path / "site"), "compare.html"
    )

    known_regns = {"Газпромбанк": 354, "Сбербанк России": 1481, "Альфабанк": 1326, "ВТБ24": 1623, "Raiffeisen": 3292}
    known_regns |= {"Citibank": 2557, "ПСБ": 3251, "323": 323, "Бинбанк": 323, "Югра": 880, "Открытие": 2209}
    queries = [
        *known_regns,
        *(entry.name for entry in entries),
        *(name for names in COMMON_NAMES.values() for name in names),
    ]
    finder, expected_regns = BankResolver(entries, day), {}
    for query in queries:
        with suppress(InputError):
            expected_regns[query] = finder.find_bank(query).regn
    actual = page.evaluate(
        """async queries => {
            const searchIndex = new BankSearchIndex(await loadDataScript("sector.js"));
            return queries.map(query => [searchIndex.buildKey(query), searchIndex.findBanks(query)[0]?.regn]);
        }""",
        list(expected_regns),
    )
    assert known_regns.items() <= expected_regns.items() and len(expected_regns) > 900
    assert dict(zip(expected_regns, map(tuple, actual), strict=True)) == {
        q: (build_search_key(q), n) for q, n in expected_regns.items()
    }

    def search(*queries):
        return page.evaluate(
            """async queries => {
                const searchIndex = new BankSearchIndex(await loadDataScript("sector.js"));
                return queries.map(query => searchIndex.findBanks(query).map(bank => bank.regn));
            }""",
            list(queries),
        )

    for name, regn in {"Газпромбанк": 354, "Альфа-Банк (АО)": 1326, "Московский кредитный банк": 1978}.items():
        assert all(regn in regns for regns in search(*(name[:length] for length in range(3, len(name))))), name
    assert [regns[0] for regns in search("Газпромбан", "Альфа-Бан")] == [354, 1326]
    [regns] = search("Т-Банк")
    assert regns[0] == 2673 and len(regns) < 4
    page.fill("#search", "Внешторгбанк")
    assert "formerly listed as Внешторгбанк" in page.inner_text("#suggestions li:first-child")


def test_pages_round_a_filed_ratio_like_the_committee_report(page, site):
    shares = [hundredths / 100 / 100 for hundredths in range(-995, 30_000, 10)]  # ties at one decimal
    actual = open_page(page, site, "compare.html").evaluate(
        "shares => shares.map(share => formatPercent(Math.fround(share), 1))", shares
    )
    assert actual == [language.format_percent(share, 1) for share in shares]

    amounts = [(count + 0.5) * 1e8 for count in range(900, 1100)] + [1.05e12]  # ties in the amount and in its growth
    actual = page.evaluate(
        "all => all.map(Math.fround).map(value => [formatRoubles(value), formatGrowth(value, Math.fround(1e11))])",
        amounts,
    )
    rows = [_build_amount_row("capital", LatestAmount(sector.TODAY, value, 1e11, 1e11), None) for value in amounts]
    assert actual == [[language.format_roubles(row.value), row.monthly_growth] for row in rows]


def test_indicator_shows_peer_median_and_the_regulatory_minimum_for_its_date(page, site):
    open_page(page, site, f"banks/{sector.RISING_PD_BANK}.html")
    assert page.locator("#n1 b.bad, #n1 > p").all_inner_texts() == [
        "7.5%",
        "similar banks 12.0% · below the minimum of 8.0%",
    ]
    assert page.inner_text("#n3 > p").endswith("drawn up to 400%")
    assert "Not in the stored filings: Instant liquidity, N2." in page.inner_text("#indicators")
    assert page.inner_text(".statement .capital").split("\t") == ["Regulatory capital", "300", "0%", "0%"]
    assert page.locator("#risk .y text").all_text_contents()[-1] == "100%"
    assert page.locator("#risk .rule").all_text_contents() == ["critical, 20%", "warning, 9.1%", "watch, 3.8%"]
    assert not page.locator("#risk svg .rule").count()  # a line would cross a label inside the chart
    assert page.is_visible("#cited .chart")
    page.click("#leverage summary")
    assert page.inner_text("#leverage details p") == "Regulatory capital ÷ net assets = RUB 300 m ÷ RUB 10.0 bn"
    page.click("#leverage details a")
    page.wait_for_selector("#net_assets details[open]")

    open_page(page, site, f"banks/{sector.NON_BANK}.html")
    assert (page.inner_text("#n1 b"), page.locator("#indicators .bad").count()) == ("7.5%", 0)


def test_indicator_details_list_the_named_accounts_of_a_real_form(page, ctx, shared, tmp_path):
    require_dependency(shutil.which("pdftotext"), "poppler-utils")
    archive = shared / "data" / "cbr" / "archives" / "101-20250101.rar"
    with ctx.db.begin_write() as conn:
        ingest_file(ctx, conn, archive.read_bytes(), archive.name)
    filing_date = date(2025, 1, 1)
    watchlist = Watchlist(date(2025, 2, 1), filing_date, None, None, (Assessment(354, "ГПБ", Level.NONE),))
    open_page(page, sector.write_site(ctx, watchlist, tmp_path / "site"), "ru/banks/354.html")
    stored = sector.load_snapshot(ctx, watchlist.as_of).indicators.set_index("regn")

    def read_total(table):
        return int(re.sub(r"\D", "", table.locator("tfoot td").last.text_content()))

    deposits, (overdue, loans) = page.locator("#retail_deposits table"), page.locator("#overdue table").all()
    assert read_total(deposits) == stored.retail_deposits[354]
    assert "Вклады" in deposits.locator("tr:has(td:text-is('42.2'))").text_content()
    assert 100 * read_total(overdue) / read_total(loans) == pytest.approx(stored.overdue_pct[354])
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.pdf(path=tmp_path / "accounts.pdf", format="A4")
    printed = subprocess.run(["pdftotext", "-layout", tmp_path / "accounts.pdf", "-"], capture_output=True, check=True)
    printed_text, footer_start = printed.stdout.decode(), page.inner_text("footer")[:30]
    assert len(re.findall(r"Итого +[−\d]", printed_text)) == page.locator("tfoot").count()
    assert "Итого" not in printed_text[printed_text.index(footer_start) :]
    assert page.locator("#book_equity").count()  # without form 123, book equity is the fallback for capital
    peers = [int(link.get_attribute("href").removesuffix(".html")) for link in page.locator("#peers a").all()[:-1]]
    bank_assets = stored.net_assets.fillna(stored.gross_assets).drop(3466)  # the clearing house is no bank's peer
    assert {*peers, 354} == set(bank_assets.nlargest(11).index)


@pytest.mark.parametrize("code", language.LANGUAGES)
def test_javascript_formats_numbers_and_dates_like_python(page, site, code):
    amounts, days = (
        [0, -0.004, 999.4, -1_234_567.8, 99.96e6, 1.234e9, 45.6e12, 12.25e9, -0.35e12, 102.5e6],
        ["2017-05-01", "2021-12-31"],
    )
    actual = open_page(page, site / "ru" if code == "ru" else site, "compare.html").evaluate(
        """([amounts, days]) => [amounts.map(formatRoubles), amounts.map(amount => formatPercent(amount, 1)),
                                 days.map(formatDate), [...Array(12).keys()].map(month => formatMonth(600 + month))]""",
        [amounts, days],
    )
    with use_language(code):
        assert actual == [
            [language.format_roubles(amount) for amount in amounts],
            [language.format_percent(amount, 1) for amount in amounts],
            [language.format_date(date.fromisoformat(day)) for day in days],
            [language.format_month(date(2020, month, 1)) for month in range(1, 13)],
        ]


def test_every_printed_page_has_the_bank_date_and_replay_label_in_at_least_nine_points(page, ctx, tmp_path):
    require_dependency(shutil.which("pdftohtml"), "poppler-utils")
    sector.store_history(ctx)
    site, pdf_path = (
        sector.write_site(ctx, sector.make_replay_watchlist(ctx, sector.TODAY), tmp_path / "site"),
        tmp_path / "out.pdf",
    )
    for page_path, labels in {
        "banks/4.html": ("Якорь", "REPLAY", "As of 1 June 2017"),
        "ru/index.html#show=all": ("РЕТРОСПЕКТИВ", "1 июня 2017"),
    }.items():
        open_page(page, site, page_path).pdf(path=pdf_path, format="A4")
        command = ["pdftohtml", "-xml", "-i", "-stdout", "-zoom", "3", pdf_path]
        pdf_pages = etree.fromstring(subprocess.run(command, capture_output=True, check=True).stdout).xpath("//page")
        assert len(pdf_pages) > 1 and min(float(size) for size in pdf_pages[0].xpath("//fontspec/@size")) >= 9 * 3
        for pdf_page in pdf_pages:
            assert all(label.replace(" ", "") in "".join("".join(pdf_page.itertext()).split()) for label in labels), (
                page_path
            )


def test_bank_page_shows_the_latest_report_date_and_warns_when_it_is_stale(page, ctx, tmp_path):
    sector.store_history(ctx)
    watchlist = sector.run_cycles(ctx, [sector.TODAY])
    site = sector.write_site(ctx, watchlist, tmp_path / "site")
    page.clock.set_fixed_time(sector.NOW + timedelta(days=5))
    assert all(open_page(page, site, page_path).is_visible("#aged") for page_path in ("index.html", "banks/4.html"))
    sector.write_site(ctx, replace(watchlist, as_of=date(2017, 6, 6)), site)
    page.reload()
    assert (wait_until_rendered(page).inner_text("#as-of"), page.is_visible("#aged")) == ("As of 6 June 2017", False)
    page.clock.set_fixed_time(sector.NOW)


@contextmanager
def serve_directory(site_directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site_directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_cached_page_reloads_when_the_server_has_a_newer_version(page, site, tmp_path):
    path = shutil.copytree(site, tmp_path / "www") / "banks" / "4.html"
    os.utime(path, (0, 1e9))  # heuristic caching keeps an older file for longer
    with serve_directory(tmp_path / "www") as url:
        page.goto(f"{url}/banks/4.html")
        wait_until_rendered(page).goto("about:blank")
        path.write_text(path.read_text().replace("<h1>Якорь", "<h1>Renewed"))
        page.goto(f"{url}/banks/4.html", wait_until="commit")
        page.wait_for_selector("body[data-drawn] h1:text-is('Renewed')")


def test_watchlist_and_bank_level_render_without_javascript(browser, site, tmp_path):
    page = browser.new_page(java_script_enabled=False)
    page.goto(shutil.copy(site / "index.html", tmp_path / "index.html").as_uri())
    assert len(get_listed_regns(page)) == 13 and page.is_hidden("#search")
    page.goto((site / "banks" / f"{sector.RISING_PD_BANK}.html").as_uri())
    assert page.inner_text(".verdict .level") == "critical" and page.is_visible("noscript p")
    page.close()
