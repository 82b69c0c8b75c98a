"""How long the report takes with 100 times the published records, and how soon its page then responds.

Usage: python scripts/benchmarks/report_cost.py; it needs the `dev` extra, and Chromium on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from copied_records import COPIES, write_copies
from playwright.sync_api import sync_playwright

from samestep import paths

_FLAGS = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
_CHOOSE_THE_LAST = """async name => {
    const start = performance.now(), select = document.forms.filters.elements[name];
    select.selectedIndex = select.length - 1;
    select.dispatchEvent(new Event("change", {bubbles: true}));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def report_seconds(folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "samestep", "report"], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def page_times(path: Path) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri(), wait_until="commit")
        page.wait_for_selector("main table")
        shown = time.perf_counter() - start
        page.wait_for_load_state()
        slowest = max(page.evaluate(_CHOOSE_THE_LAST, name) for name in ("host", "model", "baseline", "framework"))
    return f"{path.stat().st_size / 1e6:.0f} MB, drawn after {shown:.1f} s; the slowest filter takes {slowest:.0f} ms"


def main() -> None:
    for kind in ("days", "hosts"):
        with tempfile.TemporaryDirectory() as scratch:
            write_copies((folder := Path(scratch)) / paths.PUBLISHED_RECORDS, of_other_hosts=kind == "hosts")
            size = sum(path.stat().st_size for path in folder.rglob("*.json")) / 1e6
            first, again = report_seconds(folder), report_seconds(folder)
            print(f"{COPIES} {kind}, {size:.0f} MB: the report takes {first:.0f} s, and {again:.0f} s once indexed")
            print(f"  The page: {page_times(folder / paths.PAGE)}", flush=True)


if __name__ == "__main__":
    main()
