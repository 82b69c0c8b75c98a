"""The page to explore, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from samestep import paths
from samestep.plan.cells import Revision
from samestep.render import drawing
from samestep.render.report import write_report
from support import around, made_up, write_record

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
ODD = "</script><img src=x onerror=alert(1)>"


def revision(place, speed):
    known = {"at": f"1.{place}", "version_of": Revision(lineage="", place=(1, place)), "study": "history"}
    return made_up("a", around(speed), entry=known)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        patch.setattr(drawing, "svg", lambda *_: "<svg/>")
        entries = [made_up("a", around(900)), made_up("b", around(450, 0.1)), made_up("c", around(440, 0.1))]
        entries += [made_up("a", around(70), model="cnn"), made_up("b", around(9000), device="cuda")]
        entries += [made_up("d", [], status="failed", entry={"reason": ODD}), made_up("z", around(5), host=ODD)]
        entries += [revision(n, speed) for n, speed in enumerate((100, 100, 100, 150, 150))]
        rounds = [tuple(x.model_copy(update={"peak_rss_mb": 50}) for x in entry.rounds) for entry in entries]
        write_record(
            paths.RECORDS / "new.jsonl",
            *(x.model_copy(update={"rounds": y}) for x, y in zip(entries, rounds, strict=True)),
        )
        write_record(paths.RECORDS / "old.jsonl", made_up("a", around(800), day=-9))
        write_report()
        return paths.PAGE.absolute().as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--{x}" for x in FLAGS.split()]
        )


@pytest.fixture
def visit(browser, address):
    """Opens the page with no network, and fails the test on any error or request."""
    troubles = []

    def open_page(state="", **options):
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog))
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request))
        page.goto(f"{address}#{state}")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not troubles


def column(page, at):
    return page.locator(f"main section:first-child tbody tr > :nth-child({at})")


def test_filters_live_in_the_address(visit):
    page = visit()
    expect(page.locator("#answers li")).to_have_count(3)
    page.get_by_label("Model").select_option("mlp")
    page.get_by_label("Device").select_option("cpu")
    expect(column(page, 1)).to_have_text(["a", "b", "c", "d"])
    page.get_by_label("Framework", exact=False).first.select_option("B")
    assert page.url.endswith("#device=cpu&model=mlp&framework=B")
    expect(column(visit(page.url.partition("#")[2]), 1)).to_have_text(["b"])
    page.go_back()
    expect(column(page, 1)).to_have_count(4)
    page.get_by_label("Host").select_option(ODD)
    expect(page.locator("#answers")).to_contain_text("Only Z has a result")
    expect(visit(page.url.partition("#")[2]).locator("#answers")).to_contain_text("Only Z has a result")
    expect(visit("host=gone&sort=x&row=y").locator("#answers")).to_contain_text("No row matches")


def test_any_row_can_be_the_baseline_and_verdicts_are_the_reports(visit):
    page = visit("model=mlp&device=cpu&baseline=c")
    expect(column(page, 4)).to_contain_text(["2.05", "1.02", "1.00", ""])
    expect(column(page, 5)).to_have_text(["faster", "undecided", "baseline", "failed"])
    expect(column(visit("model=mlp&device=cpu"), 5)).to_have_text(["baseline", "slower", "slower", "failed"])


def test_charts_show_intervals_memory_start_up_and_history(visit):
    page = visit("model=mlp&device=cpu")
    expect(page.locator("svg[aria-label^='Speeds on'] [aria-label=rule] line")).to_have_count(3)
    for cost in ("peak MB", "seconds to start"):
        expect(page.locator(f"svg[aria-label='Speed against {cost}'] [aria-label=dot] circle")).to_have_count(3)
    expect(page.locator("#histories svg")).to_contain_text("50% faster")


def test_a_row_is_opened_and_the_table_sorted_by_keyboard_alone(visit):
    page = visit("model=mlp&device=cpu")

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"{text} cannot be reached")

    tab_to("img/s")
    expect(column(page, 1)).to_have_text(["c", "b", "a", "d"])
    page.keyboard.press("Enter")
    expect(column(page, 1)).to_have_text(["a", "b", "c", "d"])
    tab_to("a")
    details = page.get_by_role("dialog")
    expect(details.locator("tbody tr > :nth-child(2)")).to_have_text(["891", "900", "909", "900"])
    expect(details.locator("pre")).to_contain_text("--config runners=a models=mlp")
    expect(details.locator("svg [aria-label=dot] circle")).to_have_count(2)
    expect(visit(page.url.partition("#")[2]).get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "row=" not in url)
    tab_to("d")
    expect(details).to_contain_text(ODD)


@pytest.mark.parametrize("state", ["", "model=mlp"])
def test_it_fits_a_phone_and_follows_dark_mode(visit, state):
    page = visit(state, viewport={"width": 390, "height": 844}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator("#answers li").first).to_contain_text("A leads: 900 img/s, 2.00")
    expect(page.locator("#answers li").last).to_be_in_viewport(ratio=1)
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    expect(page.locator("main svg").first).to_have_css("color", "rgb(230, 237, 243)")
