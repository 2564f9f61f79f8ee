"""Each benchmark runs beside its peer and prints ratios."""
