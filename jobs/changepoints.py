"""`orray changepoints` for `ray job submit -- python jobs/changepoints.py`."""

import sys

from orray.cli import main

main(["changepoints", *sys.argv[1:]])
