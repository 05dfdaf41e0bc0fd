"""Runs the measurements of a package and writes what they return into the manual's page of figures.

A measurement is a module with `measure(work: Path) -> str | None`, which returns Markdown. The text replaces what
stands between `<!-- accuracy NAME -->` and `<!-- /accuracy NAME -->`, or the same marks with `benchmark`. None says
that this computer cannot measure it, and keeps the block. `work` is kept between runs, so that a long one can resume.
"""

import argparse
import importlib
import pkgutil
import re
import shutil
from pathlib import Path

from Testing.real_data import DATA_FOLDER, data_set

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / ".accuracy"
PAGE = ROOT / "docs" / "figures.md"
PACKAGES = {"accuracy": "Accuracy", "benchmark": "Benchmarks"}


def real_data(name):
    if folder := data_set(name, WORK / "data"):
        return folder
    raise SystemExit(f"This needs {name} in {DATA_FOLDER} (or set DOSEREADY_DATA).")


def markdown_table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def measurements(kind):
    modules = pkgutil.iter_modules([ROOT / "Testing" / PACKAGES[kind]])
    return [module.name for module in modules if not module.name.startswith("_")]


def write_figures(kind):
    found = measurements(kind)
    parser = argparse.ArgumentParser(description=f"Measure, and rewrite the figures in docs/{PAGE.name}.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(found)}; all by default")
    parser.add_argument("--fresh", action="store_true", help="forget what earlier runs finished")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(found):
        parser.error(f"no measurement is called {', '.join(sorted(unknown))}")
    for name in arguments.names or found:
        work = WORK / PACKAGES[kind] / name
        if arguments.fresh:
            shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True, exist_ok=True)
        text = importlib.import_module(f"Testing.{PACKAGES[kind]}.{name}").measure(work)
        if text is None:
            print(f"\n{name} cannot be measured on this computer, and keeps its figures.", flush=True)
        else:
            print(f"\n{name}\n\n{text.strip()}", flush=True)
            replace_block(f"{kind} {name}", text)


def replace_block(mark, text):
    block = re.compile(f"(?<=<!-- {mark} -->).*?(?=<!-- /{mark} -->)", re.DOTALL)
    updated, count = block.subn(lambda _: f"\n{text.strip()}\n", PAGE.read_text(encoding="utf-8"))
    if count != 1:
        raise SystemExit(f"{PAGE} needs one pair of <!-- {mark} --> and <!-- /{mark} --> marks.")
    PAGE.write_text(updated, encoding="utf-8")
