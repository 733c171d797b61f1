"""The manual's recipes for concurrent writers, taken from its text and run in a real race."""

import ast
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import CodeType, FunctionType, ModuleType

import pytest

import persist
from tests.release.conftest import REPOSITORY
from tests.release.test_docs import examples

THREADS, ROUNDS = 4, 25


def recipe(name):
    """Return the code of a function of docs/persist.md."""
    page = (REPOSITORY / "docs/persist.md").read_text()
    nodes = (node for example in examples(page) for node in ast.parse(example.code).body)
    (found,) = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name]
    module = compile(ast.unparse(found), name, "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def bound(code, **names):
    return FunctionType(code, {"persist": persist, **names})


@pytest.fixture(params=["one handle", "a handle each"])
def race(request, tmp_path):
    """Run `step(store, round)` on several threads, which begin each round together."""
    shared, together = persist.open(tmp_path), threading.Barrier(THREADS, timeout=60)

    def rounds(step):
        store = shared if request.param == "one handle" else persist.open(tmp_path)
        try:
            return [(together.wait(), step(store, number))[1] for number in range(ROUNDS)]
        except BaseException:
            together.abort()
            raise

    def run(step):
        with ThreadPoolExecutor(THREADS) as pool:
            return sorted(item for some in pool.map(rounds, [step] * THREADS) for item in some)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield run
    sys.setswitchinterval(interval)


def test_add_one(race, tmp_path):
    totals = persist.open(tmp_path).register("totals")
    totals.write([("n", 0, 0, 1)])
    totals.seal(1)
    code = recipe("add_one")
    results = race(lambda store, _: bound(code, store=store)(store.stream("totals"), "n"))
    assert results == list(range(1, THREADS * ROUNDS + 1))
    assert totals.snapshot().read() == [("n", THREADS * ROUNDS, 1)]


def test_record_lands_once_however_often_it_is_repeated(race, tmp_path):
    code = recipe("record")

    def step(store, time):
        record = bound(code, store=store, orders=store.register("orders"))
        try:
            return record([("k", time, time, 1)], time)
        except persist.ConflictError:
            return "repeat"

    assert race(step) == ["repeat"] * (THREADS - 1) * ROUNDS + ["written"] * ROUNDS
    found = persist.open(tmp_path).stream("orders").snapshot().read()
    assert found == [("k", time, 1) for time in range(ROUNDS)]


def test_next_number(race):
    next_number = bound(recipe("next_number"))
    results = race(lambda store, _: next_number(store.map("counters", type=int)))
    assert results == list(range(1, THREADS * ROUNDS + 1))


@pytest.fixture
def guide():
    """Give a function that sets up the guide to durable metadata on a handle, as a module."""
    page = (REPOSITORY / "docs/guides/durable-metadata.md").read_text()
    first, *rest = (ast.parse(example.code).body for example in examples(page))
    nodes = [node for node in first if "persist.open" not in ast.unparse(node)]
    nodes += [node for body in rest for node in body if isinstance(node, ast.FunctionDef)]
    code = compile(ast.Module(nodes, []), "guide", "exec")

    @cache
    def on(store):
        module = ModuleType(__name__)
        module.store = store
        exec(code, vars(module))
        return module

    return on


def test_the_catalog_gives_each_segment_one_id_and_exactly_its_postings(race, guide, tmp_path):
    def step(store, number):
        catalog, own = guide(store), f"own/{number}/{threading.get_ident()}"
        shared = catalog.publish(f"shared/{number}", ["all", "shared"])
        catalog.publish(own, ["all"])
        if number % 2:
            catalog.retire(own)
        return shared

    assert set(Counter(race(step)).values()) == {THREADS}
    catalog = guide(persist.open(tmp_path))
    assert catalog.counters["segment"] == ROUNDS * (THREADS + 1)
    for prefix, name in (("", "all"), ("shared/", "shared")):
        ids = sorted(segment.id for _, segment in catalog.segments.items(prefix))
        assert list(catalog.postings.ids(catalog.host(name))) == ids


def test_each_job_is_finished_once_and_by_its_last_lease(race, guide, tmp_path):
    queue = guide(persist.open(tmp_path))
    with queue.store.transaction() as tx:
        for number in range(THREADS * ROUNDS):
            tx.put(queue.jobs, f"{number:03}", queue.Job(""))

    def step(store, _):
        key, job = guide(store).take(seconds=0)  # Each lease runs out at once.
        return key, str(job.token), guide(store).finish(key, job.token, str(job.token))

    tries = race(step)
    assert sorted(int(token) for _, token, _ in tries) == list(range(1, THREADS * ROUNDS + 1))
    assert [(key, token) for key, token, done in tries if done] == list(queue.results.items())
    for key, token in queue.results.items():
        assert int(token) == max(int(other) for same, other, _ in tries if same == key)
    assert len([*queue.jobs, *queue.results]) == THREADS * ROUNDS
