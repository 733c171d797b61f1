"""Random histories, against a model that knows each event through its updates."""

import random

import pytest

from tests.index.table.driving import BUCKET, NOW, SMALL, opened, rows, skip_to_edge


class Model:
    """`passed` holds ids, and `had` the numbers of events, which no change alters."""

    def __init__(self):
        self.passed, self.had = set(), set()

    def due(self, table):
        found = zip(table.ids("hot"), rows(table, "hot"), strict=True)
        return [
            (id, row["n"])
            for id, row in found
            if id not in self.passed and row["n"] not in self.had
        ]


@pytest.mark.parametrize("seed", range(4))
def test_each_event_comes_once(seed):
    chance, db = random.Random(seed), opened("memory://", batch_rows=4, **SMALL)
    t = db.create_table("t", [{"n": 0, "hot": True}])
    consumer, rule, versions, used, count = Model(), Model(), [t.version], {0}, 1
    for _ in range(60):
        some = f"n IN {tuple(chance.choices(range(count), k=chance.choice((2, 20))))}"
        match chance.choice("aaauuuudrcgsbbbttt"):
            case "a":
                numbers = range(count, count := count + chance.choice((2, 9)))
                t.append([{"n": n, "hot": chance.random() < 0.4} for n in numbers])
            case "u":
                t.update(some, {"hot": chance.random() < 0.6})
            case "d":
                t.delete(f"{some} AND n < {count // 2}")
            case "r":
                t.restore(chance.choice(versions))
            case "c":
                db.compact()
            case "g":
                db.store.gc(NOW)
                versions = []
            case "s":
                skip_to_edge(t, BUCKET, 3)
            case "b":
                due, got, left = consumer.due(t), [], chance.choice((1, 99))
                for batch in t.consume("c", "hot", timeout=0):
                    got += zip(batch.ids, batch.rows["n"].to_pylist(), strict=True)
                    batch.ack()
                    if not (left := left - 1):
                        break
                assert got == (due if left else due[: len(got)])
                consumer.passed |= {id for id in used if left or id <= got[-1][0]}
                consumer.had |= {n for _, n in got}
            case "t":
                due = rule.due(t)
                assert t.detect({"r": "hot"})["row"].to_pylist() == [id for id, _ in due]
                rule.passed |= used
                rule.had |= {n for _, n in due}
        used |= set(t.ids())
        versions.append(t.version)
    assert consumer.had and rule.had
