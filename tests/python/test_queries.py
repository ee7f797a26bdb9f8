"""Every query, as a sweep leaves it, on the recorded datasets and on an archive with every kind of trouble."""

import contextlib
import datetime
import json
import re
import shutil
from pathlib import Path

import archives
import duckdb
import pytest
from conftest import ROOT
from scipy.stats import binomtest


def execute(results, sql, parameters=None):
    with contextlib.chdir(results), duckdb.connect() as connection:
        connection.execute(Path("queries/views.sql").read_text())
        return connection.sql(sql, params=parameters).fetchall()


def ask(results, name, columns="*"):
    query = (results / "queries" / f"{name}.sql").read_text().rstrip().removesuffix(";")
    return execute(results, f"SELECT {columns} FROM ({query})")


def interval(violations, runs):
    return map(pytest.approx, binomtest(violations, runs).proportion_ci(method="wilson"))


def test_every_query_is_shipped_documented_and_tested(recorded):
    for source in (ROOT / "reports").glob("*.sql"):
        assert (recorded / "queries" / source.name).read_text() == source.read_text()
        assert source.name in (ROOT / "docs/reference/queries.md").read_text()
        assert f"test_{source.stem}" in globals()


def test_views(recorded):
    assert execute(recorded, "SELECT checked, reused FROM sweeps") == [(44, 0)]
    assert execute(recorded, "SELECT count(*) FROM findings") == execute(recorded, "SELECT count(*) FROM anomalies")
    assert execute(recorded, "SELECT count(counterexample_operations) FROM findings") == [(11,)]
    [example] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/reference/queries.md").read_text(), re.DOTALL)
    assert execute(recorded, example) == [(None, 11, 44)]


def test_versions_sort_as_they_do_in_compare(recorded):
    versions = (ROOT / "tests/reporting/versions.txt").read_text().split()
    ordered = execute(recorded, "SELECT v FROM unnest(?) AS t(v) ORDER BY version_key(v)", [versions[::-1]])
    assert [version for (version,) in ordered] == versions


def test_summary(recorded, troubled):
    assert ask(recorded, "summary") == [("consistent", 33, 87_000, 33), ("violation", 11, 33_000, 11)]
    apart = dict.fromkeys(["error", "expected-failure", "unexpected-pass", "unknown"], 1)
    assert dict(ask(troubled, "summary", "outcome, runs")) == {"consistent": 3, "violation": 3, **apart}


def test_grid(recorded, troubled):
    assert ask(recorded, "grid", "test, version, violations, passes") == [
        ("list-append-serializable", "12.3", 10, 6),
        ("list-append-serializable", "18.6", 0, 16),
        ("rw-register-serializable", "12.3", 1, 2),
        ("rw-register-serializable", "18.6", 0, 3),
        ("rw-register-rollback-journal", "3.40.1", 0, 3),
        ("rw-register-wal", "3.40.1", 0, 3),
    ]
    rows = ask(troubled, "grid", "test, version, passes, expected_failures, unexpected_passes")
    assert [row[1:] for row in rows if row[0] == "seeded"] == [("3.9", 0, 1, 0), ("3.10", 0, 0, 1)]
    assert ask(troubled, "grid", "sum(unknowns), sum(errors)") == [(1, 1)]


def test_rates_by_version(recorded, troubled):
    assert ask(recorded, "rates_by_version", "version, violations, decided, rate, low, high") == [
        ("12.3", 11, 19, 11 / 19, *interval(11, 19)),
        ("18.6", 0, 19, 0, *interval(0, 19)),
        ("3.40.1", 0, 6, 0, *interval(0, 6)),
    ]
    assert ask(troubled, "rates_by_version", "version, violations, decided")[:2] == [("3.9", 0, 2), ("3.10", 2, 3)]


def test_rates_over_time(recorded, troubled):
    day = datetime.date(2027, 1, 2)
    counts = ask(recorded, "rates_over_time", "database, day, violations, decided")
    assert counts == [("postgres", day, 11, 38), ("sqlite", day, 0, 6)]
    assert ask(troubled, "rates_over_time", "day(day), rate") == [(1, 0), (2, 0), (3, 0), (4, 1), (5, 1), (7, 1)]


def test_new_anomalies(recorded, troubled):
    assert ask(recorded, "new_anomalies", "model, baseline, candidate, appeared, vanished") == [
        (model, "12.3", "18.6", [], ["G2-item"]) for model in ("list-append", "rw-register")
    ]
    assert ask(troubled, "new_anomalies", "baseline, candidate, appeared") == [("3.9", "3.10", ["stale-read"])]


