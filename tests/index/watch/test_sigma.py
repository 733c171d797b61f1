"""Sigma rules give the rows that a naive matcher does, wherever those rows lie."""

import json
import random
import sys

import pytest
import yaml

from index import InputError, QueryError
from index.indexes import objects
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, opened
from tests.index.watch import naive

VALUES = {
    "name": ["Login", "LOGIN", "logout", "Créer", "CRÉER", "", "a*b", "a%b", "a_b", "axb", "a\\b"],
    "status": [200, 404, 500],
    "mixed": [7, "7", "seven", 7.5, True, "TRUE", ["seven", 8], {"deep": "Seven"}],
    "ok": [True, False],
    "ip": ["10.0.0.7", "10.1.0.7", "2001:db8::1", "host.example"],
    "line": ["GET /a/../etc/passwd 200", "run wget http://x; chmod +x y", "two\nlines", "quiet"],
    "who": [
        {"type": "Root", "name": "login"},
        {"Type": "user", "name": "ann", "mfa": False, "port": 4444},
        {"type": None, "tags": ["x", "Admin"], "keys": [{"id": "K1"}, {"id": "k2", "on": True}]},
        {"policy": '{"Effect": "Allow"}'},
        {"name": "Zoë"},  # Its file spells this with an escape.
        {},
    ],
}
SELECTIONS = [
    *({"name": each} for each in ("login", "créer", "", None, "*", "log*", "a?b", r"a\*b", "a%b")),
    {"name": ["a_b", r"a\b", "logout"]},
    {"name|cased": "Login"},
    {"name|startswith": ["LOGO", "cr", "a%", "zz", "a_"]},
    {"name|endswith": ["IN", "%b", "zz", "éer"]},
    {"line|contains": ["/../", "WGET", "o\nl", "zz", "q?i*t"]},
    {"line|contains|all": ["wget", "chmod +x"]},
    {"line|contains": " /a/../etc/passwd "},
    {"line": "two*"},
    {"line|re": r"^GET .* \d+$"},
    {"line|re": "^get|qu?iet"},
    {"line|re|i": "^get"},
    {"line|re|m": "^lines"},
    {"ip|cidr": ["10.0.0.0/16", "2001:db8::/32"]},
    *({"status": each} for each in (404, "404", "4*", [200, 500])),
    {"status|gte": 404, "status|lt": 500},
    *({"mixed": each} for each in (7, 7.5, "SEVEN", True, None)),
    {"mixed|gt": 7},
    {"mixed.deep": "seven"},
    *({"ok": each} for each in (True, "false")),
    *({"who.type": each} for each in ("root", "User", None)),
    {"who.mfa": False},
    {"who.tags": "admin"},
    {"who.keys.id|all": ["k1", "K2"]},
    {"who.keys|contains": '"on":true'},
    {"who|contains|all": ["Root", "name"]},
    {"who.policy.Effect": "allow"},
    *({"who.keys|exists": each} for each in (True, False)),
    {"name|fieldref": "who.name"},
    [{"name": "logout", "ok": True}, {"who.port": 4444}],
    ["ADMIN"],
    ["etc/pass", "444", "gou"],
    ["wget*chmod"],
    ["get /a/", "run wget "],
    ["0123"],
    ["zoë"],
    [404],
    {"|all": ["root", "quiet"]},
]
ON_NOTHING = [
    {"absent": "x"},
    {"absent": None},
    {"status.code|exists": False},
    {"who.absent|contains": "x"},
    {"name|fieldref": "absent"},
]
CONDITIONS = ["all of s*", "1 of them", "s1 and not 1 of t*", "not (s1 or s2) or t1 and s2"]


def some_events(count):
    chance = random.Random(1)
    return [
        {"n": f"event {n:04} of {count}"}
        | {key: chance.choice(each) for key, each in VALUES.items() if chance.random() < 0.8}
        for n in range(count)
    ]


def write_rules(path, **detections):
    rules = ({"title": name, "detection": each} for name, each in detections.items())
    path.write_text(yaml.safe_dump_all(rules))
    return path


def by_rule(alerts):
    found = {name: [] for name in json.loads(alerts.schema.metadata[b"rules"])}
    for alert in alerts.to_pylist():
        found[alert["rule"]].append(alert["row"])
    return found


