"""A site's table: from the file as someone saved it to the study's encoded rows, and back."""

from veil_party.tables.reading import (
    Draft,
    SiteTable,
    Values,
    draft_columns,
    read_columns,
    read_table,
    read_text_column,
    write_labels,
    write_values,
)
from veil_party.tables.settings import ColumnSource, TableFormat

__all__ = [
    "ColumnSource",
    "Draft",
    "SiteTable",
    "TableFormat",
    "Values",
    "draft_columns",
    "read_columns",
    "read_table",
    "read_text_column",
    "write_labels",
    "write_values",
]
