"""`orray predict` for `ray job submit -- python jobs/predict.py`."""

import sys

from orray.cli import main

main(["predict", *sys.argv[1:]])
