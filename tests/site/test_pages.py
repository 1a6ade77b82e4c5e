import csv
import json
import re
from dataclasses import replace
from datetime import date, timedelta
from urllib.parse import urlsplit

import openpyxl
import pandas as pd
import pytest

from monitor.domain.assessment import Assessment, Level, UnscoredReason, Watchlist
from monitor.domain.columns import BIC_DIRECTORY, IMPORTED_TABLE
from monitor.reports.exports import WATCHLIST_COLUMNS
from monitor.risk.alert_rule import assign_levels_and_grades
from monitor.risk.pretrained import load_pretrained_summary
from monitor.store.filings import save_filings
from monitor.store.schema.sector import closures
from monitor.store.scores import save_watchlist
from tests.site import sector
from tests.site.sector import NAMES, TODAY, extract_texts, parse_page


def read_site_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*") if path.suffix != ".xlsx"}


def test_every_link_resolves_to_a_site_file_and_anchor(site):
    pages = {path.resolve(): parse_page(path) for path in site.rglob("*.html")}
    for path, page in pages.items():
        for link in set(page.xpath("//@href | //@src")) - {"data:,"}:
            _scheme, _host, name, _query, anchor = urlsplit(link)
            target = (path.parent / name).resolve() if name else path
            assert target.is_file() and target.is_relative_to(site.resolve()), (path, link)
            assert not anchor or "=" in anchor or pages[target].xpath(f"//*[@id='{anchor}']"), (path, link)


def test_outlook_sums_bank_pds(site):
    three_months = extract_texts(parse_page(site / "outlook.html"), "//tr[th='3 months']/td")
    assert three_months[0] == "0.5"  # 0.422 from the 12 scored banks, plus their mean for the unscored one
    assert three_months[2] == "RUB 913 m"
    assert "Rescues and moratoria" in extract_texts(parse_page(site / "outlook.html"), "//*[@class='lede']")[0]


def test_pretrained_model_backtest_is_labelled_and_hidden_before_its_cutoff(ctx, site, tmp_path):
    summary = load_pretrained_summary()
    new_install = sector.write_site(ctx, Watchlist(summary.cutoff, None, None, None, ()), tmp_path / "site")
    section_text = extract_texts(parse_page(new_install / "record.html"), "//*[@id='pretrained-backtest']")[0]
    assert "not the record of this installation" in section_text and "flatter" in section_text
    assert f"bankwatch {summary.model_metrics.auc:.2f}" in section_text
    assert not parse_page(site / "record.html").xpath("//*[@id='pretrained-backtest']")


def test_replay_ignores_data_stored_after_its_date(ctx, tmp_path):
    day = date(2017, 3, 1)
    sector.store_history(ctx)
    sector.run_cycles(ctx, sector.CYCLE_DATES[:2])
    before = read_site_files(sector.write_site(ctx, sector.make_replay_watchlist(ctx, day), tmp_path / "before"))

    sector.run_cycles(ctx, sector.CYCLE_DATES[2:])
    restated = pd.DataFrame({"regn": [sector.RISING_PD_BANK], "date": [pd.Timestamp("2017-02-01")], "capital": [-1.0]})
    with ctx.db.begin_write() as conn:
        save_watchlist(conn, sector.make_replay_watchlist(ctx, date(2017, 4, 1)), "replay", "")
        save_filings(conn, restated, IMPORTED_TABLE, TODAY)
    after = sector.write_site(ctx, sector.make_replay_watchlist(ctx, day), tmp_path / "after")

    assert read_site_files(after) == before
    assert "Внезапный" not in extract_texts(parse_page(after / "record.html"), "//main")[0]
    assert "revoked on" not in parse_page(after / "banks" / f"{sector.MISSED_BANK}.html").text_content()
    assert not parse_page(after / "operations.html").xpath("//*[@id='outbox']")


