"""Tables as people save them: delimited text, Parquet, Excel, or a DataFrame."""

from butfor._core.space.tables.read import TableSource, read_table
from butfor._core.space.tables.table import Table

__all__ = ["Table", "TableSource", "read_table"]
