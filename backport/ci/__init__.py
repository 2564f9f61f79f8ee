"""The CI job: what an event asks for, its three steps, and the files that `init` writes."""