@pytest.mark.parametrize("data_date", [date(2017, 5, 1), None])
def test_stale_data_warning_is_first_on_every_page_and_no_bank_is_scored(make_context, tmp_path, data_date):
    ctx = make_context(fictional=True, language="ru")
    sector.store_history(ctx)
    banks = (
        (Assessment(1, "Якорь", Level.UNSCORED, filing_date=data_date, unscored_reason=UnscoredReason.STALE),)
        if data_date
        else ()
    )
    day = TODAY + timedelta(days=400) if data_date else date(2010, 1, 1)
    site = sector.write_site(ctx, Watchlist(day, data_date, None, None, banks), tmp_path / "site")

    assert parse_page(site / "index.html").get("lang") == "ru"
    assert extract_texts(parse_page(site / "en" / "index.html"), "//h1") == ["No bank has a current score"]
    for path in (site / "en").rglob("*.html"):
        page = parse_page(path)
        assert extract_texts(page, "//*[@class='dateline']/strong") == ["Fictional data", "Out of date"]
        assert extract_texts(page, "//div[@class='caution grave']/p")[0].startswith(
            ("The data is out of date", "No filings")
        )
        assert not page.xpath("//*[@id='watchlist' or @class='verdict']//*[@class='level none']")


def test_index_lists_the_riskiest_banks_and_tile_counts_match_their_captions(site):
    page = parse_page(site / "index.html")
    assert extract_texts(page, "//h1") == ["3 banks at warning or above"]
    assert extract_texts(page, "//*[@class='brand']")[0].endswith("revocations, rescues and moratoria")
    assert not page.xpath("//*[@id='no-baseline']")
    assert extract_texts(page, f"//tr[@data-regn='{sector.RESCUED_BANK}']/td[2]") == ["negative capital"]
    [rescued_text] = extract_texts(parse_page(site / "banks" / f"{sector.RESCUED_BANK}.html"), "//main")
    assert "That does not make it sound" in rescued_text and "A low chance" not in rescued_text
    assert "unrated" not in extract_texts(page, "//main")[0].lower()
    assert extract_texts(page, "//*[@id='riskiest']/li")[:3] == [
        "ПАО «Зелёный Берег» critical 25%",
        f"{NAMES[sector.SCRIPT_NAME_BANK]} warning 10%",
        "Тихий warning not scored",
    ]
    assert extract_texts(page, "//*[@id='tiles']/div") == [
        "critical 1 alert probability above 20%",
        "warning 2 1 with an alert probability above 9.1%, and 1 by an event, a flag, a rating or an earlier level",
        "watch 1 0 with an alert probability above 3.8%, and 1 by an event, a flag, a rating or an earlier level",
        "below thresholds 8 which does not mean safe",
        "not scored 0 risk unknown; 1 more counted under a level",
    ]
    assert "Licensed institutions: 13." in extract_texts(page, "//*[@id='thresholds']")[0]


def test_pages_show_the_effective_thresholds_and_a_missing_baseline(ctx, tmp_path):
    sector.store_history(ctx)
    with ctx.db.begin_write() as conn:  # only one bank has a score on last month's filings
        previous = sector.make_watchlist(ctx, sector.CYCLE_DATES[-2])
        save_watchlist(conn, replace(previous, banks=previous.banks[:1]), "live", "")
    low_rate_watchlist = assign_levels_and_grades(
        replace(sector.make_watchlist(ctx, TODAY), yearly_rate=0.015), ctx.settings, {}
    )
    site = sector.write_site(ctx, low_rate_watchlist, tmp_path / "site")
    assert "alert probability above 3.0%" in extract_texts(parse_page(site / "index.html"), "//*[@id='tiles']/div")[0]
    assert "now 1.5% a year" in parse_page(site / "index.html").text_content()
    assert sector.read_script_data(site / "words.js")["thresholds"]["watch"] == "watch, 0.50%"
    assert parse_page(site / "index.html").xpath("//*[@id='no-baseline']")


def test_recent_changes_section_lists_each_change(site):
    failed, raised, warning_signs, lowered = (
        extract_texts(section, ".//li")
        for section in parse_page(site / "index.html").xpath("//*[@class='news']/section")
    )
    assert failed == ["Предупреждённый licence revoked 20 May 2017 level before it failed: watch"]
    assert raised == ["ПАО «Зелёный Берег» critical was: watch"]
    assert [line.split()[0] for line in warning_signs] == ["ПАО", "Тихий"]
    assert lowered == ["=1+1 below thresholds was: watch"]


def test_cleared_flag_is_omitted_from_recent_changes(ctx, tmp_path):
    sector.store_history(ctx)
    flagged = sector.run_cycles(ctx)
    cleared = tuple(replace(bank, flags=()) for bank in flagged.banks)
    site = sector.write_site(ctx, replace(flagged, as_of=TODAY + timedelta(days=3), banks=cleared), tmp_path / "site")
    assert [
        line.split()[0] for line in extract_texts(parse_page(site / "index.html"), "//*[@class='news']/section[3]//li")
    ] == ["Тихий"]


