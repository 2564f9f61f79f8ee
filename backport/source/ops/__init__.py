"""Which op and device each file belongs to, and which of them a change touches."""