def test_signatures(recorded, troubled, run):
    found = ask(recorded, "signatures", "anomaly, first_version, last_version, smallest, evidence")
    assert found[0][:4] == ("G2-item", "12.3", "12.3", 2)
    assert ask(recorded, "signatures", "signature, runs") == [("G2-item:rw,rw", 11)]
    run("verify", recorded / found[0][4])
    columns = "anomaly, runs, expected_runs, first_version, last_version"
    assert ask(troubled, "signatures", columns) == [
        ("stale-read", 3, 1, "3.9", "3.10"),
        ("G2-item", 1, 0, "3.10", "3.10"),
    ]


def test_service(recorded, troubled):
    found = ask(recorded, "service", "test, version, runs, availability, refused, p50_ms, p99_ms")
    assert [row[1:3] for row in found if row[0] == "list-append-serializable"] == [("12.3", 16), ("18.6", 16)]
    assert all(answered == 1 and 0 < refused < 1 and 0 < p50 < p99 for *_, answered, refused, p50, p99 in found[:4])
    found = ask(troubled, "service", "test, f, version, availability, availability_in_faults")
    assert ("register", "write", "3.10", 0.75, 1) in found


@pytest.mark.parametrize(
    "versions",
    [
        ["f00dfee", "1a2b3c4", "9876543"],
        ["9876543", "1234567"],
        ["main", "2.0"],
        ["2.0-ffe12ab", "2.0-3fa9c1d"],
        ["v3.10", "3.9"],
        ["pg12", "pg9"],
        ["20270101", "20261231"],
    ],
)
def test_versions_are_ranked_as_in_compare(run, tmp_path, versions):
    for day, version in enumerate(versions, 1):
        history = tmp_path / f"archive/db/{version}/t/202701{day:02}T000000.000Z/history.jsonl"
        archives.save(history, archives.register(stale=False))
    results = archives.sweep(run, tmp_path)
    [pairing] = json.loads(run("compare", results, "--format", "json"))["comparisons"]
    assert ask(results, "grid", "version")[-2:] == [(pairing["baseline"],), (pairing["candidate"],)]


def test_queries_read_results_of_format_version_1(run, tmp_path):
    results = shutil.copytree(ROOT / "tests/pipeline/results-v1", tmp_path / "results")
    run("report", results)
    for query in (results / "queries").glob("*.sql"):
        if query.stem not in ("views", "service"):
            ask(results, query.stem)
    assert ask(results, "signatures", "anomaly, first_version, last_clean_version")[0] == ("stale-read", "1.1", "1.0")


def test_faults(recorded, troubled):
    assert ask(recorded, "faults")[0] == ("postgres", "G2-item", None, 11)
    found = ask(troubled, "faults", "anomaly, fault, runs")
    assert found == [("stale-read", "start-partition", 2), ("G2-item", None, 1), ("stale-read", "pause", 1)]


def test_failing_keys(recorded, troubled):
    found = ask(recorded, "failing_keys", "path, keys, failing_keys")
    assert len(found) == 11
    assert all("/12.3/" in path and failing < keys / 10 for path, keys, failing in found)
    assert ask(troubled, "failing_keys", "keys, failing_keys") == [(2, 2), (1, 1), (1, 1), (1, 1)]


def test_undecided(recorded, troubled):
    assert ask(recorded, "undecided") == []
    found = ask(troubled, "undecided", "verdict, reason, runs, len(message) > 0")
    assert found == [("unknown", "nothing-observed", 1, True), ("error", None, 1, True)]


def test_thin_passes(recorded, troubled):
    assert ask(recorded, "thin_passes") == []
    assert ask(troubled, "thin_passes", "path LIKE '%/3.9/register/20260102%', ok_operations") == [(True, 4)]


def test_disagreements(recorded, troubled):
    assert ask(recorded, "disagreements") == []
    found = ask(troubled, "disagreements", "path LIKE '%/20260105%', recorded_verdict, verdict")
    assert found == [(True, "consistent", "violation")]


def test_slowest(recorded):
    times = execute(recorded, "SELECT parse_ms + check_ms + coalesce(reduce_ms, 0) FROM verdicts")
    assert ask(recorded, "slowest", "total_ms") == sorted(times, reverse=True)[:10]