def test_the_first_cycle_reports_no_level_as_raised(ctx, tmp_path):
    sector.store_history(ctx)
    site = sector.write_site(ctx, sector.run_cycles(ctx, [TODAY]), tmp_path / "site")
    assert (
        extract_texts(parse_page(site / "index.html"), "//*[@class='news']/section")[1]
        == "Level raised 0 None recorded."
    )
    assert "no record of its own yet" in extract_texts(parse_page(site / "record.html"), "//*[@id='live']")[0]
    assert len(parse_page(site / "record.html").xpath("//*[@id='unjudged']//li")) == 2


def get_row_cells(site, regn):
    return extract_texts(parse_page(site / "index.html"), f"//tr[@data-regn='{regn}']/*")


def test_a_row_has_level_grade_rating_support_and_a_rounded_probability(site):
    assert get_row_cells(site, sector.RISING_PD_BANK)[:7] == [
        "1",
        "ПАО «Зелёный Берег» 3 1 hard flag",
        "critical",
        "6 69%",
        "",
        "25%",
        "+20",
    ]
    assert get_row_cells(site, sector.STATE_BANK)[4] == "AAA(RU) state-controlled"
    assert get_row_cells(site, sector.UNSCORED_BANK)[2] == "warning not scored"
    assert "set aside" in get_row_cells(site, sector.UNSCORED_BANK)[-1]


def test_event_is_shown_first_in_every_output_and_the_bank_is_not_presented_as_safe(site):
    event_text = "Under a rescue since 22 December 2014."
    row, page = get_row_cells(site, sector.RESCUED_BANK), parse_page(site / "banks" / f"{sector.RESCUED_BANK}.html")
    assert row[0] == "–" and "Спасённый rescue" in extract_texts(
        parse_page(site / "index.html"), "//*[@id='large']//th"
    )
    assert row[1].startswith("Спасённый 5 rescue") and row[-1].startswith(event_text) and row[8] == "happened"
    assert "note" in parse_page(site / "index.html").xpath(f"//tr[@data-regn='{sector.RESCUED_BANK}']/@data-kinds")[0]
    assert extract_texts(page, "//h1/following-sibling::*")[0].startswith(event_text)
    assert "does not make it sound" in page.text_content() and "Keep to your limits" not in page.text_content()
    assert sector.read_script_data(site / "compare.js")[str(sector.RESCUED_BANK)][1] == event_text
    assert read_workbook_cells(site)[sector.RESCUED_BANK]["Main reason"].value.startswith(event_text)


def test_bank_page_shows_summary_pds_and_level_history(site):
    page = parse_page(site / "banks" / f"{sector.RISING_PD_BANK}.html")
    assert extract_texts(page, "//*[@id='chances']//dd") == ["25%", "44%", "69%", ">90%"]
    assert "went from 5.1% to 25%" in page.text_content()
    assert "Month for month" not in page.text_content()  # its hazard is constant
    history = extract_texts(page, "//h2[.='History of levels']/following-sibling::table//tr")
    assert history[3:] and all(period.endswith("recomputed") for period in history[3:])
    assert history[:3] == [
        "May 2017 critical published",
        "Apr 2017 watch published",
        "Dec 2016 – Mar 2017 below thresholds published",
    ]
    assert extract_texts(parse_page(site / "banks" / f"{sector.STATE_BANK}.html"), "//*[@id='standing']//dd")[2:] == [
        "AAA(RU) ACRA, 1 January 2017, stable outlook",
        "state-controlled",
    ]
    assert (
        "stands from before"
        in extract_texts(parse_page(site / "banks" / f"{sector.WATCH_LEVEL_BANK}.html"), "//*[@id='why-level']")[0]
    )


def test_reason_panel_has_the_same_value_and_median_as_the_reason(site):
    page = parse_page(site / "banks" / f"{sector.RISING_PD_BANK}.html")
    [reason], [panel] = extract_texts(page, "//*[@class='reasons']/li"), extract_texts(page, "//*[@id='cited']//figure")
    assert re.findall(r"[\d.]+%", reason) == re.findall(r"[\d.]+%", panel) == ["2.0%", "11%"]


