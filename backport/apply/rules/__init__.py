"""One conflict rule in each file. `interface` says what a rule is, and `order` lists them."""
