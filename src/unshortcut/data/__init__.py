"""Reading and writing tables; `Examples`, labels and splits."""

from unshortcut.data.columns import Columns, Expected, column_key
from unshortcut.data.examples import Examples
from unshortcut.data.reading import ParsedTable, read_examples
from unshortcut.data.sources import TableLike, open_table
from unshortcut.data.table import Malformed, Record, Table

__all__ = ["Columns", "Examples", "Expected", "Malformed", "ParsedTable", "Record", "Table", "TableLike"]
__all__ += ["column_key", "open_table", "read_examples"]
