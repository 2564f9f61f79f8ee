"""The ops and devices that a commit is about. Unlike in `ops.changes`, a doubt counts for none."""
