"""The questions, asked of a simulated bench: where the budget goes, and whether the answers are honest."""

import random
import statistics
from collections import Counter

import pytest
from coverage_of_intervals import cases, coverage, race
from simulation import MadeUp, SimulatedBench, entrant

from samestep.analyse.intervals import verdict_of
from samestep.questions.duel import Duel
from samestep.questions.loop import answer, spent_s
from samestep.questions.priorities import priorities_for
from samestep.questions.race import Race
from samestep.store.log import Log


def visits_by_runner(rows):
    return {row.runner: sum(len(round_.visits) for round_ in row.entry.rounds) for row in rows}


def test_time_goes_to_the_lead_then_to_each_frameworks_best_and_least_to_a_row_far_behind():
    draw, speeds = random.Random(0), {"a": 1, "b": 0.98, "c": 0.5, "a.slow": 0.1, "c.slow": 0.03}
    visits = Counter()
    for _ in range(5):
        visits.update(visits_by_runner(race({name: (x, MadeUp(draw)) for name, x in speeds.items()}, "full")))
    assert min(visits["a"], visits["b"]) > 1.3 * visits["c"] and visits["c"] > 1.5 * visits["a.slow"]


def test_in_a_large_field_the_leader_gets_a_narrower_interval_than_the_rest():
    draw = random.Random(0)
    leader, *others = race({f"f{at}": (1 / at, MadeUp(draw)) for at in range(1, 21)}, "full")
    assert len(leader.entry.rounds) >= 1.5 * statistics.median(len(row.entry.rounds) for row in others)


def test_a_noisy_rival_that_keeps_the_headline_open_is_timed_until_it_is_beaten():
    def is_beaten(seed):
        draw = random.Random(seed)
        field = {f"f{at}": (0.5 / at, MadeUp(draw)) for at in range(1, 10)}
        front = {"a": (1, MadeUp(draw)), "b": (0.8, MadeUp(draw)), "noisy": (0.7, MadeUp(draw, process=0.2))}
        rows = {row.runner: row for row in race(front | field, "full")}
        return rows["a"].beats(rows["noisy"])

    assert sum(map(is_beaten, range(20))) >= 18


@pytest.mark.parametrize(("noise", "budget", "stops_sooner"), [(0.01, 600, True), (0.2, 100, False)])
def test_a_race_ends_when_all_is_decided_or_within_its_budget(noise, budget, stops_sooner):
    draw, entrants, log = random.Random(0), [entrant(name) for name in "abc"], Log()
    runners = {name: (2**at, MadeUp(draw, noise, noise / 2, noise / 3)) for at, name in enumerate("abc")}
    answer(question := Race(entrants, budget, priorities_for(None, "full")), SimulatedBench(runners), log)
    assert spent_s(entrants, log) <= budget and (spent_s(entrants, log) < 0.9 * budget) == stops_sooner
    assert question.next(log) is None


def test_a_runner_whose_processes_differ_gets_more_of_them_and_fewer_visits_to_each():
    def rounds_and_visits_to_each(process_spread):
        draw, rounds = random.Random(0), []
        for _ in range(5):
            rivals = {name: (0.3 / at, MadeUp(draw, drift=0)) for at, name in enumerate("abc", 1)}
            leader, *_ = race({"leader": (1, MadeUp(draw, process=process_spread))} | rivals, "full", 400)
            rounds += leader.entry.rounds
        return len(rounds), sum(len(round_.visits) for round_ in rounds) / len(rounds)

    (many, short), (few, long) = map(rounds_and_visits_to_each, (0.2, 0))
    assert many > few and short < long / 1.5


@pytest.mark.slow
@pytest.mark.parametrize("case", list(cases([])), ids=lambda case: case.name)
def test_intervals_hold(case):
    held, _ = coverage(case, "full", 300)
    assert held >= 0.93


def verdicts(ratio, count, margin=0.03, **options):
    draw, found = random.Random(1), Counter()
    for _ in range(count):
        duel, log = Duel(entrant("a"), entrant("b"), 100, margin, **options), Log()
        sides = {name: (speed, MadeUp(draw, 0.06, 0.02, 0)) for name, speed in (("a", 1), ("b", ratio))}
        answer(duel, SimulatedBench(sides, start_s=1), log)
        found[verdict_of(duel.ratio(log), margin)] += 1
    return found


@pytest.mark.parametrize(("ratio", "verdict"), [(0.9, "slower"), (1.1, "faster"), (1, "same")])
def test_a_duel_follows_the_truth(ratio, verdict):
    assert verdicts(ratio, 20, margin=0.05)[verdict] >= 19


@pytest.mark.slow
def test_a_duel_seldom_calls_equal_sides_different():
    found = verdicts(1, 600, margin=0)
    assert found["faster"] + found["slower"] <= 11  # 1%, and two standard errors
