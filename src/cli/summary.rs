//! A sweep's progress bar, and the summary that ends a sweep or merge.

use std::io::{self, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, safe};
use crate::batch::pipeline::FailOn;
use crate::batch::sweep::{Progress, REPORT_FILE, Tally};
use crate::batch::tables::{Row, VerdictRow};
use crate::kernel::verdict::Verdict;

/// How many anomalies or reasons are named beside a verdict.
const CAUSES: usize = 4;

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

/// Prints `headline`, the rows by verdict, and where to look next.
pub(super) fn print(headline: &str, tally: &Tally, dir: &Path) -> io::Result<()> {
    let mut out = output::stdout();
    writeln!(out, "{headline}")?;
    for &verdict in Verdict::ALL {
        let line = format!("{:>9} {verdict:<10}  {}", tally.count(verdict), causes(tally, verdict));
        writeln!(out, "{}", line.trim_end())?;
    }
    let unexpected = tally.matching(&[FailOn::Unexpected]);
    if unexpected > 0 {
        writeln!(out, "Rows whose verdict is not the expected one: {unexpected}")?;
    }
    if tally.disagreements > 0 {
        writeln!(out, "Rows whose verdict contradicts the run's recorded_verdict: {}", tally.disagreements)?;
    }
    if !tally.examples.is_empty() {
        writeln!(out, "\nFor example:")?;
    }
    let here = std::env::current_dir().map(|here| format!("{}/", here.display())).unwrap_or_default();
    for (verdict, lines) in &tally.examples {
        for line in lines {
            writeln!(out, "  {verdict:<9} {}", safe(line.strip_prefix(&here).unwrap_or(line)))?;
        }
    }
    writeln!(out, "\nReport: {}", safe(&dir.join(REPORT_FILE).to_string_lossy()))?;
    writeln!(out, "Query:  duckdb -c {}", safe(&shell_quoted(&query(dir))))?;
    out.flush()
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
