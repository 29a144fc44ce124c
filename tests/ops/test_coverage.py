"""The registry against the schemas of the installed onnx."""

import runpy
import tomllib
from pathlib import Path

import onnx
import pytest

from workbench.ops import registry
from workbench.ops.machinery.binding import plain_name, signature_of
from workbench.runtime.control import CONTROL_FLOW
from workbench.runtime.legacy import OLDEST_OPSET
from workbench.runtime.planner import NEWEST_OPSET

DOCS = Path(__file__).parents[2] / "docs"
REVIEWED = tomllib.loads(Path(__file__).with_name("reviewed_versions.toml").read_text("utf-8"))

UNREAD_ATTRIBUTES = {
    ("Optional", "type"): "An empty optional is None, whatever it would have held.",
    ("SequenceEmpty", "dtype"): "An empty sequence is an empty list, whatever it will hold.",
    ("StringNormalizer", "locale"): "Case follows Unicode's rules on every machine.",
    ("TopK", "sorted"): "The order is free when it is 0, so the result is always sorted.",
}

SCHEMAS = [
    schema
    for schema in onnx.defs.get_all_schemas_with_history()
    if not schema.domain
    and schema.since_version
    == onnx.defs.get_schema(schema.name, max(schema.since_version, OLDEST_OPSET)).since_version
]


def operator_for(schema):
    return registry().find("", schema.name, max(schema.since_version, OLDEST_OPSET))


def kernel_signatures():
    return [(s, signature_of(operator.kernel)) for s in SCHEMAS if (operator := operator_for(s))]


def label(schema):
    return f"{schema.name}-{schema.since_version}"


def test_every_schema_version_has_been_reviewed():
    unreviewed = [label(s) for s in SCHEMAS if s.since_version not in REVIEWED.get(s.name, ())]
    assert not unreviewed, "See the top of reviewed_versions.toml."


def test_models_are_warned_about_beyond_the_newest_reviewed_opset():
    assert max(map(max, REVIEWED.values())) == NEWEST_OPSET


def test_every_schema_version_can_run():
    missing = [
        label(schema)
        for schema in SCHEMAS
        if not operator_for(schema)
        and schema.name not in CONTROL_FLOW
        and not (schema.has_function or schema.has_context_dependent_function)
    ]
    assert not missing


def test_every_attribute_reaches_its_kernel_or_is_listed_with_a_reason():
    unread = {
        (schema.name, name)
        for schema, signature in kernel_signatures()
        for name in schema.attributes
        if plain_name(name) not in signature.keywords
        and name not in [parameter.name for parameter in signature.positional]
        and not signature.takes_any_keyword
    }
    assert unread == set(UNREAD_ATTRIBUTES)


def test_every_input_reaches_its_kernel():
    short = [
        label(schema)
        for schema, signature in kernel_signatures()
        if not signature.variadic
        and len(signature.positional)
        < sum(plain_name(formal.name) not in signature.keywords for formal in schema.inputs)
    ]
    assert not short


def test_every_kernel_is_of_a_reviewed_operator_and_has_a_cost_formula():
    built_in = [operator for operator in registry() if not operator.custom]
    assert {operator.name for operator in built_in if not operator.schema} <= set(REVIEWED)
    assert not [op.name for op in built_in if op.cost is None or not op.cost.__doc__]


@pytest.mark.skipif(
    onnx.defs.onnx_opset_version() < NEWEST_OPSET, reason="The table lists the newest versions."
)
def test_the_operator_table_is_current():
    page = (DOCS / "operators.md").read_text("utf-8")
    with_current_table = runpy.run_path(str(DOCS / "make_operator_table.py"))["with_current_table"]
    assert page == with_current_table(page), "Run python docs/make_operator_table.py."
