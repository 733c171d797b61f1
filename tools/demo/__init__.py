"""`make demo`: the README's job on nested events, and then some counts on a flat table."""

import shlex
import shutil
import sys
from pathlib import Path

import index
from index import cli
from index.cli.output.streams import say
from tools.bench.measuring import timed
from tools.demo.events import INTRUDER, write_events
from tools.flights import flights_file

FILTERS = (
    "carrier = 'UA' AND dest = 'SFO' AND NOT origin = 'EWR'",
    "(origin = 'JFK' AND month = 7 AND NOT carrier = 'B6') OR tailnum = 'N14228'",
    "NOT tailnum = 'N14228'",
    "tailnum IS NULL",
)
_COLUMNS = "eventTime,userIdentity.userName,eventName,errorCode"


def run(*arguments: str) -> None:
    typed = (f'"{each}"' if "'" in each else shlex.quote(each) for each in arguments)
    say("", f"$ bitstrata {' '.join(typed)}")
    if code := cli.main(list(arguments)):
        raise SystemExit(code)


def investigate(store: str, folder: Path) -> None:
    run("load", store, "trail", str(folder / "logs"), "--new-only")
    run("detect", store, "trail", str(folder / "rules"))
    run("query", store, "trail", f"search('{INTRUDER}')", "--columns", _COLUMNS, "--limit", "5")
    run("hunt", store, str(folder / "indicators.txt"))
    run("compare", store, "trail", "errorCode = 'AccessDenied'", "--limit", "5")


def count_flights(store: Path) -> None:
    with index.open(store) as database:
        files = index.Files(flights_file(), null="NA")
        seconds, flights = timed(database.create_table, "flights", files)
        say("", f"Loaded and indexed {len(flights):,} real flights in {seconds:.2f} s")
        say(f"{'count':>7}  {'first':>9}  {'again':>9}  filter")
        for where in FILTERS:
            first, _ = timed(flights.count, where)
            again, count = timed(flights.count, where)
            say(f"{count:>7}  {1000 * first:6.2f} ms  {1000 * again:6.2f} ms  {where}")


def main(store: Path = Path(".demo"), events: int = 50_000) -> None:
    folder = store.with_name(f"{store.name}-input")
    for each in (store, folder):
        shutil.rmtree(each, ignore_errors=True)
    say(f"Making up {events:,} events like CloudTrail's, and an intrusion, in {folder}/")
    shutil.copytree(Path(__file__).with_name("rules"), folder / "rules")
    write_events(folder / "logs", events)
    (folder / "indicators.txt").write_text(f"{INTRUDER}\n198.51.100[.]23\npayroll-exports\n")
    investigate(str(store), folder)
    count_flights(store)
    command = Path(sys.executable).with_name("bitstrata")
    say("", f"Try the table `trail` in `make ui`, or: {command} fields {store} trail")
