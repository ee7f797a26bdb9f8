//! One row of each table. Field names are column names.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::schema::{Column, Row, table};
use crate::batch::pipeline::Evidence;
use crate::check::format::Format;
use crate::check::outcome::VersionOrderSource;
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Verdict};

table! {
    /// One history at one level.
    VerdictRow in "verdicts.parquet" {
        path: String,
        sha256: Option<String>,
        format: Option<Format>,
        model: Option<String>,
        level: Option<Level>,
        verdict: Verdict,
        reason: Option<Reason>,
        message: Option<String>,
        anomalies: Vec<String>,
        strongest_level: Option<Level>,
        verified: bool,
        database: Option<String>,
        version: Option<String>,
        test: Option<String>,
        labels: BTreeMap<String, String>,
        started_at: Option<jiff::Timestamp>,
        recorded_verdict: Option<Verdict>,
        expected: Option<Verdict>,
        operations: u64,
        ok_operations: u64,
        failed_operations: u64,
        pending_operations: u64,
        processes: u64,
        keys: u64,
        max_concurrency: u64,
        states: u64,
        parse_ms: f64,
        check_ms: f64,
        reduce_ms: Option<f64>,
        counterexample_operations: Option<u64>,
        minimal: Option<bool>,
        evidence: Option<String>,
        checker_version: String,
        #[since(2)] level_source: Option<String>,
        #[since(2)] assumed: Option<String>,
        #[since(2)] tickets: Vec<String>,
        #[since(2)] known_anomalies: Vec<String>,
        #[since(2)] ok_updates: Option<u64>,
        #[since(3)] decided_by: Option<String>,
        #[since(3)] rest: Option<Verdict>,
        #[since(3)] set_aside: Option<u64>,
    }
}

table! {
    /// One finding. A history's first at a level is the one that its bundle shows.
    AnomalyRow in "anomalies.parquet" {
        path: String,
        level: Option<Level>,
        anomaly: String,
        signature: String,
        key: Option<String>,
        lines: Vec<u32>,
        active_faults: Vec<String>,
        explanation: String,
        #[since(2)] evidence: Option<String>,
        #[since(2)] ticket: Option<String>,
        #[since(2)] counterexample_operations: Option<u64>,
        #[since(2)] nodes: Vec<String>,
        #[since(2)] elapsed_ms: Option<f64>,
    }
}

table! {
    /// One key of a history at one level.
    KeyRow in "keys.parquet" {
        path: String,
        level: Option<Level>,
        key: Option<String>,
        verdict: Verdict,
        reads: u64,
        writes: u64,
        unknown_source_reads: u64,
        version_order_source: Option<VersionOrderSource>,
        check_ms: Option<f64>,
    }
}

table! {
    /// The calls of one function in one history.
    FunctionRow in "functions.parquet" {
        path: String,
        f: String,
        ok: u64,
        failed: u64,
        pending: u64,
        p50_ms: Option<f64>,
        p95_ms: Option<f64>,
        p99_ms: Option<f64>,
        max_ms: Option<f64>,
        fault_ok: u64,
        fault_failed: u64,
        fault_pending: u64,
    }
}

table! {
    /// What the next sweep needs to know about one history to tell whether its rows still hold.
    SourceRow in "sources.parquet" {
        path: String,
        stamp: Option<u64>,
        options: String,
        evidence: Evidence,
        #[since(2)] relative: Option<String>,
        #[since(2)] cut_short: u64,
        #[since(2)] basis: Option<u64>,
        #[since(3)] absent: bool,
    }
}

table! {
    /// One run of `sweep`.
    SweepRow in "sweeps.parquet" {
        started_at: jiff::Timestamp,
        wall_ms: f64,
        checked: u64,
        reused: u64,
        passed_over: u64,
        pruned: u64,
        finished: bool,
        shard: Option<String>,
        options: String,
        checker_version: String,
        #[since(2)] merge_gaps: Option<Vec<String>>,
        #[since(3)] fail_on: Vec<String>,
    }
}

impl VerdictRow {
    /// Whether it is a violation whose history may hold more than its findings.
    pub fn has_undecided_rest(&self) -> bool {
        self.verdict == Verdict::Violation && self.rest != Some(Verdict::Consistent)
    }

    /// Whether it has findings, and entries of known bugs cover them all.
    pub fn is_known(&self) -> bool {
        !self.known_anomalies.is_empty() && self.known_anomalies.len() == self.anomalies.len()
    }
}
