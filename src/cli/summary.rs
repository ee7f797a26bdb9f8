//! A sweep's progress bar, and the summary that ends a sweep or merge.

use std::io::{self, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, safe};
use crate::batch::pipeline::{FailOn, literal_glob};
use crate::batch::sweep::{NewFinding, Progress, REPORT_FILE, Tally};
use crate::batch::tables::status::Status;
use crate::batch::tables::{Row, VerdictRow};
use crate::check::words::counted;
use crate::kernel::verdict::Verdict;

/// How many anomalies or reasons are named beside a verdict.
const CAUSES: usize = 4;

/// How many new findings are listed, each with its entry.
const NEW_FINDINGS: usize = 10;

/// A bar on standard error, which draws nothing unless that is a terminal.
pub(super) fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:20} {human_pos}/{human_len} {elapsed}  {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    bar.set_message("searching");
    bar
}

pub(super) fn show(bar: &ProgressBar, Progress { done, total, tally }: Progress) {
    let counts: Vec<_> = Verdict::ALL.iter().map(|&verdict| format!("{} {verdict}", tally.count(verdict))).collect();
    bar.update(|state| {
        state.set_len(total);
        state.set_pos(done);
    });
    bar.set_message(counts.join(", "));
}

/// What ends a sweep or merge.
pub(super) struct Summary<'a> {
    pub(super) headline: &'a str,
    pub(super) tally: &'a Tally,
    pub(super) status: &'a Status,
    pub(super) fail_on: &'a [FailOn],
    pub(super) dir: &'a Path,
}

/// Prints the headline, the findings that are new, the rows by verdict, and where to look next.
pub(super) fn print(Summary { headline, tally, status, fail_on, dir }: Summary) -> io::Result<()> {
    let mut out = output::stdout();
    let here = std::env::current_dir().map(|here| format!("{}/", here.display())).unwrap_or_default();
    let local = |line: &str| safe(line.strip_prefix(&here).unwrap_or(line)).to_string();
    writeln!(out, "{headline}")?;
    // List new findings only where known bugs are in use. Otherwise every finding is new, and the list says nothing.
    let is_gate = fail_on.contains(&FailOn::New) || !tally.known.is_empty() || !status.stale_entries.is_empty();
    if is_gate && !tally.new_findings.is_empty() {
        writeln!(out, "\nNew findings, which no known bug covers:")?;
        for (signature, finding) in tally.new_findings.iter().take(NEW_FINDINGS) {
            print_new_finding(&mut out, signature, finding, &local(&finding.path))?;
        }
        if tally.new_findings.len() > NEW_FINDINGS {
            writeln!(out, "  The report has {} more.\n", tally.new_findings.len() - NEW_FINDINGS)?;
        }
    }
    for &verdict in Verdict::ALL {
        let line = format!("{:>9} {verdict:<10}  {}", tally.count(verdict), causes(tally, verdict));
        writeln!(out, "{}", line.trim_end())?;
    }
    let unexpected = tally.matching(&[FailOn::Unexpected]);
    if unexpected > 0 {
        writeln!(out, "Runs whose verdict is not the one that the pipeline file expects: {unexpected}")?;
    }
    if tally.disagreements() > 0 {
        writeln!(out, "Runs whose verdict contradicts the test's own checker: {}", tally.disagreements())?;
    }
    for (ticket, histories) in &tally.known {
        writeln!(out, "Known bug {}: {}", safe(ticket), counted(histories, "history"))?;
    }
    if tally.covered() > 0 {
        writeln!(out, "Violations that known bugs cover, with nothing else found: {}", tally.covered())?;
    }
    if tally.undecided_rests() > 0 {
        writeln!(out, "Violations that may hide others, which count as unknown: {}", tally.undecided_rests())?;
    }
    for note in &status.stale_entries {
        writeln!(out, "{}", safe(note))?;
    }
    if !tally.examples.is_empty() {
        writeln!(out, "\nFor example:")?;
    }
    for (verdict, lines) in &tally.examples {
        for line in lines {
            writeln!(out, "  {verdict:<9} {}", local(line))?;
        }
    }
    writeln!(out, "\nReport: {}", safe(&dir.join(REPORT_FILE).to_string_lossy()))?;
    writeln!(out, "Query:  duckdb -c {}", safe(&shell_quoted(&query(dir))))?;
    out.flush()
}

fn print_new_finding(out: &mut impl Write, signature: &str, finding: &NewFinding, path: &str) -> io::Result<()> {
    let version = finding.version.as_ref().map(|version| format!("version {}, ", safe(version))).unwrap_or_default();
    writeln!(out, "  {} in {}, first in {version}{path}", safe(signature), counted(finding.histories, "history"))?;
    writeln!(out, "  Once it has a ticket, this entry in the pipeline file covers it:")?;
    // A signature holds the name of a function, which can be anything. JSON's escapes are TOML's too.
    let glob = serde_json::Value::from(literal_glob(signature)).to_string();
    writeln!(out, "    [[known]]\n    signature = {}\n    ticket = \"TICKET\"\n", safe(&glob))
}

fn causes(tally: &Tally, verdict: Verdict) -> String {
    let mut causes: Vec<_> = tally.causes.iter().filter(|(key, _)| key.0 == verdict).collect();
    causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let named = causes.iter().take(CAUSES).map(|((_, cause), count)| format!("{count} {}", safe(cause)));
    named.chain((causes.len() > CAUSES).then(|| "…".into())).collect::<Vec<_>>().join(", ")
}

fn query(dir: &Path) -> String {
    let file = dir.join(VerdictRow::FILE).to_string_lossy().replace('\'', "''");
    // DuckDB takes a file's name as a glob.
    let literal = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.into() };
    let file: String = file.chars().map(literal).collect();
    format!("SELECT test, verdict, count(*) FROM '{file}' GROUP BY ALL ORDER BY ALL")
}

fn shell_quoted(text: &str) -> String {
    if text.contains(['"', '$', '`', '\\', '!']) {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("\"{text}\"")
    }
}
