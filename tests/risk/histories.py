"""Build histories for the tests and the model benchmark: explicit, simulated or loaded from real data."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from monitor.domain.balance_sheets import BALANCE_SHEET_COLUMNS
from monitor.domain.columns import BANK_COLUMNS, CLOSURE_COLUMNS, IMPORTED_TABLE, INDICATORS
from monitor.domain.events import Event, EventKind
from monitor.domain.history import History, build_snapshot_as_of
from monitor.domain.support import Support, SupportKind
from monitor.forms.indicators import compute_indicators
from monitor.risk.backtest import mask_columns, truncate_history
from monitor.risk.features import compute_features
from monitor.risk.regulatory_minimums import REGULATORY_RATIOS
from monitor.sources.archives import read_archive
from monitor.store.filings import save_filings
from monitor.store.sector import save_closures
from tests.forms.reduction import collapse_to_reduced

DATE_DTYPE = "datetime64[us]"
TRAINED_ON = date(2016, 7, 1)
ASSET_SHARES = dict.fromkeys(BALANCE_SHEET_COLUMNS, 0.0) | {
    "liquid_assets": 0.2,
    "securities": 0.1,
    "loans": 0.6,
    "corporate_loans": 0.4,
    "retail_loans": 0.2,
    "client_funds": 0.7,
    "corporate_accounts": 0.3,
    "retail_deposits": 0.4,
    "provisions": 0.05,
    "capital": 0.2,
}


def make_filing(regn, day, net_assets=1e7, **values):
    balance_sheet = {name: share * net_assets for name, share in ASSET_SHARES.items()}
    return {"regn": regn, "date": day, "net_assets": net_assets, **balance_sheet, **values}


def make_monthly_filings(regn, first_month, last_month, **values):
    return [make_filing(regn, day, **values) for day in pd.date_range(first_month, last_month, freq="MS")]


def make_history(filings, closures=(), banks=(), absences=(), events=(), support=()):
    """Build a history. `filings` and `banks` are frames or lists of dicts.

    `closures` are (regn, date, kind) tuples, and `absences` are (regn, date) tuples.
    """
    given_rows = pd.DataFrame(filings)
    rows = given_rows.reindex(columns=["regn", "date", "form", "problem", "disclosure"])
    rows = rows.astype({"regn": "int64", "date": DATE_DTYPE, "form": "str", "problem": "str", "disclosure": "str"})
    rows = pd.concat([rows, given_rows.reindex(columns=list(INDICATORS)).astype(float)], axis=1)
    rows = rows.assign(form=rows.form.fillna(IMPORTED_TABLE), known_on=rows.date + pd.DateOffset(months=1))
    closure_rows = pd.DataFrame(closures, columns=list(CLOSURE_COLUMNS[:3])).assign(cause=None, successor=np.nan)
    register = pd.DataFrame(banks).reindex(columns=[*BANK_COLUMNS, "status_since"])
    register = register.astype(
        dict.fromkeys(("registered", "licence_date", "status_since"), DATE_DTYPE) | {"regn": "int64"}
    )
    register = register.astype(dict.fromkeys(("name", "kind", "licence", "status"), "str"))
    absence_rows = pd.DataFrame(absences, columns=["regn", "date"]).astype({"regn": "int64", "date": DATE_DTYPE})
    empty_rows = absence_rows.iloc[:0]
    return History(
        filings=rows,
        absences=absence_rows.assign(known_on=absence_rows.date + pd.DateOffset(months=1)),
        closures=closure_rows.astype({"regn": "int64", "date": DATE_DTYPE}),
        banks=register.assign(seen_living=False),
        macro=empty_rows.assign(series="", value=0.0, known_on=empty_rows.date),
        events=tuple(events),
        support=tuple(support),
    )


def make_snapshot(day, *args, **kwargs):
    return build_snapshot_as_of(make_history(*args, **kwargs), date.fromisoformat(day))


def simulate_history(bank_count=150):
    """Simulate 2014 to 2017. Every other bank is revoked, after about six months of declining liquidity."""
    rng, months = np.random.default_rng(1), pd.date_range("2014-01-01", "2017-12-01", freq="MS")
    filings, closures = [], []
    for regn in range(1, bank_count + 1):
        exit_month = 8 + regn * 40 // bank_count if regn % 2 else len(months) + 9
        if exit_month < len(months):
            closures.append((regn, months[exit_month] + pd.Timedelta(days=14), "revoked"))
        assets = 1e7 * rng.lognormal()
        for month_index, day in enumerate(months[:exit_month]):
            liquid_share = 0.2 * min((exit_month - month_index) / 8, 1) * rng.lognormal(sigma=0.3)
            noisy_amounts = {
                name: ASSET_SHARES[name] * assets * rng.lognormal(sigma=0.03) for name in ("capital", "provisions")
            }
            filings.append(make_filing(regn, day, assets, liquid_assets=liquid_share * assets, **noisy_amounts))
    return make_history(filings, closures)


def load_real_history(data_directory):
    frames = {name: pd.read_csv(data_directory / name) for name in ("indicators.csv.gz", "closures.csv", "banks.csv")}
    events, support = (
        _read_csv_records(data_directory.parent / "reference" / name) for name in ("events.csv", "support.csv")
    )
    return make_history(
        *frames.values(),
        events=[
            Event(int(row["regn"]), _parse_date(row["date"]), EventKind(row["kind"]), source=row["source"])
            for row in events
        ],
        support=[
            Support(
                int(row["regn"]),
                SupportKind(row["kind"]),
                _parse_date(row["since"]),
                _parse_date(row["until"]),
                row["source"],
            )
            for row in support
        ],
    )


def _read_csv_records(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


def _parse_date(text):
    return date.fromisoformat(text) if text else None


def read_archive_lines(shared, name):
    return read_archive((shared / "data" / "cbr" / "archives" / name).read_bytes(), name).lines


def measure_reduced_form_agreement(shared, history, model, *, with_capital):
    """Return the Spearman correlation of panel scores with reduced-form scores, and the number of banks.

    The reduced form is the real form 101 of December 2015, collapsed to the reduced codes. Only one such form is
    available, so both sides are scored on that month alone.
    """
    panel_snapshot = mask_columns(
        truncate_history(build_snapshot_as_of(history, date(2016, 1, 1)), 1), REGULATORY_RATIOS
    )  # no matching form 135
    reduced_indicators = compute_indicators("101", collapse_to_reduced(read_archive_lines(shared, "101-20151201.zip")))
    if with_capital:
        capital = compute_indicators("123", read_archive_lines(shared, "123-20151201.rar"))[["regn", "date", "capital"]]
        reduced_indicators = reduced_indicators.merge(capital, how="left")
    scores = []
    for snapshot in (
        panel_snapshot,
        replace(
            panel_snapshot,
            indicators=build_snapshot_as_of(make_history(reduced_indicators), panel_snapshot.day).indicators,
        ),
    ):
        balance_sheets = snapshot.balance_sheets
        rows = balance_sheets[balance_sheets.usable & (balance_sheets.date == "2015-12-01")]
        scores.append(pd.Series(model.predict_log_hazards(compute_features(snapshot, rows))[:, 0], rows.regn))
    paired_scores = pd.concat(scores, axis=1).dropna()
    return paired_scores[0].corr(paired_scores[1], method="spearman"), len(paired_scores)


def save_history(ctx, history):
    with ctx.db.begin_write() as conn:
        save_filings(conn, history.filings[["regn", "date", *INDICATORS]], IMPORTED_TABLE, date(2020, 1, 1))
        save_closures(conn, history.closures)
