"""Run the named suites, or all, and print each as a Markdown table."""

import argparse
import logging
import warnings
from importlib import import_module

from benchmarks import datasets, timing

# Each suite is a function in a module of this package.
SUITES = {
    "unseen": "fitting.unseen",
    "unseen-grid": "searching.unseen_grids",
    "common": "fitting.common",
    "common-grid": "searching.common_grids",
    "fit": "fitting.large",
    "small": "fitting.small",
    "linear": "fitting.linear",
    "busy": "fitting.busy",
    "serial": "threads.run",
    "predict": "fitting.prediction",
    "process": "commands.against_scripts",
    "one-row": "serving.run",
    "grid": "searching.grids",
    "quality": "quality.small_tables",
    "quality-large": "quality.large_tables",
    "quality-unseen": "quality.unseen_tables",
    "quality-unseen-small": "quality.unseen_small_tables",
    "reading": "reading.run",
    "uncertainty": "uncertainty.run",
    "coverage": "coverage.run",
    "importance": "explaining.run",
    "special": "special.run",
    "scale": "scale.run",
    "shapes": "fitting.shapes",
    "contributions": "explaining.shapley",
    "defaults": "defaults.run",
    "gpu": "gpu.run",
    "breadth": "commands.breadth",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--only", default="", help="run the cases whose name contains this")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"no suite named {', '.join(unknown)}")
timing.ONLY = arguments.only
warnings.simplefilter("ignore")
logging.getLogger("svmcli").setLevel(logging.ERROR)
if not datasets.SHARED.exists():
    print("The public data sets are absent: each name below stands for a generated table.")
timing.compile_solver()
for suite in arguments.suites or SUITES:
    print(f"\n## {suite}\n", flush=True)
    module, function = SUITES[suite].split(".")
    getattr(import_module(f"benchmarks.{module}"), function)()
