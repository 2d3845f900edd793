"""`orray doctor` for `ray job submit -- python jobs/doctor.py`."""

import sys

from orray.cli import main

main(["doctor", *sys.argv[1:]])
