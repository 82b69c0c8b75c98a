"""The page to explore, in a real browser."""

import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from samestep import paths
from samestep.network.cuts import Cut
from samestep.plan.cells import Revision
from samestep.render import drawing
from samestep.render.report import write_report
from support import around, made_up, plant, with_rounds, write_record

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
TIMES = "\N{MULTIPLICATION SIGN}"
ODD = "</script><img src=x onerror=alert(1)>"


def revision(place, speed):
    known = {"at": f"1.{place}", "version_of": Revision(lineage="", place=(1, place)), "study": "history"}
    return made_up("a", around(speed), entry=known)


def entries():
    of_e = {"framework": "E"}
    yield from (made_up("a", around(900)), made_up("b", around(450, 0.1)), made_up("c", around(440, 0.1)))
    yield from (made_up("a", around(70), model="cnn"), made_up("z", around(5), host=ODD))
    yield made_up("d", [], status="failed", entry={"reason": ODD})
    yield made_up("e", [1], model="cnn", status="wrong", entry=of_e | {"reason": "its pool is off"})
    yield made_up("e-with-a-very-long-workaround", around(35), model="cnn", entry=of_e | {"changes": ("By hand.",)})
    yield made_up("a", around(30), model="owner/Tiny", batch=1, hidden=None, entry={"prompt": 4, "context": 8})
    yield from (revision(n, speed) for n, speed in enumerate((100, 100, 100, 150, 150)))
    for name, speed, device_mb in (("a", 9000, 700), ("b", 8000, 300)):
        entry = made_up(name, around(speed), host="rig", processor="Big GPU", device="cuda", entry={"method": 1})
        yield with_rounds(entry, device_mb=device_mb)
    for shuffle, speed in ((True, 100), (False, 150)):
        yield made_up("a", around(speed), host="lab", shuffle=shuffle, entry={"study": "staging", "method": 1})
    cut = Cut(model="cnn", network="n", place=1, last=False, layer="conv1")
    yield made_up("a", around(9), model="cnn.cut1", entry={"study": "layers", "cut": cut})


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        patch.setattr(drawing, "svg", lambda *_: "<svg/>")
        first_steps = {"a": 79, "b": 0.5}
        own = (with_rounds(x, peak_rss_mb=50, first_step_s=first_steps.get(x.runner, 2)) for x in entries())
        write_record(paths.RECORDS / "new.jsonl", *own)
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

    def open_page(state="", address=address, **options):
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


def column(page, at, section=1):
    return page.locator(f"main section:nth-child({section}) tbody tr > :nth-child({at})")


def menu(page, name):
    return page.locator(f"select[name={name}]")


def tab_to(page, text):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return
    pytest.fail(f"{text} cannot be reached")


def test_filters_live_in_the_address(visit):
    page = visit()
    expect(page.locator("#answers li")).to_have_count(3)
    expect(page.locator("#answers li").last).to_contain_text("Tiny, generating 4 tokens")
    menu(page, "model").select_option("mlp")
    menu(page, "device").select_option("cpu")
    expect(column(page, 1)).to_have_text(["a", "b", "c", "d"])
    menu(page, "framework").select_option("B")
    assert page.url.endswith("#device=cpu&model=mlp&framework=B")
    expect(column(visit(page.url.partition("#")[2]), 1)).to_have_text(["b"])
    page.go_back()
    expect(column(page, 1)).to_have_count(4)
    menu(page, "host").select_option(ODD)
    expect(page.locator("#answers")).to_contain_text("Only Z has a result")
    expect(visit(page.url.partition("#")[2]).locator("#answers")).to_contain_text("Only Z has a result")
    expect(visit("host=gone&sort=x&row=y").locator("#answers")).to_contain_text("No row matches")


def test_ahead_and_behind_a_baseline_are_told_apart_by_signs_words_and_colour(visit):
    page = visit("model=mlp&baseline=c")
    expect(column(page, 2)).to_have_text(
        [f"▲ faster (2.05{TIMES})", f"? undecided (1.02{TIMES})", "baseline", "failed"]
    )
    behind = visit("model=mlp")
    expect(column(behind, 2)).to_have_text(["highest", f"▼ slower (0.50{TIMES})", f"▼ slower (0.49{TIMES})", "failed"])
    colour = "bar => getComputedStyle(bar).backgroundColor"
    assert page.locator(".faster .speed").evaluate(colour) != behind.locator(".slower .speed").first.evaluate(colour)


def test_a_framework_can_be_the_baseline_and_a_missing_one_is_said_to_be(visit):
    page = visit()
    menu(page, "baseline").select_option(label="E")
    expect(column(page, 2, section=2)).to_have_text([f"▲ faster (2.00{TIMES})", "baseline", "wrong"])
    mlp = page.locator("main section").first
    expect(mlp).to_contain_text("The baseline, E, has no result on this model")
    expect(column(page, 2)).to_have_text(["", "", ""])


def test_a_gpu_is_found_by_its_name_or_its_device_and_its_rows_have_their_caveat_and_its_memory(visit):
    page = visit("model=mlp")
    menu(page, "host").select_option(label="Big GPU (rig)")
    expect(menu(page, "model")).to_have_value("mlp")
    page = visit("model=mlp")
    menu(page, "device").select_option("cuda")
    assert page.url.endswith("#host=rig&device=cuda&model=mlp")
    expect(page.locator("#answers")).to_contain_text("not in the requests that it timed")
    expect(page.locator("main thead th").last).to_have_text("device memory, MB")
    expect(page.locator("main tbody td:last-child")).to_have_text(["700", "300"])


