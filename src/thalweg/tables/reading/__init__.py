"""Reading a table from a file."""

from thalweg.tables.reading.files import read_table
from thalweg.tables.reading.table import Table

__all__ = ["Table", "read_table"]
