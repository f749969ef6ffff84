"""The frame that functions take and return."""

from tabsdatak.tableframe import datatypes, expr, functions, selectors
from tabsdatak.tableframe._frame import TableFrame

__all__ = ["TableFrame", "datatypes", "expr", "functions", "selectors"]
