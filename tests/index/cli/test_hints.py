"""Every command that takes a filter offers the one that was meant."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["count", "query", "delete"])
def test_a_refused_filter_is_corrected(run, events, command):
    said = run(command, "s", "t", "user:ann AND type = :t", "--param", "t=login", code=1).err
    assert said.endswith("^\ndid you mean: user = 'ann' AND type = :t\n")
    assert run("count", "s", "t").out == "4\n"


def test_a_filter_that_can_match_nothing_gets_a_note(run, events):
    result = run("count", "s", "t", "delta != NULL")
    assert (result.out, result.err) == ("0\n", "note: did you mean: delta IS NOT NULL\n")


def test_a_mistake_in_another_argument_gets_no_hint_for_the_filter(run, events):
    assert "did you mean:" not in run("facet", "s", "t", "nope", "user = type", code=1).err


def test_a_name_is_completed_to_its_path_and_bare_text_to_a_search(run):
    Path("a.jsonl").write_text('{"who": {"userName": "ann"}}\n{"who": "10.0.0.1"}')
    run("load", "s", "t", "a.jsonl")
    for typed, meant in (
        ("userName = 'ann'", "who.userName = 'ann'"),
        ("10.0.0.1", "search('10.0.0.1')"),
    ):
        assert run("count", "s", "t", typed, code=1).err.endswith(f"did you mean: {meant}\n")
        assert run("count", "s", "t", meant).out == "1\n"
