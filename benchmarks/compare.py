"""burnfed beside its peers, on the same data, split and seed.

    BURNFED_TEST_DATA=FOLDER python benchmarks/compare.py [ROW...] [--repeats N] [--quick]

FOLDER holds the data folders `burns` and `wounds`. With no ROW, all run but `race`, which is long. It counts
CPU time, so it can have one core to itself: `taskset -c 0 python benchmarks/compare.py race &`.
The peers' environments, phantoms and each row's JSON are kept in build/benchmarks.
Needs Linux, `unshare`, `ip`, `openssl` and an idle machine.
"""

import argparse
import os
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from rows import environments, table
from rows.options import Options

PEERS_BY_ROW = {
    "race": ["flower"],
    "deployed": ["flower", "nvflare"],
    "simulation": ["flower", "nvflare"],
    "unet": ["flower"],
    "features": [],
    "forest": [],
    "accuracy": [],
    "assess": [],
    "scaling": [],
}


def fetch(rows):
    """All that needs a network."""
    from burnfed.shared.hub import pretrained_file

    for peer in sorted({peer for row in rows for peer in PEERS_BY_ROW[row]}):
        environments.install(peer)
    for weights in ("vit_small_patch14_dinov2.lvd142m", "resnet18.a1_in1k"):
        pretrained_file(weights)


def run_row(row, given, results):
    # A short name, since Ray puts sockets there.
    with tempfile.TemporaryDirectory(prefix="b") as scratch:
        options = Options(Path(scratch), results, given.repeats, given.quick)
        table.record(import_module(f"rows.{row}").measure(options), results / f"{row}.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(PEERS_BY_ROW))
    parser.add_argument("--repeats", type=int, help="in place of each row's own number")
    parser.add_argument("--quick", action="store_true", help="the smallest run, only to show that it works")
    parser.add_argument("--saved", action="store_true", help="run nothing, and print the saved results")
    given = parser.parse_args()
    if unknown := set(given.rows) - PEERS_BY_ROW.keys():
        parser.error(f"there is no row {min(unknown)}")
    rows = given.rows or [row for row in PEERS_BY_ROW if row != "race" or given.saved]
    results = environments.BUILD / ("quick" if given.quick else "results")
    if not given.saved and not environments.is_isolated():
        if "BURNFED_TEST_DATA" not in os.environ:
            parser.error("set BURNFED_TEST_DATA")
        fetch(rows)
        environments.restart_isolated()
    failed = []
    for row in [] if given.saved else rows:
        try:
            run_row(row, given, results)
        except Exception:
            traceback.print_exc()
            failed.append(row)
    print(table.markdown([file for row in rows if (file := results / f"{row}.json").exists()]))
    if given.quick:
        print("\nA quick run does less work than the rows name. Its figures mean nothing.")
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
