"""One outcome, however it is read."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import execnet_bench as execnet
from execnet_bench.results.records import ONE_THREAD, Acceptance, Check, Comparison, Problem

ACCEPTED = Acceptance("intended", 1.5, "p50", "a", "b")
# What a case can hold, with the exit code that the docs give for it.
FINDINGS = {
    "same": ({"verdict": "same"}, 0),
    "faster": ({"verdict": "faster"}, 0),
    "unchanged": ({"verdict": "same", "identical": True}, 0),
    "accepted": ({"verdict": "slower", "accepted": ACCEPTED}, 0),
    "doubtful": ({"verdict": "same", "decided_on": ONE_THREAD}, 0),
    "new": ({"verdict": "new", "ratio": None}, 0),
    "inconclusive": ({"verdict": "inconclusive"}, 0),
    "strictly doubtful": ({"verdict": "same", "decided_on": ONE_THREAD, "strict": True}, 4),
    "strictly inconclusive": ({"verdict": "inconclusive", "strict": True}, 4),
    "too noisy": ({"verdict": "inconclusive", "low": 0.9, "high": 1.3, "must_rule_out": 0.1}, 4),
    "slower": ({"verdict": "slower"}, 1),
    "not comparable": ({"verdict": "not_comparable", "ratio": None}, 2),
    "held": (True, 0),
    "broken": (False, 1),
    "refused": (2, 2),
    "crashed": (3, 3),
}
FROM_BEST_TO_WORST = [0, 4, 130, 1, 2, 3]
CASES = st.lists(
    st.lists(st.tuples(st.sampled_from(list(FINDINGS)), st.sampled_from(["main", "v1"])), min_size=1, max_size=4),
    min_size=1,
    max_size=4,
)


def worst(codes):
    return max(codes, key=FROM_BEST_TO_WORST.index)


def result_of(kind, cases, complete):
    result = execnet.Result(kind=kind, complete=complete)
    for number, findings in enumerate(cases):
        case = result.case(f"m{number}")
        result.cases += [case.name] if kind == "gate" else []
        for name, against in findings:
            made = FINDINGS[name][0]
            if isinstance(made, dict):
                case.comparisons.append(Comparison("old", case.name, "p50", against=against, **{"ratio": 1.2} | made))
            elif isinstance(made, bool):
                case.checks.append(Check(case.name, "p99<1ms", made, "measured", against))
            else:
                case.errors.append(Problem(case.name, "It broke.", made))
    return result


def code_of_rows(words):
    starts = {"error": 2, "FAIL": 1, "undecided": 4}
    return worst([0, *(code for word in words for start, code in starts.items() if word.startswith(start))])


@settings(max_examples=400)
@given(st.sampled_from(["gate", "compare"]), CASES, st.booleans())
def test_the_exit_code_the_headline_the_table_junit_and_raise_for_status_agree(kind, cases, complete):
    result_of(kind, cases, complete).save("r.json")
    result = execnet.load_result("r.json")
    codes = {f"m{number}": worst(FINDINGS[name][1] for name, _ in each) for number, each in enumerate(cases)}
    code = worst([*codes.values(), 0 if complete else 130])
    assert result.exit_code == code

    page = result.report("markdown").partition("<details>")[0]
    headline = page.splitlines()[0]
    assert {0: " passed", 4: " is undecided", 130: " was interrupted"}.get(code, " FAILED") in headline.split(":")[0]
    assert headline.startswith("❌") == bool(code)
    assert result.report().splitlines()[0] == headline.partition(" ")[2].replace("\\", "")

    tests = ElementTree.fromstring(result.report("junit")).iter("testcase")
    tags = [(test.get("classname"), each.tag) for test in tests for each in test]
    assert any(tag in ("failure", "error") for _, tag in tags) == bool(code)
    for name, own in codes.items():
        own_tags = {tag for owner, tag in tags if owner == f"execnet.{name}"}
        assert ("error" in own_tags, bool(own_tags & {"failure", "error"})) == (own in (2, 3), own != 0)

    if kind == "gate":
        tally = {
            word: int(count)
            for count, word in re.findall(r"(\d) ([a-z ]+)[,)]", headline.partition(".")[0].partition("(")[2])
        }
        assert sum(tally.values()) == len(cases)
        for word, matching in (("in error", (2, 3)), ("failed", (1,)), ("undecided", (4,))):
            assert tally.get(word, 0) == sum(own in matching for own in codes.values())
        rows = re.findall(r"^\| (m\d).* \| \S+ ([^|]+) \|$", page, re.M)
        for name, own in codes.items():
            assert code_of_rows(word for case, word in rows if case == name) == (2 if own == 3 else own)
        assert tally.get("inconclusive", 0) == len(
            {case for case, word in rows if word == "inconclusive" and not codes[case]}
        )

    if not code:
        result.raise_for_status()
        return
    with pytest.raises(execnet.CheckFailed) as raised:
        result.raise_for_status()
    assert (raised.value.exit_code, str(raised.value).splitlines()[0]) == (code, result.report().splitlines()[0])
