"""What a typed map takes, and that it gives back all of it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

import msgspec
import pydantic
import pytest

from persist import PersistError, RejectedError


@dataclass
class Plain:
    state: str = "new"
    attempts: int = 0


class Struct(msgspec.Struct, omit_defaults=True, rename="camel", tag=True):
    state: str = "new"
    last_try: int = 0


class Dict(TypedDict, total=False):
    state: str
    attempts: int


class Model(pydantic.BaseModel):
    state: str = "new"
    attempts: int = pydantic.Field(0, alias="tries", ge=0)


class Rich(pydantic.BaseModel):
    due: datetime
    naive: datetime
    url: pydantic.HttpUrl
    path: Path
    raw: bytes
    token: pydantic.SecretStr
    tags: set[str]
    steps: list[Model]


@dataclass
class Outer:
    by_day: dict[int, list[Plain]] = field(default_factory=dict)


def test_models_come_back_whole(store):
    rich = Rich(
        due=datetime(2025, 3, 1, tzinfo=UTC),
        naive=datetime(2025, 3, 1),
        url="https://example.com/a",
        path="a/b",
        raw=b"\xff",
        token="secret",
        tags={"a", "b"},
        steps=[Model(tries=3)],
    )
    for kind, value in ((Rich, rich), (list[Model], rich.steps), (Model | None, None)):
        store.map("m", kind).put("a", value)
        assert store.map("m", kind)["a"] == value


def test_a_model_checks_what_is_put_and_what_is_read(store):
    with pytest.raises(RejectedError, match="greater than or equal to 0"):
        store.map("m", Model).put("a", {"tries": -1})
    store.map("m").put("a", {"tries": -1})
    with pytest.raises(PersistError, match="does not have the map's type"):
        store.map("m", Model).get("a")


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (Plain, {"attempts": 0}, {"atempts": 1}),
        (Struct, {"lastTry": 0, "type": "Struct"}, {"last_try": 1}),
        (Dict, {"attempts": 0}, {"atempts": 1}),
        (Model, {"tries": 0}, {"attempts": 1}),
        (list[Model], [{"state": "done"}], [{}, {"sate": "done"}]),
        (Outer, {"by_day": {1: [{"attempts": 1}]}}, {"by_day": {1: [{"atempts": 1}]}}),
        (Outer, Outer({1: [{"attempts": 1}]}), Outer({1: [{"atempts": 1}]})),
    ],
)
def test_a_misspelt_field_is_refused(store, kind, right, wrong):
    typed = store.map("m", kind)
    seqno = typed.put("a", right)
    with pytest.raises(RejectedError, match="has no field"):
        typed.put("a", wrong)
    assert store.refresh().seqno == seqno


def test_an_update_that_changes_nothing_commits_nothing(store):
    jobs = store.map("m", Plain)
    seqno = store.map("m").put("a", {"state": "old", "added_later": 1})
    assert jobs.update("a", lambda job: job) == Plain("old")
    assert store.refresh().seqno == seqno

    def change_in_place(job):
        job.attempts += 1
        return job

    assert jobs.update("a", change_in_place) == jobs["a"] == Plain("old", 1)
