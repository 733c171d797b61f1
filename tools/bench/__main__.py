"""Run the benchmark: `python -m tools.bench`. It needs Linux, the extra `bench`, and MinIO.

Generated files and loaded stores stay in the folder, and later runs use them again. After a change
to how tables are stored or loaded, pass `--reload bitstrata`.
"""

import argparse
import time
from pathlib import Path

from tools.bench import report
from tools.bench.parts import PEERS, REGIMES, Bench
from tools.bench.stores import key_of
from tools.bench.systems import Bitstrata, Floor, Release1

_PARTS = (
    *("nested", "nested-s3", "events", "logs", "size", "beside", "s3", "requests", "writer"),
    *("small-files", "explorer", "flights", "commits", "appends", "year"),
    *("scale", "scale-events", "scale-nested"),
)
_LEAST = {
    "rows": 10_000,
    "log_rows": 10_000,
    "nested_rows": 10_000,
    "runs": 1,
    "rounds": 1,
    "loads": 1,
    "files": 1,
    "seed": 0,
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    add, peers = parser.add_argument, list(map(key_of, PEERS))
    stored = [key_of(system) for system in (Bitstrata, Release1, *PEERS) if system is not Floor]
    add("--part", dest="parts", action="extend", nargs="+", choices=_PARTS, help="run only these")
    add("--folder", type=Path, default=Path(".bench"), help="for data, stores and results")
    add("--rows", type=int, default=10_000_000, help="events")
    add("--log-rows", type=int, default=3_000_000, help="rows of logs")
    add("--nested-rows", type=int, default=1 << 20, help="nested events")
    add("--files", type=int, default=3000, help="JSON files in the part `small-files`")
    add("--runs", type=int, help="filters of each kind; by default 9, or 31 on flat events")
    add("--rounds", type=int, default=1, help="how often each filter is repeated")
    add("--loads", type=int, default=1, help="loads by each system, of which the median counts")
    add("--reload", nargs="+", default=[], choices=stored, help="load these systems again")
    add("--peers", nargs="*", default=peers[:-1], choices=peers, help="by default all but floor")
    add("--regimes", nargs="*", default=REGIMES, choices=REGIMES, help="with none, only load")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="queries whose name has this")
    add("--seed", type=int, default=1, help="of the filters' values")
    options = parser.parse_args()
    for name, least in _LEAST.items():
        if (value := getattr(options, name)) is not None and value < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--folder: {error}")
    return options


def main() -> None:
    options = _options()
    bench = Bench(options)
    for part in options.parts or _PARTS:
        began, sections = time.monotonic(), []
        stem = options.folder / f"results-{part}"
        for title, rows in getattr(bench, part.replace("-", "_"))():
            if rows := list(rows):
                print(report.markdown(title, rows), flush=True)
                sections.append((title, rows))
                report.write(stem, sections)
        if sections:
            took = time.monotonic() - began
            print(f"The part `{part}` took {took:.0f} s, and is in {stem}.md.\n", flush=True)


if __name__ == "__main__":
    main()
