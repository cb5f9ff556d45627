"""A site's table: from the file as someone saved it to the study's encoded rows, and back."""

from veil_party.tables.drafting import Draft, draft_columns
from veil_party.tables.reading import (
    SiteTable,
    Values,
    check_sources,
    read_columns,
    read_encoded,
    read_table,
    read_text_column,
)
from veil_party.tables.settings import ColumnSource, TableFormat
from veil_party.tables.writing import write_labels, write_values

__all__ = [
    "ColumnSource",
    "Draft",
    "SiteTable",
    "TableFormat",
    "Values",
    "check_sources",
    "draft_columns",
    "read_columns",
    "read_encoded",
    "read_table",
    "read_text_column",
    "write_labels",
    "write_values",
]
