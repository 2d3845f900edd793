"""`orray suggest` for `ray job submit -- python jobs/suggest.py`."""

import sys

from orray.cli import main

main(["suggest", *sys.argv[1:]])
