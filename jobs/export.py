"""`orray export` for `ray job submit -- python jobs/export.py`."""

import sys

from orray.cli import main

main(["export", *sys.argv[1:]])