def test_a_study_gives_its_question_and_its_answer_and_is_never_called_the_matrix(visit):
    page = visit("host=lab")
    expect(menu(page, "study").locator("option")).to_have_text(["staging"])
    for text in ("What do shuffling", "a without shuffling is faster, at 1.50", "The first release measured"):
        expect(page.locator("#answers")).to_contain_text(text)


def test_every_framework_can_be_picked_out_of_the_charts_and_no_label_covers_a_point(visit):
    page = visit("model=mlp")
    expect(page.locator("main .interval")).to_have_count(3)
    expect(page.locator("#histories svg")).to_contain_text("50% faster")
    expect(column(page, 5)).to_have_text(["80.0", "1.50", "3.00", ""])  # to the first step's end
    for name in "ABC":
        tab_to(page, name)
        expect(page.locator("[aria-description=picked] circle")).to_have_count(2)
        expect(page.locator("p.picked")).to_contain_text(f"{name.lower()} does ")
    boxes = "parts => parts.map(part => part.getBoundingClientRect().toJSON())"
    dots = page.locator("main [aria-label=dot]:not([aria-description]) circle").evaluate_all(boxes)
    labels = page.locator("main [aria-label=text] text").evaluate_all(boxes)
    assert len(dots) == 6 and len(labels) >= 4
    for a, b in ((dot, label) for dot in dots for label in labels):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_a_chosen_framework_shows_its_wrong_changed_and_missing_rows(visit):
    page = visit("framework=E")
    expect(page.locator("main section").first).to_contain_text("E was not run on this model")
    expect(column(page, 1, section=2)).to_have_text(["e-with-a-very-long-workaround (changed)", "e"])
    expect(page.locator("main tbody tr").last).to_contain_text("wrongits pool is off")
    expect(column(visit(), 1, section=2)).to_have_text(["A", "E (changed)", "E"])


def test_all_rows_lands_at_the_top_of_the_table_with_the_focus(visit):
    page = visit(viewport={"width": 390, "height": 500})
    page.get_by_role("link", name="All rows").nth(1).click()
    expect(page.locator("main h2")).to_be_focused()
    expect(page.locator("main h2")).to_be_in_viewport(ratio=1)
    expect(page.locator("main h2")).to_contain_text("cnn")


def test_a_row_is_opened_and_the_table_sorted_by_keyboard_alone(visit):
    page = visit("model=mlp&device=cpu")
    tab_to(page, "img/s")
    for order in ("cbad", "abcd"):
        page.keyboard.press("Enter")
        expect(column(page, 1)).to_have_text(list(order))
    tab_to(page, "a")
    page.keyboard.press("Enter")
    details = page.get_by_role("dialog")
    expect(details.locator("tbody tr > :nth-child(2)")).to_have_text(["891", "900", "909", "900"])
    expect(details.locator("pre")).to_contain_text("samestep compare b a --margin 5 --config models=mlp")
    expect(details.locator("svg [aria-label=dot] circle")).to_have_count(2)
    expect(visit(page.url.partition("#")[2]).get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "row=" not in url)
    tab_to(page, "d")
    page.keyboard.press("Enter")
    expect(details).to_contain_text(ODD)


def test_back_undoes_one_choice(visit):
    page = visit()
    menu(page, "model").select_option("mlp")
    menu(page, "framework").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    assert page.url.endswith("framework=C")
    page.get_by_role("button", name="c", exact=True).click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "row=" not in url)
    page.go_back()
    assert page.url.endswith("#model=mlp")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_layers_row_has_the_command_that_profiles_its_runner_alone(visit):
    page = visit("study=layers")
    column(page, 1).get_by_role("button").click()
    expect(page.locator("#command")).to_contain_text("samestep profile a --config models=cnn ")


@pytest.mark.parametrize("state", ["", "model=cnn"])
def test_it_fits_a_phone_and_follows_dark_mode(visit, state):
    page = visit(state, viewport={"width": 390, "height": 844}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator("#answers li").last).to_be_in_viewport(ratio=1)
    for cell in page.locator("main tbody tr > :nth-child(-n + 3)").all():  # the name, the verdict and the speed
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 390 and cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    expect(page.locator("svg").first).to_have_css("color", "rgb(230, 237, 243)")


@pytest.mark.slow
def test_a_rows_command_is_copied_and_gives_its_verdict(visit, project):
    plant(project.folder / "planted", "honest", "slow-kernel", "no-momentum")
    project.matrix(target="all", runners="honest,slow-kernel,no-momentum", runner_dirs="planted", rounds=3)
    page = visit("model=mlp", address=(project.folder / paths.PAGE).as_uri())

    def run_the_command_of(name, *more):
        page.get_by_role("button", name=name, exact=True).click()
        page.get_by_role("button", name="Copy the command").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        text = page.get_by_role("dialog").inner_text()
        links = [link.get_attribute("href") for link in page.get_by_role("dialog").get_by_role("link").all()]
        assert links and all((project.folder / paths.REPORTS / link.partition("#")[0]).is_file() for link in links)
        command = page.evaluate("getSelection().toString()").replace(
            "FOLDER", shlex.quote(str(project.settings["data_dir"]))
        )
        page.get_by_role("button", name="Close").click()
        words = [*project.program, *shlex.split(command)[1:], "warm_up=0", *more]
        return text, subprocess.run(words, cwd=project.folder, capture_output=True, text=True).stdout

    text, printed = run_the_command_of("no-momentum")
    assert "Wrong: it computed" in text and "in units of normal rounding error" in text and "scripts/install.py" in text
    assert printed.startswith("no-momentum mlp(128) cpu: wrong: ")
    text, printed = run_the_command_of("slow-kernel")
    assert "it is slower" in text and printed.startswith("slow-kernel is slower than honest")
