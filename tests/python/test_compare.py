"""`compare` on real sweeps, read back by SciPy and by parsers of its notations."""

import json
from xml.etree import ElementTree

import pytest
import synthetic
from archives import HOSTILE, HOSTILE_VALUE
from markdown_it import MarkdownIt
from scipy.stats import fisher_exact


def groups(printed):
    [pairing] = json.loads(printed)["comparisons"]
    return pairing["groups"]


def test_the_postgres_bug_is_a_regression_one_way_and_fixed_the_other(run, recorded):
    worst = groups(run("compare", recorded, "--baseline", "18.6", "--candidate", "12.3", "--format=json", code=1))[0]
    assert (worst["class"], worst["labels"]["test"]) == ("regressed", "list-append-serializable")
    assert worst["adjusted_p_value"] < 0.001
    assert "G2-item" in worst["new_anomalies"]
    example = worst["candidate"]["anomalies"]["G2-item"]["example"]
    assert example["explanation"]
    run("verify", recorded / example["evidence"])

    best = groups(run("compare", recorded, "--format=json"))[0]
    assert (best["class"], best["runs_to_settle"]) == ("fixed", 0)


def test_p_values_are_scipys(run, tmp_path):
    synthetic.write_tables(tmp_path, 20_000)
    for group in groups(run("compare", tmp_path, "--format=json", code=1)):
        table = [[group[side]["runs"][n] for n in ("violation", "consistent")] for side in ("candidate", "baseline")]
        assert group["p_value"] == pytest.approx(fisher_exact(table, alternative="greater").pvalue, rel=1e-6)


def test_hostile_text_stays_text_in_markdown(run, hostile):
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(run("compare", hostile, "--format=markdown", code=1))
    )
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert not [token for token in tokens if token.type in ("html_block", "fence", "code_block")]
    # One group of four cells, and its two functions of six.
    assert sum(token.type == "td_open" for token in tokens) == 4 + 2 * 6
    assert HOSTILE in [child.content for child in inline]
    assert any(HOSTILE_VALUE[:20] in child.content for child in inline)


def test_hostile_text_stays_text_in_xml(run, hostile):
    suites = ElementTree.fromstring(run("compare", hostile, "--format=junit", code=1))
    assert [element.tag for element in suites.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
    assert (suites.get("tests"), suites.get("failures")) == ("1", "1")
    assert suites.find("testsuite/testcase").get("name").startswith(HOSTILE)
    assert HOSTILE_VALUE[:20] in suites.find("testsuite/testcase/failure").text
