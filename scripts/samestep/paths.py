"""Where the workflow's own files, the user cache and a run's outputs lie."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parent.parent
ENVIRONMENTS = WORKFLOW / "envs"
RUNNERS = WORKFLOW / "scripts" / "runners"
KITS = RUNNERS / "kits"
TEMPLATES = WORKFLOW / "reports" / "templates"
FINDINGS = WORKFLOW / "docs" / "findings"

# Relative to the folder in which a command runs.
RESULTS = Path("results")
COMPARISONS = RESULTS / "comparisons"
RECORDS = RESULTS / "records"
LOGS = RESULTS / "logs"
REPORTS = Path("reports")
STATE = Path(".snakemake", "samestep")  # what runs remember of each other; deleting it loses no measurement
PUBLISHED_RECORDS = REPORTS / "records"
PUBLISHED_COMPARISONS = REPORTS / "comparisons"
FIGURES = REPORTS / "figures"
REPORT = REPORTS / "frameworks-and-backends.md"
PAGE = REPORTS / "index.html"
ALL_ROWS = RESULTS / "all.csv"
HISTORY = RESULTS / "history.csv"
REPORT_FILES = (REPORT, PAGE, ALL_ROWS, HISTORY)
LINKED_PAGES = {name: REPORTS / f"{name}.md" for name in ("tables", "studies", "runners", "method", "findings")}
PROSE = REPORTS / "prose.md"


def cache() -> Path:
    return Path(os.environ.get("SAMESTEP_CACHE") or platformdirs.user_cache_dir("samestep")).expanduser().resolve()
