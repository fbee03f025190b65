"""Seeded damage to whole files: there is a verdict or a reason, and damage that changes the meaning never passes."""

import json
import re
from pathlib import Path

import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

STORED = ROOT / "tests" / "stored"
CONFIG = (STORED / "config-v1.yaml").read_text("utf-8")
LEDGERS = [path.read_text("utf-8") for path in sorted(STORED.glob("*.ledger"))]
NUMBERS = list(re.finditer(r"\b(?:scale|sigma|epsilon|steps|repeat|sensitivity|sample_rate): ([\d.e-]+)", CONFIG))
KEYS = list(re.finditer(r"\b(?:kind|privacy|neighbors|scale|sigma|repeat|sampling|dataset|schedule)(?=:)", CONFIG))
NOT_NUMBERS = ["", "~", "null", ".nan", ".inf", "-1", "1,5", "1 5", "1e", "0x1", "1/0", "[1]", "{a: 1}", "true", "*x"]
JSON_VALUES = st.recursive(st.none() | st.booleans() | st.floats(), lambda inner: st.lists(inner, max_size=2))


def replaced(text, span, new):
    return text[: span[0]] + new + text[span[1] :]


@st.composite
def mangled(draw, text):
    content = bytearray(text.encode())
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        content[at : at + draw(st.integers(0, 20))] = draw(st.binary(max_size=3) | st.sampled_from(SYMBOLS))
    return bytes(content)


SYMBOLS = [bytes([symbol]) for symbol in b"\n\t :-[]{},&*#'\"|>%0189e."]


@pytest.fixture
def outcome(dpconf, within):
    def call(command, content):
        Path("input").write_bytes(content if isinstance(content, bytes) else content.encode())
        with within(60):
            result = dpconf(f"{command} input")
        assert result.code in (0, 1, 2, 3)
        assert result.code != 2 or result.err.startswith("input")
        return result.code

    return call


@given(st.sampled_from(NUMBERS), st.sampled_from(NOT_NUMBERS))
def test_a_config_with_a_bad_number_is_bad_input(outcome, number, text):
    assert outcome("audit", replaced(CONFIG, number.span(1), text)) == 2


@given(st.sampled_from(KEYS), st.text("abcxyz_", min_size=1, max_size=3))
def test_a_config_with_a_misspelt_key_is_bad_input(outcome, key, ending):
    assert outcome("audit", replaced(CONFIG, key.span(), key[0] + ending)) == 2


@settings(max_examples=90)
@given(mangled(CONFIG))
def test_a_mangled_config_gets_a_verdict_or_a_reason(outcome, content):
    outcome("audit", content)


@settings(max_examples=200)
@given(st.sampled_from(LEDGERS).flatmap(mangled))
def test_a_mangled_ledger_is_read_or_gets_a_reason(outcome, content):
    outcome("ledger", content)


@settings(max_examples=200)
@given(st.data())
def test_a_ledger_with_a_bad_field_is_bad_input(outcome, data):
    lines = [json.loads(line) for line in data.draw(st.sampled_from(LEDGERS)).splitlines()]
    line = data.draw(st.sampled_from(lines))
    key = data.draw(st.sampled_from(sorted(line)))
    is_number = key in ("epsilon", "rho", "delta", "order")
    line[key] = data.draw(st.sampled_from(NOT_NUMBERS) | JSON_VALUES if is_number else JSON_VALUES)
    assert outcome("ledger", "\n".join(map(json.dumps, lines))) == 2


@given(st.data())
def test_a_ledger_cut_inside_a_line_is_bad_input(outcome, data):
    text = data.draw(st.sampled_from(LEDGERS))
    end = data.draw(st.integers(0, len(text)).filter(lambda end: not text[:end].endswith(("}", "}\n"))))
    assert outcome("ledger", text[:end]) == 2
