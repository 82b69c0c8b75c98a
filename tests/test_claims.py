"""What the report says follows from the figures that it shows beside it. These tests read only its text."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from samestep import paths
from samestep.analyse.rows import make_rows
from samestep.render import drawing
from samestep.render.report import render, write_report
from support import all_pages, around, made_up, tables_in, write_record

N = r"\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"
TIMES = "\N{MULTIPLICATION SIGN}"
INTERVAL = rf"(?: \((?P<low>{N}) to (?P<high>{N})\))?"
RATIO = re.compile(rf"(?P<ratio>{N}){TIMES}{INTERVAL}")
VERDICT = r"\*\*[^*]+ is fastest\.\*\*|\*\*[^*]+ are equally fast, within 5%\.\*\*|Too \w+ to call yet between .+?\."
CLAIM = re.compile(
    rf"^- `(?P<model>.+?)`, .*?\. (?P<verdict>{VERDICT}) (?P<leader>.+?) does (?P<speed>{N}) \w+ a second"
    rf"(?:\. Next is|, and) (?P<rival>.+?)(?:, at)? (?P<ratio>{N}){TIMES} that{INTERVAL}\.",
    re.MULTILINE,
)
WORDS = {"is faster": "faster", "is slower": "slower", "is as fast": "same", "may be faster or slower": "undecided"}
CLAUSE = re.compile(
    rf"(?P<words>{'|'.join(WORDS)}), at (?P<ratio>{N}){TIMES} the speed of [^(.|]+?{INTERVAL}(?:\.| \|)"
)


def value(text):
    found = re.match(rf"\**({N})", text)
    return found and float(found[1].replace(",", ""))


def verdict_of(ratio):
    """The verdict that a printed interval gives."""
    if not ratio["low"]:
        return "undecided"
    low, high = value(ratio["low"]), value(ratio["high"])
    if low >= 1 / 1.05 and high <= 1.05:
        return "same"
    return "faster" if low > 1 else "slower" if high < 1 else "undecided"


def check_ratio(text, speed, other, verdict):
    ratio = RATIO.fullmatch(text)
    assert value(ratio["ratio"]) == pytest.approx(value(speed) / value(other), rel=0.06)  # it may have only two digits
    assert verdict == verdict_of(ratio)


def check_headline(claim, best_speeds):
    """A sentence of the first screen agrees with its own interval, and with the table below it."""
    words = claim["verdict"].strip("*.")
    verdict = "slower" if words.endswith("fastest") else "same" if words.endswith("5%") else "undecided"
    assert verdict == verdict_of(claim)
    first = re.split(r", | and | is fastest", words.partition("between ")[2] or words)[0]
    assert claim["leader"] == "It" or claim["leader"].split(" via ")[0] == first != claim["rival"].split(" via ")[0]
    if not best_speeds:
        return
    speeds, *lines = best_speeds
    model, frameworks = claim["model"], [line for line in lines if "(reference)" not in line["framework"]]
    column = [(line["framework"].strip("*").split(" (")[0], line[model]) for line in frameworks if value(line[model])]
    column = dict(sorted(column, key=lambda pair: value(pair[1])))
    leader = column[first if claim["leader"] == "It" else claim["leader"].split(" via ")[-1]]
    rival = column[claim["rival"].split(" via ")[-1]]
    assert value(speeds[model]) == value(claim["speed"]) and value(leader) == 1 == max(map(value, column.values()))
    assert value(rival) == value(claim["ratio"])
    bold = leader.startswith("**"), rival.startswith("**")
    assert bold == {"slower": (True, False), "same": (True, True), "undecided": (False, False)}[verdict]


def check_short_report(text):
    """Returns how many headlines it has checked."""
    claims, here = list(CLAIM.finditer(text)), len(text.partition("\n## ")[0])
    assert len(claims) == len(
        re.findall(r"is fastest\.\*\*|are equally fast, within 5%\.\*\*|\. Too \w+ to call", text)
    )
    best_speeds, *others = tables_in(text)
    for claim in claims:
        check_headline(claim, best_speeds if claim.start() < here else None)
    for clause in CLAUSE.finditer(text):
        assert WORDS[clause["words"]] == verdict_of(clause)
    leaders = {model: speed for model, speed in best_speeds[0].items() if value(speed)}
    for table in others:
        for line in table:
            assert value(line.get("of the memory's bandwidth") or "0") <= 100
            if line.get("against the leader") and "framework" in line:
                unit = next(name for name in line if name.endswith("/s"))
                check_ratio(line["against the leader"], line[unit], table[0][unit], line["verdict"])
            elif line.get("against the leader"):
                check_ratio(line["against the leader"], line["speed"], leaders[line["model"]], line["verdict"])
            elif line.get("against that rival"):
                check_ratio(line["against that rival"], line["its best"], line["fastest rival"], line["verdict"])
            elif line.get("after against before"):
                assert line["verdict"] == verdict_of(RATIO.fullmatch(line["after against before"]))
            elif clause := CLAUSE.search(line.get("on this machine", "") + " |"):
                assert ("Not decided" in line["on this machine"]) == (verdict_of(clause) == "undecided")
    return len(claims)


def check_full_tables(text):
    """Returns the ratios of the pairs, each of which must stand once."""
    seen = []
    for table in tables_in(text):
        for line in table:
            assert value(line.get("of peak") or "0") <= 100
            if line.get("base img/s"):
                check_ratio(line["speed ratio"], line["img/s"], line["base img/s"], line["verdict"])
            elif line.get("speed ratio"):
                assert line["verdict"] == verdict_of(RATIO.fullmatch(line["speed ratio"]))
            seen += [line["speed ratio"]] if line.get("speed ratio") else []
    return seen


def check_studies(text):
    """Each ratio in a study's answer is printed in its figure, as is each time that a runner is said to add or cost."""
    found = re.findall(r"^\*\*.*?\*\* (.*)\n\n!\[The study .*\]\((.*)\)$", text, re.MULTILINE)
    for sentence, figure in found:
        printed = [x.text for x in ElementTree.parse(paths.REPORTS / figure).iter() if x.tag.endswith("}text")]
        ratios = [ratio.groupdict() for ratio in map(RATIO.fullmatch, printed) if ratio]
        clauses = list(CLAUSE.finditer(sentence))
        assert len(clauses) == sentence.count(TIMES)
        for clause in clauses:
            assert {name: clause[name] for name in ("ratio", "low", "high")} in ratios
        added = re.findall(rf"({N} [µm]?s) with ", sentence)
        costs = re.findall(rf"{N} [µm]?s\b", sentence) if "new batch size" in sentence else []
        assert set(added + costs) <= set(printed)
        if counts := re.findall(r"pays in (\d+)", sentence):
            gains = sum(verdict_of(ratio) == "faster" for ratio in ratios)
            assert sum(map(int, counts)) == gains
    return len(found)