def test_failed_bank_page_shows_published_assessments_reasons_and_events(site):
    page = parse_page(site / "banks" / f"{sector.WARNED_BANK}.html")
    assert extract_texts(page, "//h1/following-sibling::*")[0] == "Licence revoked on 20 May 2017."
    assert extract_texts(page, "//*[@id='happened']//tr") == [
        "15 March 2017 payment moratorium",
        "20 May 2017 licence revoked",
    ]
    assert extract_texts(page, "//*[@id='result']/a") == ["warned 14 days ahead"]
    assessment_rows = [extract_texts(row, "*") for row in page.xpath("//*[@id='past-assessments']//tr[td]")]
    assert [row[:3] for row in assessment_rows] == [
        ["1 May 2017", "critical", "30%"],
        ["1 April 2017", "critical", "12%"],
        ["1 March 2017", "watch", "5.0%"],
        ["1 February 2017", "below thresholds", "1.0%"],
        ["1 January 2017", "below thresholds", "1.0%"],
    ]
    assert (
        assessment_rows[0][-1].startswith("Under a payment moratorium")
        and "2.0%" in extract_texts(page, "//*[@class='reasons']")[0]
    )
    assert (
        "Merged or closed on 15 February 2017."
        in parse_page(site / "banks" / f"{sector.MERGED_BANK}.html").text_content()
    )
    assert {int(path.stem) for path in (site / "ru" / "banks").iterdir()} == NAMES.keys()


def test_a_closure_that_only_the_bic_directory_shows_is_not_called_a_revocation(ctx, tmp_path):
    sector.store_history(ctx)
    watchlist = sector.run_cycles(ctx)
    with ctx.db.begin_write() as conn:
        conn.execute(closures.update().values(origin=BIC_DIRECTORY).where(closures.c.regn == sector.WARNED_BANK))
    site = sector.write_site(ctx, watchlist, tmp_path / "site")
    for name in ("index.html", "record.html", f"banks/{sector.WARNED_BANK}.html"):
        text = " ".join(extract_texts(parse_page(site / name), "//main"))
        assert "licence withdrawn" in text and not re.search("revoked(,| on)? 20 May", text), name


def test_level_history_uses_the_pre_failure_level_for_the_failure_month(ctx, tmp_path):
    sector.store_history(ctx)
    watchlist, march = sector.run_cycles(ctx), sector.make_watchlist(ctx, date(2017, 3, 1))
    frozen = tuple(
        replace(bank, level=Level.CRITICAL) if bank.regn == sector.WARNED_BANK else bank for bank in march.banks
    )
    with ctx.db.begin_write() as conn:
        save_watchlist(conn, replace(march, as_of=date(2017, 3, 16), banks=frozen), "live", "")
    page = parse_page(sector.write_site(ctx, watchlist, tmp_path / "site") / "banks" / f"{sector.WARNED_BANK}.html")
    assert "Feb 2017 watch published" in extract_texts(page, "//*[@class='last']//tr")


def test_track_record_measures_lead_time_to_the_freeze_lists_errors_and_separates_replays(each_ctx, tmp_path):
    sector.store_history(each_ctx)
    watchlist = sector.run_cycles(each_ctx)
    with each_ctx.db.begin_write() as conn:
        save_watchlist(conn, sector.make_replay_watchlist(each_ctx, date(2017, 2, 1)), "replay", "")
        save_watchlist(conn, replace(watchlist, as_of=date(2017, 5, 19), banks=()), "query", "")
    page = parse_page(sector.write_site(each_ctx, watchlist, tmp_path / "site") / "record.html")

    assert extract_texts(page, "//*[@id='live']/table[contains(@class, 'judged')]//tr[td]") == [
        "Предупреждённый payment moratorium, 15 March 2017 licence revoked, 20 May 2017 "
        "watch 5.0% 4 1 March 2017 warned 14 days ahead",
        "Внезапный licence revoked, 10 March 2017 below thresholds 0.21% 12 1 March 2017 missed",
    ]
    # Only the January to March forecasts have matured.
    assert extract_texts(page, "//*[@id='live']//table[@class='outcomes']//tr[td]") == [
        "warning 6 0 0.0% 10%",
        "watch 7 1 14.3% 4.6%",
        "below thresholds 34 5 14.7% 0.40%",
    ]
    alarms = page.xpath("//*[@id='live']/table[contains(@class, 'alarms')]//tr[td]")
    assert [row.xpath(".//a/@href")[0] for row in alarms] == [f"banks/{regn}.html" for regn in (1, 7, 2, 4)]
    assert extract_texts(alarms[1], "*") == ["Тихий", "warning", "Jan 2017 – Mar 2017", "3"]
    assert extract_texts(page, "//*[@id='replays']/table[contains(@class, 'judged')]//td[last()]") == [
        "missed",
        "missed",
    ]


