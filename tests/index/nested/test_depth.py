"""JSON of any depth is loaded whole, or refused with its line."""

import pytest

import index


@pytest.mark.parametrize("depth", [200, 850, 900, 950, 5000])
def test_deep_json(tmp_path, depth):
    deep = '{"a":' * depth + "1" + "}" * depth
    (path := tmp_path / "a.jsonl").write_text(f'{{"x":{deep}}}\n{{"x":{{"b":2}}}}\n')
    try:
        t = index.open("memory://").create_table("t", path)
    except index.InputError as error:
        assert depth > 800 and "line 1: this object nests too deeply" in str(error)
    else:
        assert (t.count("x.b = 2"), t.take([0])["x"].to_pylist()) == (1, [deep])
