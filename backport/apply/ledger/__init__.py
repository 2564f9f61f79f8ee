"""Promise 1: a fate for every source hunk, read from what the trees hold."""

from backport.apply.ledger.ledger import Ledger, SourceCommit
from backport.apply.ledger.row import LedgerRow, rows_of

__all__ = ["Ledger", "LedgerRow", "SourceCommit", "rows_of"]
