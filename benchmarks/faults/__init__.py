"""How many faulty backports parity stops, and how many correct ones."""
