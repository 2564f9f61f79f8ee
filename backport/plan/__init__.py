"""Works out what to pick: the commits asked for, what they need, and what fixed them later."""
