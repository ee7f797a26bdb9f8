//! elle-cli's options, so that a line written for it runs unchanged after `histsweep check`.

use std::path::{Path, PathBuf};

use super::Failure;
use super::options::AnalysisArgs;
use super::output;
use crate::kernel::history::Level;
use crate::kernel::transactions::Isolation;

#[derive(clap::Args)]
#[command(next_help_heading = "From elle-cli")]
pub(super) struct ElleArgs {
    /// The same as --json --explain
    #[arg(long, short)]
    pub verbose: bool,
    /// Save a bundle here. If there are several histories, or the directory is not empty, each gets a folder in it
    #[arg(long, short, value_name = "DIR", conflicts_with = "bundle")]
    directory: Option<PathBuf>,
    /// Also check the weakest level that forbids each of these anomalies, such as G1a,G-single
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    anomalies: Vec<String>,
    /// For --model bank: balances may be negative
    #[arg(long, short = 'n', conflicts_with = "initial")]
    allow_negative_balances: bool,
    /// For --model bank: the total of all balances
    #[arg(long, short = 'o', value_name = "N", conflicts_with = "initial")]
    total_amount: Option<i64>,
    #[arg(long, short = 's', hide = true)]
    cycle_search_timeout: Option<String>,
    #[arg(long, short = 'p', hide = true)]
    plot_format: Option<String>,
    #[arg(long, short = 't', hide = true)]
    plot_timeout: Option<String>,
    #[arg(long, short = 'b', hide = true)]
    max_plot_bytes: Option<String>,
    #[arg(long, short = 'g', hide = true)]
    group_size: Option<String>,
    #[arg(long, hide = true)]
    max_transfer: Option<String>,
}

impl ElleArgs {
    /// Puts what these options mean into `analysis`, and names on standard error those that mean nothing here.
    pub(super) fn apply(&self, analysis: &mut AnalysisArgs) -> Result<(), Failure> {
        let is_bank = analysis.model() == Some("bank");
        let options = [
            ("--cycle-search-timeout", self.cycle_search_timeout.is_some()),
            ("--plot-format", self.plot_format.is_some()),
            ("--plot-timeout", self.plot_timeout.is_some()),
            ("--max-plot-bytes", self.max_plot_bytes.is_some()),
            ("--group-size", self.group_size.is_some()),
            ("--max-transfer", self.max_transfer.is_some()),
            ("--allow-negative-balances", self.allow_negative_balances && !is_bank),
            ("--total-amount", self.total_amount.is_some() && !is_bank),
        ];
        let ignored: Vec<&str> = options.iter().filter(|(_, is_ignored)| *is_ignored).map(|(name, _)| *name).collect();
        if !ignored.is_empty() {
            output::warn(format_args!("these options of elle-cli have no effect here: {}", ignored.join(", ")));
        }
        if is_bank && (self.allow_negative_balances || self.total_amount.is_some()) {
            let terms =
                serde_json::json!({"total": self.total_amount, "negative_balances": self.allow_negative_balances});
            analysis.set_initial(terms.to_string());
        }
        self.add_levels_for_anomalies(analysis)
    }

    fn add_levels_for_anomalies(&self, analysis: &mut AnalysisArgs) -> Result<(), Failure> {
        let mut wanted = Vec::new();
        for anomaly in self.anomalies.iter().filter(|anomaly| !anomaly.is_empty()) {
            let unknown = || Failure::Usage(format!("no level forbids {anomaly:?}; ask for a level with --level"));
            wanted.push(weakest_level_forbidding(anomaly).ok_or_else(unknown)?);
        }
        // With no option for levels, elle-cli checks the strongest, which forbids them all.
        if !analysis.has_level_option() {
            return Ok(());
        }
        for level in wanted {
            if !analysis.levels().iter().any(|&asked| implies(asked, level)) {
                analysis.add_level(level);
            }
        }
        Ok(())
    }

    /// Where `--directory` puts the bundle of the history numbered `index` among `files`.
    ///
    /// elle-cli writes into directories that are in use, and replaces its own files there.
    pub(super) fn bundle_directory(&self, files: &[PathBuf], index: usize) -> Option<PathBuf> {
        let directory = self.directory.as_ref()?;
        if files.len() == 1 && (is_bundle(directory) || output::ensure_free_dir(directory, false).is_ok()) {
            return Some(directory.clone());
        }
        let name = |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let own_name = name(&files[index]);
        let is_shared = files.iter().filter(|file| name(file) == own_name).count() > 1;
        let number = if is_shared { format!(".{}", index + 1) } else { String::new() };
        Some(directory.join(format!("{own_name}{number}.evidence")))
    }
}

/// Whether `directory` holds a bundle, or one for each level.
fn is_bundle(directory: &Path) -> bool {
    let has_bundle =
        |directory: &Path| ["manifest.json", "explanation.txt"].iter().all(|name| directory.join(name).exists());
    has_bundle(directory) || Level::ALL.iter().any(|level| has_bundle(&directory.join(level.name())))
}

/// A level that is not about transactions counts as implying any, so that nothing is added to it.
fn implies(stronger: Level, weaker: Level) -> bool {
    Isolation::of(stronger).zip(Isolation::of(weaker)).is_none_or(|(stronger, weaker)| stronger.implies(weaker))
}

/// By Elle's names for anomalies.
fn weakest_level_forbidding(anomaly: &str) -> Option<Level> {
    use Level::*;
    let (name, order) = match anomaly.rsplit_once('-') {
        Some((name, "process")) => (name, 1),
        Some((name, "realtime")) => (name, 2),
        _ => (anomaly, 0),
    };
    // Indexed by `order`: the level for the plain anomaly, for its `-process` form, and for its `-realtime` form.
    let levels: &[Level] = match name {
        "G0" | "duplicate-elements" | "cyclic-versions" => {
            &[ReadUncommitted, StrongSessionReadUncommitted, StrongReadUncommitted]
        }
        "G1" | "G1a" | "G1b" | "G1c" | "dirty-update" | "incompatible-order" | "future-read" => {
            &[ReadCommitted, StrongSessionReadCommitted, StrongReadCommitted]
        }
        "internal" => &[ReadAtomic],
        "lost-update" | "G-cursor" => &[CursorStability],
        "G-single" | "G-single-item" => &[ConsistentView, StrongSessionSnapshotIsolation, StrongSnapshotIsolation],
        "G-nonadjacent" | "G-nonadjacent-item" | "G-SI" | "G-SIa" | "G-SIb" | "GSI" | "GSIa" | "GSIb" => {
            &[SnapshotIsolation, StrongSessionSnapshotIsolation, StrongSnapshotIsolation]
        }
        "G2-item" | "write-skew" => &[RepeatableRead, StrongSessionSerializable, StrictSerializable],
        "G2" => &[Serializable, StrongSessionSerializable, StrictSerializable],
        _ => &[],
    };
    levels.get(order).copied()
}
