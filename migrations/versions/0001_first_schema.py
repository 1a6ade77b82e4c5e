"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "absences",
        sa.Column("regn", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("known_on", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("regn", "date", name=op.f("pk_absences")),
    )
    op.create_table(
        "banks",
        sa.Column("regn", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("region", sa.Text(), nullable=True),
        sa.Column("registered", sa.Date(), nullable=True),
        sa.Column("bic", sa.Text(), nullable=True),
        sa.Column("ogrn", sa.Text(), nullable=True),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("licence", sa.Text(), nullable=True),
        sa.Column("licence_date", sa.Date(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("status_since", sa.Date(), nullable=True),
        sa.Column("seen_living", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("regn", name=op.f("pk_banks")),
    )
    op.create_table(
        "closures",
        sa.Column("regn", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("regn", name=op.f("pk_closures")),
    )
    op.create_table(
        "filings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("regn", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("known_on", sa.Date(), nullable=False),
        sa.Column("seen_on", sa.Date(), nullable=False),
        sa.Column("document_id", sa.Integer(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("disclosure", sa.Text(), nullable=True),
        sa.Column("net_assets", sa.Double(), nullable=True),
        sa.Column("cbr_accounts", sa.Double(), nullable=True),
        sa.Column("nostro", sa.Double(), nullable=True),
        sa.Column("securities", sa.Double(), nullable=True),
        sa.Column("loans", sa.Double(), nullable=True),
        sa.Column("corporate_loans", sa.Double(), nullable=True),
        sa.Column("retail_loans", sa.Double(), nullable=True),
        sa.Column("interbank_lent", sa.Double(), nullable=True),
        sa.Column("fixed_assets", sa.Double(), nullable=True),
        sa.Column("bills_held", sa.Double(), nullable=True),
        sa.Column("pretax_profit", sa.Double(), nullable=True),
        sa.Column("loro", sa.Double(), nullable=True),
        sa.Column("interbank_borrowed", sa.Double(), nullable=True),
        sa.Column("client_funds", sa.Double(), nullable=True),
        sa.Column("corporate_accounts", sa.Double(), nullable=True),
        sa.Column("corporate_deposits", sa.Double(), nullable=True),
        sa.Column("retail_deposits", sa.Double(), nullable=True),
        sa.Column("bonds_issued", sa.Double(), nullable=True),
        sa.Column("bills_issued", sa.Double(), nullable=True),
        sa.Column("provisions", sa.Double(), nullable=True),
        sa.Column("capital", sa.Double(), nullable=True),
        sa.Column("liquid_assets", sa.Double(), nullable=True),
        sa.Column("cash", sa.Double(), nullable=True),
        sa.Column("cbr_funding", sa.Double(), nullable=True),
        sa.Column("overdue_loans", sa.Double(), nullable=True),
        sa.Column("book_equity", sa.Double(), nullable=True),
        sa.Column("interest_income", sa.Double(), nullable=True),
        sa.Column("interest_expense", sa.Double(), nullable=True),
        sa.Column("cash_turnover", sa.Double(), nullable=True),
        sa.Column("correspondent_turnover", sa.Double(), nullable=True),
        sa.Column("unsent_client_funds", sa.Double(), nullable=True),
        sa.Column("unpaid_queue", sa.Double(), nullable=True),
        sa.Column("overdue_interbank", sa.Double(), nullable=True),
        sa.Column("unmet_deposits", sa.Double(), nullable=True),
        sa.Column("loan_coverage_pct", sa.Double(), nullable=True),
        sa.Column("loan_collateral_pct", sa.Double(), nullable=True),
        sa.Column("overdue_pct", sa.Double(), nullable=True),
        sa.Column("n1", sa.Double(), nullable=True),
        sa.Column("n2", sa.Double(), nullable=True),
        sa.Column("n3", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_filings")),
    )
    op.create_index("ix_filings_date", "filings", ["date", "regn"], unique=False)
    op.create_table(
        "job_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_job_runs")),
    )
    op.create_index("ix_job_runs_job", "job_runs", ["job", "id"], unique=False)
    op.create_table(
        "level_changes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("regn", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("after", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_level_changes")),
    )
    op.create_index("ix_level_changes_day", "level_changes", ["day"], unique=False)
    op.create_table(
        "macro",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("known_on", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_macro")),
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_marks")),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("cutoff", sa.Date(), nullable=False),
        sa.Column("trained_at", sa.DateTime(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
    )
    op.create_table(
        "originals",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_originals")),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("recipient", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("html", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
        sa.UniqueConstraint("message_id", name=op.f("uq_outbox_message_id")),
    )
    op.create_index("ix_outbox_state", "outbox", ["state"], unique=False)
    op.create_table(
        "ratings",
        sa.Column("regn", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("agency", sa.Text(), nullable=False),
        sa.Column("rating", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("regn", "date", "agency", name=op.f("pk_ratings")),
    )
    op.create_table(
        "scorings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("as_of", sa.Date(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("data_date", sa.Date(), nullable=True),
        sa.Column("model_cutoff", sa.Date(), nullable=True),
        sa.Column("sector_rate", sa.Double(), nullable=True),
        sa.Column("notices", sa.JSON(), nullable=False),
        sa.Column("drift", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scorings")),
    )
    op.create_index("ix_scorings_as_of", "scorings", ["as_of", "purpose"], unique=True)
    op.create_table(
        "sources",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("ok_at", sa.DateTime(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_sources")),
    )
    op.create_table(
        "standings",
        sa.Column("regn", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.Column("unrated", sa.Boolean(), nullable=False),
        sa.Column("elevated", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("regn", name=op.f("pk_standings")),
    )
    op.create_table(
        "subscribers",
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("banks", sa.JSON(), nullable=False),
        sa.Column("summarised", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("email", name=op.f("pk_subscribers")),
    )
    op.create_table(
        "documents",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("report_date", sa.Date(), nullable=False),
        sa.Column("regn", sa.Integer(), nullable=True),
        sa.Column("seen_on", sa.Date(), nullable=False),
        sa.Column("mapping", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["originals.sha256"], name=op.f("fk_documents_sha256")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_documents")),
    )
    op.create_index("ix_documents_form", "documents", ["form", "report_date"], unique=False)
    op.create_table(
        "downloads",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("detail", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["sha256"], ["originals.sha256"], name=op.f("fk_downloads_sha256")),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_downloads")),
    )
    op.create_table(
        "scores",
        sa.Column("scoring_id", sa.Integer(), nullable=False),
        sa.Column("regn", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("non_bank", sa.Boolean(), nullable=False),
        sa.Column("filing_date", sa.Date(), nullable=True),
        sa.Column("p_3m", sa.Double(), nullable=True),
        sa.Column("p_6m", sa.Double(), nullable=True),
        sa.Column("p_12m", sa.Double(), nullable=True),
        sa.Column("p_24m", sa.Double(), nullable=True),
        sa.Column("rank", sa.Integer(), nullable=True),
        sa.Column("multiple", sa.Double(), nullable=True),
        sa.Column("unrated", sa.Text(), nullable=True),
        sa.Column("last_level", sa.Text(), nullable=True),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("flags", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["scoring_id"], ["scorings.id"], name=op.f("fk_scores_scoring_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("scoring_id", "regn", name=op.f("pk_scores")),
    )
