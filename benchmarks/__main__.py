"""Runs rows of the benchmark and prints a Markdown table. Each round's CPU use goes to stderr."""

import argparse
import asyncio
import sys
from contextlib import nullcontext

import uvloop

from benchmarks import report
from benchmarks.rows import OURS, ROWS
from benchmarks.stand import fresh_stand

ROUND_LIMIT_SECONDS = 180  # a consumer would wait for a lost message for ever


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; default: all")
    parser.add_argument("--rounds", type=int, default=3, help="for each side; default: 3")
    parser.add_argument("--only", choices=[OURS], help="skip the peers")
    parser.add_argument("--smoke", action="store_true", help="one tiny round, to see that it runs")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


async def measure(name, options, shared_stand):
    row = ROWS[name]
    size, rounds = (row.smoke_size, 1) if options.smoke else (row.size, options.rounds)
    sides = {side: [] for side in row.sides if options.only in (None, side)}
    for _ in range(rounds):
        for side, results in sides.items():
            # A new database each time, so that nobody pays for another's vacuum or checkpoint.
            async with (
                nullcontext(shared_stand) if shared_stand else fresh_stand() as stand,
                asyncio.timeout(ROUND_LIMIT_SECONDS),
            ):
                results.append(await row.load(stand, row.sides[side], size))
            print(report.progress(name, side, results[-1]), file=sys.stderr)
    return sides


async def main(options):
    results = {}
    try:
        # Starting servers would be most of a smoke run.
        async with fresh_stand() if options.smoke else nullcontext() as shared_stand:
            for name in options.rows or ROWS:
                results[name] = await measure(name, options, shared_stand)
    finally:
        print(report.table(results))  # a failure keeps the rows before it


if __name__ == "__main__":
    uvloop.run(main(arguments()))
