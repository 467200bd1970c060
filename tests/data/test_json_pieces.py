import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklserve.data.readers import json_parsing

TRICKY = st.sampled_from(["X", "records", 'a"X', "],", "},", '"X":[', "\\", ""])
VALUES = st.recursive(
    st.integers(0, 9) | st.none() | TRICKY,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TRICKY, inner, max_size=3),
)


def outcome(loads, *arguments):
    try:
        return loads(*arguments)
    except orjson.JSONDecodeError as error:
        return str(error)


@given(st.dictionaries(TRICKY, st.lists(VALUES, max_size=8)), st.integers(1, 12), st.data())
def test_pieces_give_what_the_whole_does(value, piece_bytes, data):
    whole = json.dumps(value).encode()
    lost = data.draw(st.integers(0, len(whole)))
    for document in (whole, whole[:lost] + whole[lost + 1 :]):
        assert outcome(json_parsing.loads, document, piece_bytes) == outcome(orjson.loads, document)


@pytest.mark.parametrize(
    "document",
    [
        b'{"X": [[1], [2], [3]], "X": [[4]]}',
        b'{"read": {"X": [[1], [2], [3]]}, "X": [[4]]}',
        b'[{"X": [[1], [2], [3]]}]',
        b'{"X": [[1], [2], [3],]}',
        b'{"X": [[1], [2]], "y": [[3], [4], [5]]}',
        b'{"X": [], "model_id": "m"}',
    ],
)
def test_a_misleading_document(document):
    assert outcome(json_parsing.loads, document, 1) == outcome(orjson.loads, document)


@pytest.mark.parametrize(("key", "row"), [("X", [1.5, "a"]), ("records", {"a": 1.5})])
def test_no_single_call_parses_the_whole_batch(monkeypatch, key, row):
    value, sizes, whole = {"model_id": "m", key: [row] * 1000, "scores": True}, [], orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda text: sizes.append(len(text)) or whole(text))
    assert json_parsing.loads(json.dumps(value).encode(), 100) == value
    assert max(sizes) < 250
