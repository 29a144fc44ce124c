import re

import workbench as wb


def visible(report):
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", report._repr_html_(), flags=re.DOTALL)


def test_a_report_with_numbers_has_layers_and_a_timeline():
    report = wb.example("digits").analyze(dims={"batch": 1})
    assert "/conv2" in visible(report)
    assert "<svg" in report._repr_html_()


def test_a_report_with_formulas_says_how_to_get_numbers():
    text = visible(wb.example("digits").analyze())
    assert "23680· batch" in text
    assert "dims=" in text


def test_text_from_the_model_stays_text():
    graph, hostile = wb.Graph("<script>"), "/<script>/$x$<script>"
    (x,) = graph.add_node(
        "Relu", [graph.add_input("<script>", "float32", (9,))], name=hostile
    ).outputs
    graph.add_output(graph.add_node("<script>", [x], name=hostile, domain="<script>").outputs[0])
    report = wb.Model(graph).analyze()
    assert "<script" not in report._repr_html_()
    assert "at least" in visible(report)
