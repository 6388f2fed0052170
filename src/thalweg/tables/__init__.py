"""Tables: reading them from files and turning their columns into features."""

from thalweg.tables.encoder import TableEncoder
from thalweg.tables.libsvm import LibsvmEncoder
from thalweg.tables.messages import TableError, TableWarning
from thalweg.tables.model import TableModel
from thalweg.tables.reading import Style, Table, read_batches, read_table
from thalweg.tables.sequences import SequenceEncoder
from thalweg.tables.variables import VariableEncoder

__all__ = [
    "LibsvmEncoder",
    "SequenceEncoder",
    "Style",
    "Table",
    "TableEncoder",
    "TableError",
    "TableModel",
    "TableWarning",
    "VariableEncoder",
    "read_batches",
    "read_table",
]