@pytest.mark.parametrize("layout", ["indexed", "fresh", "unindexed"])
def test_rules_match_as_a_naive_matcher_does(tmp_path, layout):
    events, chance, detections = some_events(300), random.Random(2), {}
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    db = opened("memory://", unique_values=32, chunked_values=32)
    t = db.create_table("t", file, index=[] if layout == "unindexed" else None)
    if layout == "fresh":
        t.delete("TRUE")
        t.append(file)
    for each in SELECTIONS + ON_NOTHING:
        detections[f"is {each}"] = {"s": each, "condition": "s"}
        detections[f"not {each}"] = {"s": each, "condition": "not s"}
    for n, condition in enumerate(CONDITIONS * 8):
        chosen = dict(zip(("s1", "s2", "t1"), chance.sample(SELECTIONS, 3), strict=True))
        detections[f"{n}: {condition}"] = {**chosen, "condition": condition}
    rows = list(zip(t.ids(), events, strict=True))
    wanted = {
        name: [row for row, event in rows if naive.matches(each, event)]
        for name, each in detections.items()
    }
    assert all(0 < len(wanted[f"is {each}"]) < len(events) for each in SELECTIONS)
    assert by_rule(t.detect(write_rules(tmp_path / "rules.yml", **detections))) == wanted


OBJECTS = [
    *({"a": each} for each in ("prod-x", "PROD-y", "test", "\name", 'say "hi"', "Zoë prod-", "")),
    *({"a": each} for each in (None, True, 15.5, [], {}, ["x", {"deep": "my_prod-1"}], "a:b")),
    {"Prod-key": None, "b": 115},
    {"a": '{"held": "pr\\u006fd-"}'},
    {"a": {"name": "50%"}, "A": "twin"},
    [{"a": "in a list"}, [{"b": "prod-"}]],
    "prod- as text",
    None,
]
IN_OBJECTS = ["prod-", "name", '"a":"t', ":true", "null", "15", "hi", "y_p", "0%", "a:b", "zoë"]
IN_OBJECTS += ["u006f", "twin", "a list", "key7", "id-99", "p*-1", ["test", "deep"], ["test", "{}"]]


def test_an_object_is_judged_as_text_by_its_lanes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "_FEW_STRIPES", 0)
    monkeypatch.setattr(objects, "_LANES_PER_STRIPE", 1000)
    chance, detections = random.Random(3), {}
    events = [{"o": chance.choice(OBJECTS)} for _ in range(400)]
    for n in range(0, len(events), 3):  # Keys that are pooled, and text that has no lane.
        events[n] = {"o": {"id": f"id-{n}", f"key{n % 100}": 0}}
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    t = opened("memory://", unique_values=32, named_keys=16).create_table("t", file)
    for each in IN_OBJECTS:
        for key in ("o|contains", "o|contains|cased", "o.a|contains"):
            detections[f"{key} {each}"] = {"s": {key: each}, "condition": "s"}
    detections["not"] = {"s": {"o|contains": "prod-"}, "condition": "not s"}
    wanted = {
        name: [row for row, event in enumerate(events) if naive.matches(each, event)]
        for name, each in detections.items()
    }
    assert all(wanted[f"o|contains {each}"] for each in IN_OBJECTS)
    rules = write_rules(tmp_path / "rules.yml", **detections)
    assert by_rule(t.detect(rules, dry_run=True)) == wanted


