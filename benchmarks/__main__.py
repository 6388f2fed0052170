"""Race Thalweg against its peers. The table goes to stdout, every attempt to stderr."""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from benchmarks import optima, table
from benchmarks.breadth import BREADTH
from benchmarks.datasets import CACHE, FASHION, Sources
from benchmarks.races import RACES
from benchmarks.runner import Runner
from benchmarks.worker import EntrantFailed

BY_NAME = {race.name: race for race in [*RACES, *BREADTH]}


def _interpreter(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return str(Path(found).absolute())  # not resolved: that would leave its virtual environment


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=f"Races: {', '.join(BY_NAME)}."
    )
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path(), help="the data folder")
    add("--race", nargs="+", action="extend", choices=BY_NAME, metavar="NAME", help="run only these races")
    add("--breadth", action="store_true", help="run the quick races on generated data instead")
    add("--only", metavar="LIBRARY", help="leave out the other peers; `thalweg` leaves out all")
    add("--search", action="store_true", help="walk every peer's tolerances, and record better optima")
    add("--peer-python", type=_interpreter, action="append", default=[], metavar="PATH", help="repeatable")
    add("--fashion", type=Path, default=FASHION, metavar="DIR", help="Fashion-MNIST's folder")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="where built data sets are kept")
    return parser.parse_args()


def main() -> int:
    """Exit with 1 if a race could not start, or Thalweg did not reach the accuracy in one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no worker is left running
    arguments = _arguments()
    sources = Sources(arguments.folder, arguments.fashion, arguments.cache)
    races = [BY_NAME[name] for name in arguments.race or ()] or (BREADTH if arguments.breadth else RACES)
    status = 0
    print(table.header(), flush=True)
    for race in races:
        try:
            runner = Runner(race, sources, arguments.peer_python, optima.recorded().get(race.name, ()))
        except (FileNotFoundError, EntrantFailed) as cause:
            print(f"{race.name}: cannot start: {cause}", file=sys.stderr)
            status = 1
            continue
        result = runner.run(
            [peer for peer in race.lineup(arguments.search) if arguments.only in (None, peer.library)]
        )
        print(table.row(result), flush=True)
        if arguments.search and race in RACES:
            optima.record(race.name, result.judge.optima.tolist())
        if not result.judge.arrives(result.thalweg):
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
