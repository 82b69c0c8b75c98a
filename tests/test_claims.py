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
RATIO = re.compile(rf"({N})\N{{MULTIPLICATION SIGN}}(?: \(({N}) to ({N})\))?")
CLAIM = re.compile(
    r"(?P<verdict>\*\*[^*]+ leads\*\*|\*\*[^*]+ are the same within 5%\*\*|(?<!\*)Undecided between [^*:|]+?)(?::| \|) "
    rf"(?P<speed>{N}) \S+/s(?: via (?P<wrapper>[^,]+))?, (?P<ratio>{N}). the (?P<other>{N}) of (?P<rival>[^(|]+?)"
    rf"(?: \((?P<low>{N}) to (?P<high>{N})\))?(?:\.$| \|)",
    re.MULTILINE,
)


def value(text):
    found = re.match(rf"\**({N})", text)
    return found and float(found[1].replace(",", ""))


def verdict_of(low, high):
    if not low:
        return "undecided"
    if value(low) >= 1 / 1.05 and value(high) <= 1.05:
        return "same"
    return "faster" if value(low) > 1 else "slower" if value(high) < 1 else "undecided"


def said_by(claim):
    """The framework that a claim names first, and its verdict."""
    words = claim["verdict"].strip("*")
    verdict = "faster" if words.endswith("leads") else "same" if words.endswith("5%") else "undecided"
    return re.split(r", | and | leads", words.removeprefix("Undecided between "))[0], verdict


def check_ratio(text, speed, other, verdict):
    ratio, low, high = RATIO.fullmatch(text).groups()
    assert value(ratio) == pytest.approx(value(speed) / value(other), rel=0.015)  # each has three digits
    assert verdict == verdict_of(low, high)


def check_short_report(text):
    """Returns how many claims it has checked."""
    claims = list(CLAIM.finditer(text))
    assert len(claims) == len(re.findall(r"leads\*\*|are the same within|Undecided between", text))
    for claim in claims:
        assert value(claim["ratio"]) == pytest.approx(value(claim["speed"]) / value(claim["other"]), rel=0.015)
        assert said_by(claim)[1] == verdict_of(claim["low"], claim["high"])
    best_speeds, *others = tables_in(text)
    frameworks = [line for line in best_speeds if "(reference)" not in line["framework"]]
    for model, claim in re.findall(r"^- `(.+?)`, .*?\. ((?:\*\*|Undecided).*)$", text, re.MULTILINE):
        if not (claim := CLAIM.match(claim)):
            continue
        first, verdict = said_by(claim)
        column = {line["framework"].strip("*").split(" (")[0]: line[model] for line in frameworks if value(line[model])}
        leader, rival = column[claim["wrapper"] or first], column[claim["rival"].split(" via ")[-1]]
        assert value(leader) == value(claim["speed"]) == max(map(value, column.values()))
        assert value(rival) == value(claim["other"]) and claim["rival"].split(" via ")[0] != first
        bold = leader.startswith("**"), rival.startswith("**")
        assert bold == {"faster": (True, False), "same": (True, True), "undecided": (False, False)}[verdict]
    for table in others:
        for line in table:
            if line.get("the first is"):
                unit = next(name for name in line if name.endswith("/s"))
                check_ratio(line["the first's speed over it"], table[0][unit], line[unit], line["the first is"])
            if line.get("it is"):
                check_ratio(line["ratio"], line["its best"], line["fastest rival"], line["it is"])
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
                assert line["verdict"] == verdict_of(*RATIO.fullmatch(line["speed ratio"]).groups()[1:])
            seen += [line["speed ratio"]] if line.get("speed ratio") else []
    return seen


def check_studies(text):
    """Each value in a study's sentence is printed in its figure, and the verdicts are counted from that."""
    found = re.findall(r"^\*\*.*?\*\* (.*)\n\n!\[The study .*\]\((.*)\)$", text, re.MULTILINE)
    for sentence, figure in found:
        printed = [x.text for x in ElementTree.parse(paths.REPORTS / figure).iter() if x.tag.endswith("}text")]
        for shown in re.findall(rf"(?:from|to) ({N}\S?(?: \(.*?\)| ms)?) for", sentence):
            assert shown in printed
        verdicts = [verdict_of(*x.groups()[1:]) for x in map(RATIO.fullmatch, printed) if x]
        counts = re.findall(r"(faster|slower|same|undecided) in (\d+)", sentence)
        assert {verdict: int(count) for verdict, count in counts} == {x: verdicts.count(x) for x in verdicts}
    return len(found)


@pytest.mark.parametrize("feature", [None, "RLX"])
def test_the_published_report(feature):
    shutil.copytree(Path(__file__).parents[1] / paths.PUBLISHED_RECORDS, paths.PUBLISHED_RECORDS)
    write_report(feature=feature)
    text = paths.REPORT.read_text()
    assert check_short_report(text) >= 5 and check_studies(text) >= 7 and check_full_tables(all_pages())
    assert len(text.splitlines()) < 250 and not re.search(r"^>.*(samestep|snakemake) ", all_pages(), re.MULTILINE)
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
    ("old", "new"), [("JAX leads", "RLX leads"), ("JAX leads", "JAX and RLX are the same within 5%"), ("2.00", "2.10")]
)
def test_a_false_claim_would_be_found(old, new):
    text = short_report(jax=around(200), rlx=around(100))
    assert check_short_report(text) == 1
    with pytest.raises(AssertionError):
        check_short_report(text.replace(old, new))


def test_a_wrapper_is_no_rival_of_its_framework():
    assert "**Only JAX has a result**" in short_report(jax=around(200), equinox=around(100))
    text = short_report(jax=around(199), equinox=around(200), tch=around(100))
    assert "**JAX leads**: 200 img/s via Equinox, 2.00" in text and "of PyTorch via tch" in text


@pytest.mark.parametrize("speeds", [(around(105, 0.1), around(100, 0.1)), ([200], [100])])
def test_what_is_undecided_is_no_win_and_no_tie_and_is_not_bold(speeds):
    text = short_report(jax=speeds[0], rlx=speeds[1])
    assert ". Undecided between JAX and RLX: " in text and not re.search(
        r"leads|\bties?\b|\| (faster|slower|\*\*\d)", text
    )


def test_rows_that_are_the_same_are_both_bold():
    text = short_report(jax=around(101), rlx=around(100))
    assert "**JAX and RLX are the same within 5%**" in text and check_short_report(text) == 1


def test_a_pair_that_a_study_measured_again_has_one_ratio():
    def pair(speed, study):
        compiled = made_up("a", around(speed), entry={"contrast": ("b", "compile"), "study": study})
        return compiled, made_up("b", around(100), entry={"study": study})

    write_record(paths.RECORDS / "a.jsonl", *pair(132, ""), *pair(108, "compile"))
    write_report()
    assert [ratio[:4] for ratio in check_full_tables(all_pages())] == ["1.08"]


def test_a_report_of_one_row_is_a_few_lines():
    text = short_report(jax=around(200))
    assert len(text.splitlines()) <= 8 and "**Only JAX has a result**: 200 ±2% img/s" in text