@pytest.mark.parametrize("feature", [None, "RLX"])
def test_the_published_report(feature):
    shutil.copytree(Path(__file__).parents[1] / paths.PUBLISHED_RECORDS, paths.PUBLISHED_RECORDS)
    write_report(feature=feature)
    text = paths.REPORT.read_text()
    assert check_short_report(text) >= 5 and check_studies(text) >= 7 and check_full_tables(all_pages())
    assert len(text.splitlines()) < (450 if feature else 300) and not re.search(
        r"^>.*(samestep|snakemake) ", all_pages(), re.MULTILINE
    )
    assert not re.search(r"pacer|parity|visit|heat", text.partition("\n## ")[0])
    assert "**BNNS.**" in text.partition("## Candidates")[2] and "| RLX trains the CNN fastest on a CPU | **" in text
    for link in re.findall(r"\]\((.*?)\)", all_pages()):
        assert (paths.REPORTS / link.partition("#")[0]).is_file()


RUNNERS = {"jax": "JAX", "equinox": "Equinox", "flax-nnx": "Flax", "torch": "PyTorch", "torch-compile": "PyTorch"}
RUNNERS |= {"tch": "tch", "rlx": "RLX", "numpy": "NumPy"}
ROUNDS = st.builds(
    lambda speed, spread, count: [speed * (1 + spread * step) for step in (-1, 1, 0, 0.5, -0.5)[:count]],
    st.sampled_from([1000, 1004, 1030, 1100, 1500, 99_950]),
    st.sampled_from([0.0004, 0.01, 0.05, 0.4]),
    st.sampled_from([1, 2, 3, 5, 5, 5]),
)


@settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.fixed_dictionaries({"jax": ROUNDS, "rlx": ROUNDS}, optional={x: ROUNDS for x in RUNNERS if x not in "jax rlx"})
)
def test_any_timings(monkeypatch, timings):
    monkeypatch.setattr(drawing, "svg", lambda *_: "<svg/>")
    entries = [
        made_up(name, speeds, entry={"framework": RUNNERS[name], "reference_line": name == "numpy"})
        for name, speeds in timings.items()
    ]
    assert check_short_report(render(make_rows(entries))[0]) == 1


def short_report(**speeds):
    entries = (made_up(name, own, entry={"framework": RUNNERS[name]}) for name, own in speeds.items())
    return render(make_rows(list(entries)))[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("JAX is fastest", "RLX is fastest"),
        ("JAX is fastest", "JAX and RLX are equally fast, within 5%"),
        (f"0.50{TIMES} that", f"0.55{TIMES} that"),
        ("does 200", "does 210"),
        ("| slower |", "| faster |"),
    ],
)
def test_a_false_claim_would_be_found(old, new):
    text = short_report(jax=around(200), rlx=around(100))
    assert check_short_report(text) == 1 and old in text
    with pytest.raises(AssertionError):
        check_short_report(text.replace(old, new))


def test_a_wrapper_is_no_rival_of_its_framework():
    assert "**Only JAX has a result.**" in short_report(jax=around(200), equinox=around(100))
    text = short_report(jax=around(199), equinox=around(200), tch=around(100))
    assert "**JAX is fastest.** JAX via Equinox does 200 images a second. Next is PyTorch via tch, at 0.50" in text


@pytest.mark.parametrize(
    ("speeds", "why"), [((around(105, 0.1), around(100, 0.1)), "close"), (([200], [100]), "noisy")]
)
def test_what_is_undecided_is_no_win_and_no_tie_and_is_not_bold(speeds, why):
    text = short_report(jax=speeds[0], rlx=speeds[1])
    assert f". Too {why} to call yet between JAX and RLX. " in text
    assert not re.search(r"is fastest|\bties?\b|\| (faster|slower|\*\*\d)", text)


def test_rows_that_are_the_same_are_both_bold():
    text = short_report(jax=around(101), rlx=around(100))
    assert "**JAX and RLX are equally fast, within 5%.**" in text and check_short_report(text) == 1


@pytest.mark.parametrize(("speed", "outcome"), [(300, "Held"), (100, "Did not hold"), (200, "Did not hold")])
def test_a_claim_of_the_hand_kept_page_is_judged_by_this_machines_rows(speed, outcome):
    speeds = {"rlx": speed, "torch": 200}
    entries = [made_up(x, around(own), model="cnn", entry={"framework": RUNNERS[x]}) for x, own in speeds.items()]
    elsewhere = [made_up(x, around(1), host="beta", entry={"framework": RUNNERS[x], "method": 2}) for x in RUNNERS]
    text = render(make_rows([*entries, *elsewhere]))[0]
    claims = {x["claim"]: x["on this machine"] for table in tables_in(text) for x in table if "claim" in x}
    assert claims["RLX trains the CNN fastest on a CPU"].startswith(f"**{outcome}:** rlx is ")
    assert not any("NumPy" in claim for claim in claims)


def test_a_pair_that_a_study_measured_again_has_one_ratio():
    def pair(speed, study):
        compiled = made_up("a", around(speed), entry={"contrast": ("b", "compile"), "study": study})
        return compiled, made_up("b", around(100), entry={"study": study})

    write_record(paths.RECORDS / "a.jsonl", *pair(132, ""), *pair(108, "compile"))
    write_report()
    assert [ratio[:4] for ratio in check_full_tables(all_pages())] == ["1.08"]


def test_a_report_of_one_row_is_a_few_lines():
    text = short_report(jax=around(200))
    assert len(text.splitlines()) <= 8 and "**Only JAX has a result.** It does 200 images a second." in text
