"""Promise 1: a fate for every source hunk, read from what the trees hold."""

from backport.apply.ledger.book import Ledger, Source
from backport.apply.ledger.row import Row, rows_of

__all__ = ["Ledger", "Row", "Source", "rows_of"]