def test_a_rule_on_a_whole_object_reads_few_rows(tmp_path):
    blob, chance = FaultyBlob(), random.Random(0)
    events = [{"o": {"env": f"e{n % 7}"}, "pad": chance.randbytes(64).hex()} for n in range(9000)]
    (file := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    opened(blob).create_table("t", file)
    rules = write_rules(tmp_path / "rules.yml", found={"s": {"o|contains": "nv"}, "condition": "s"})
    t = opened(blob).table("t")
    blob.calls.clear()
    assert len(t.detect(rules, dry_run=True)) == len(events)
    read = sum(len(call.result) for call in blob.calls if call.matches("get", BATCHES))
    assert 0 < read < 64 * len(events) / 4


@pytest.mark.parametrize("selection", [["a needle here"], {"line|contains": "a needle here"}])
def test_a_rule_with_a_whole_word_reads_few_rows(tmp_path, selection):
    blob, chance = FaultyBlob(), random.Random(0)
    lines = [f"line {chance.getrandbits(256):x}" for _ in range(20_000)]
    lines[777] += " has a needle here"
    opened(blob).create_table("t", [{"line": line} for line in lines])
    rules = write_rules(tmp_path / "rules.yml", found={"s": selection, "condition": "s"})
    t = opened(blob).table("t")
    blob.calls.clear()
    assert by_rule(t.detect(rules, dry_run=True)) == {"found": [777]}
    read = sum(len(call.result) for call in blob.calls if call.matches("get", BATCHES))
    assert 0 < read < 32 * len(lines) / 4  # A quarter of the lines' random bytes.


@pytest.fixture
def t(db):
    rows = [{"cmd": "echo aGVsbG8gd29ybGQ=", "user": "ann"}, {"cmd": "dir /s", "user": "bob"}]
    return db.create_table("t", rows)


def test_modifiers_that_expand_a_value(t, tmp_path):
    rules = write_rules(
        tmp_path / "rules.yml",
        encoded={"s": {"cmd|base64offset|contains": "lo wor"}, "condition": "s"},
        dash={"s": {"cmd|windash|endswith": " -s"}, "condition": "s"},
        two={"a": {"user": "ann"}, "b": {"user": "bob"}, "condition": ["a", "b"]},
    )
    assert by_rule(t.detect(rules)) == {"encoded": [0], "dash": [1], "two": [0, 1]}


GOOD = (
    "title: Good\nlevel: High\nlogsource: {product: x}\ndetection: {s: {user: ann}, condition: s}\n"
)
CANNOT_RUN = {
    "a correlation": "title: Bad\ncorrelation: {type: event_count, rules: [x], timespan: 1h}",
    "pipe": "title: Bad\ndetection: {s: {user: ann}, condition: s | count() > 3}",
    "'t'": "title: Bad\ndetection: {s: {user: ann}, condition: t}",
    "odd": "title: Bad\ndetection: {s: {user|odd: ann}, condition: s}",
    "%admins%": "title: Bad\ndetection: {s: {user|expand: '%admins%'}, condition: s}",
    "hour": "title: Bad\ndetection: {s: {absent|hour: 3}, condition: s}",
    "egular expression": "title: Bad\ndetection: {s: {user|re: '(?<!a)b'}, condition: s}",
    "detection": "title: Bad",
    "Duplicate key": "title: Bad\ndetection: {s: {user: ann, user: bob}, condition: s}",
    "no title": "detection: {s: {user: ann}, condition: s}",
    "line 2": "title: [",
    "not a Sigma rule": "- 1",
    "no rule": "",
}


@pytest.mark.parametrize("cause", CANNOT_RUN)
def test_a_rule_that_cannot_run_is_named_and_the_others_go_on(t, tmp_path, caplog, cause):
    (tmp_path / "good.yml").write_text(GOOD)
    (tmp_path / "bad.yml").write_text(CANNOT_RUN[cause])
    assert by_rule(t.detect(tmp_path)) == {"Good": [0]}
    (note,) = caplog.messages
    assert "bad.yml" in note and cause in note.partition("cannot run")[2]
    assert t.consumers() == ["alerts/Good"]
    with pytest.raises(QueryError, match="cannot run"):
        t.detect(tmp_path / "bad.yml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rules_as_people_save_them(t, tmp_path, encoding):
    for folder in ("deep/er", ".git"):
        (tmp_path / folder).mkdir(parents=True)
        text = f"---\n{GOOD}id: not-a-uuid\ndate: soon\n---\n"
        (tmp_path / folder / "rule.YAML").write_text(text, encoding, newline="\r\n")
    (tmp_path / "README.md").write_text("# Rules")
    alerts = t.detect([tmp_path, str(tmp_path / "deep/er/rule.YAML")])
    assert alerts.select(["rule", "level"]).to_pylist() == [{"rule": "Good", "level": "high"}]


def test_a_sigma_filter_in_another_file_applies(t, tmp_path):
    (tmp_path / "rule.yml").write_text(GOOD.replace("ann", "'*'") + "name: good")
    (tmp_path / "filter.yml").write_text(
        "title: Not Ann\nlogsource: {product: x}\n"
        "filter: {rules: [good], s: {user: ann}, condition: not s}"
    )
    assert by_rule(t.detect(tmp_path)) == {"Good": [1]}


def test_paths_without_rules_and_titles_that_repeat_are_refused(db, t, tmp_path):
    for path, cause in ((tmp_path / "none", "no file or folder"), (tmp_path, "has no .yml")):
        with pytest.raises(InputError, match=cause):
            t.detect(path)
    for name in ("a.yml", "b.yml"):
        (tmp_path / name).write_text(GOOD)
    with pytest.raises(InputError, match=r"two rules are named 'Good' .*a\.yml.*b\.yml"):
        t.detect(tmp_path)
    assert db.tables() == ["t"]


def test_without_the_extra_only_sigma_is_missing(t, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "index.watch.sigma_files", raising=False)
    monkeypatch.setitem(sys.modules, "sigma.collection", None)
    with pytest.raises(ImportError, match=r"bitstrata\[sigma\]"):
        t.detect(tmp_path)
    assert len(t.detect({"all": "TRUE"})) == 2
