"""`orray chain` for `ray job submit -- python jobs/chain.py`."""

import sys

from orray.cli import main

main(["chain", *sys.argv[1:]])
