"""A line for each round, and the Markdown table."""

from statistics import median

from benchmarks.rows import OURS, ROWS

COLUMNS = ["row", "workload", "TheBus", "peer", "ratio", "target", "also", "peak RSS, MB"]


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def progress(name, side, result):
    figures = ", ".join(f"{number(value)} {unit}" for unit, value in result.figures.items())
    cpu = ", ".join(f"{part} {result.used[part]:.2f}" for part in ("client", "server", "postgres"))
    return f"{name}, {side}: {figures} in {result.used['wall']:.1f} s; CPU seconds: {cpu}"


def spread(rounds):
    cells = []
    for unit in rounds[0].figures:
        values = [result.figures[unit] for result in rounds]
        cells.append(
            f"{number(median(values))} {unit} ({number(min(values))}–{number(max(values))})"
        )
    return "; ".join(cells)


def rate(rounds):
    return median(result.figures["/s"] for result in rounds)


def memory(rounds):
    return ", ".join(
        f"{role} {max(result.memory[role] for result in rounds):.0f}" for role in rounds[0].memory
    )


def cells(name, sides):
    row, ours = ROWS[name], sides[OURS]
    peers = [
        (f"{side} {spread(rounds)}", f"{rate(ours) / rate(rounds):.2f}×")
        for side, rounds in sides.items()
        if side != OURS
    ]
    peer, ratio = peers[0] if peers else ("", "")
    also = "; ".join(f"{other}, {other_ratio}" for other, other_ratio in peers[1:])
    return [name, row.title, spread(ours), peer, ratio, row.target, also, memory(ours)]


def table(results):
    """`results` holds the rounds of each side of each row. A cell is: median (range)."""
    lines = [COLUMNS, ["---"] * len(COLUMNS), *(cells(*item) for item in results.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
