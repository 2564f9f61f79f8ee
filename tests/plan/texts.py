"""File contents for histories, and short views of a plan."""


def numbered(count=30, **changed):
    """Python with distinct lines. `l5="x = 1"` replaces line 5, and `l5=None` removes it."""
    lines = (changed.get(f"l{n}", f"value_{n} = {n}") for n in range(1, count + 1))
    return "".join(f"{line}\n" for line in lines if line is not None)


def picked(plan):
    return [pick.commit.sha for pick in plan.picks]


def ids(related):
    return [commit.sha for commit in related]
