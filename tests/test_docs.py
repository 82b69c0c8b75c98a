"""The docs' links lead somewhere."""

import re

import pytest

from samestep import paths

PAGES = sorted([*paths.WORKFLOW.glob("*.md"), *paths.WORKFLOW.glob("docs/**/*.md")])


def outside_code(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", outside_code(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(paths.WORKFLOW)))
def test_every_link_and_picture_leads_to_a_file_and_a_heading(page):
    assert anchors(page)
    for link in re.findall(r"\]\((?!https?:)(\S+?)\)", outside_code(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