def test_operations_page_shows_health_summary_remediation_and_job_outcomes(site):
    page = parse_page(site / "operations.html")
    problems = extract_texts(page, "//*[contains(@class, 'problem')]")
    assert extract_texts(page, "//*[@id='verdict']") == [f"{len(problems)} problems need attention."]
    [source] = [problem for problem in problems if "<b>HTTP 503</b>" in problem]
    assert "bankwatch doctor" in source
    assert {row.split()[0]: row.split()[-1] for row in extract_texts(page, "//*[@id='jobs']//tr[td]")} == {
        "filings": "failed",
        "macro": "skipped",
        "score": "failed",
    }
    assert extract_texts(page, "//*[@id='outbox']/div")[:2] == ["Waiting 1", "Sent 0"]
    assert "1 May 2017 Тихий 101 sides differ" in extract_texts(page, "//tr")
    assert parse_page(site / "index.html").xpath("//*[@class='caution']/a/@href") == ["operations.html"]


def test_site_contains_no_subscriber_data(site):
    site_bytes = b"".join(path.read_bytes() for path in site.rglob("*.*"))
    assert b"example.org" not in site_bytes
    assert not re.search(rb"777\D{0,2}000\D{0,2}777|RUB 777", site_bytes)


def read_workbook_cells(directory):
    """Return the workbook's cells by regn and heading."""
    headings, *rows = openpyxl.load_workbook(directory / "watchlist-2017-06-01.xlsx").active.iter_rows()
    return {row[1].value: {heading.value: cell for heading, cell in zip(headings, row, strict=True)} for row in rows}


def test_the_workbook_has_the_pages_columns_and_language_per_cent_formats_a_filter_and_no_formula(site):
    english, russian = read_workbook_cells(site), read_workbook_cells(site / "ru")
    assert len(english) == len(russian) == 13
    pd_cell = english[sector.RISING_PD_BANK]["Revocation within 3 months"]
    assert (pd_cell.value, pd_cell.number_format) == (0.25, '[<0.0001]"<0.01%";[>0.9]">90%";0.00%')
    assert [russian[sector.RISING_PD_BANK][name].value for name in ("Уровень", "Класс риска")] == ["критический", 6]
    assert (english[sector.FORMULA_NAME_BANK]["Bank"].value, english[sector.FORMULA_NAME_BANK]["Bank"].data_type) == (
        "=1+1",
        "s",
    )
    assert pd_cell.parent.auto_filter.ref == "A1:W14"


@pytest.mark.parametrize(("subdirectory", "delimiter", "expected_change"), [("", ",", "-3.8"), ("ru", ";", "-3,8")])
def test_csv_uses_the_locale_delimiter_and_decimal_separator(site, subdirectory, delimiter, expected_change):
    text = (site / subdirectory / "watchlist-2017-06-01.csv").read_text(encoding="utf-8")
    headings, *rows = csv.reader(text.splitlines(), delimiter=delimiter)
    [row] = [row for row in rows if row[1] == str(sector.FORMULA_NAME_BANK)]
    assert text.startswith("\N{BOM}") and len(rows) == 13 and headings[8].endswith(", %")
    assert (row[2], row[8].replace(",", "."), row[9]) == ("'=1+1", "1.2", expected_change)


def test_the_json_file_has_the_command_lines_columns_and_the_changes(site):
    document = json.loads((site / "watchlist.json").read_bytes())
    assert (document["as_of"], document["incomplete"], document["thresholds"]["critical"]) == ("2017-06-01", True, 0.2)
    assert list(document["banks"][0]) == [*WATCHLIST_COLUMNS, "page"] and len(document["banks"]) == 13
    assert all((site / bank["page"]).is_file() for bank in document["banks"])
    assert document["failures"] == [{"date": "2017-05-20", "regn": 9, "name": NAMES[9], "kind": "revoked"}]
    assert (sector.RISING_PD_BANK, "raised", "critical") in {
        (c["regn"], c["kind"], c["after"]) for c in document["changes"]
    }
