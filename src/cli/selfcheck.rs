//! `histsweep selfcheck`.

use rayon::prelude::*;

use super::generate::Shape;
use super::options::one_of;
use super::{Exit, Failure, output};
use crate::batch::advice;
use crate::check::checker::Checker;
use crate::check::generate::Settings;
use crate::check::workload::{Registry, generate};
use crate::kernel::history::Level;
use crate::kernel::verdict::Verdict;

/// Generate many histories, with and without faults, and confirm each verdict
///
/// Every violation must also shrink to a counterexample that fails by itself. Exits 1 if any answer is wrong,
/// and 3 if some are unknown.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep selfcheck
  histsweep selfcheck --model queue --seeds 1000 --pending 0.1")]
pub(super) struct Args {
    /// The model [default: every one that `gen` can simulate]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The level [default: each of the model's]
    #[arg(long, value_name = "NAME", value_parser = one_of(Level::ALL, Level::name), hide_possible_values = true)]
    level: Option<Level>,
    /// How many seeds to try, from --seed on
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// Operations or transactions in each history
    #[arg(long, visible_alias = "ops", value_name = "N", default_value_t = 30)]
    operations: u32,
    #[command(flatten)]
    shape: Shape,
}

/// What went wrong with one history, and whether the answer was wrong and not just unknown.
fn complaint(settings: &Settings) -> Result<Option<(String, bool)>, String> {
    let checker = Checker::named(&settings.model);
    let checked = checker.check(generate(settings)?);
    let expected = if settings.fault.is_some() { Verdict::Violation } else { Verdict::Consistent };
    let fails_alone = |reduction: &crate::check::reduce::Reduction| {
        checker.check(reduction.counterexample.clone()).verdict() == Verdict::Violation
    };
    let (cause, is_wrong) = match checked.verdict() {
        verdict if verdict != expected => (format!("expected {expected}, got {checked}"), verdict != Verdict::Unknown),
        Verdict::Violation if !checked.reduction.as_ref().is_some_and(fails_alone) => {
            ("the counterexample does not fail by itself".into(), true)
        }
        _ => return Ok(None),
    };
    let fault = settings
        .fault
        .as_ref()
        .map_or(String::new(), |fault| format!(" --fault {fault} --fault-at {}", settings.fault_at));
    let level = settings.level.map_or("", Level::name);
    Ok(Some((
        format!(
            "--model {} --level {level} --operations {} --seed {}{fault}: {cause}",
            settings.model, settings.operations, settings.seed
        ),
        is_wrong,
    )))
}

pub(super) fn run(args: Args, _: &Registry) -> Result<Exit, Failure> {
    // Only the built-in models have generators.
    let (registry, base) = (Registry::default(), args.shape.settings());
    advice::validate(&registry, args.model.as_deref(), args.level.as_slice()).map_err(Failure::Usage)?;
    let (mut total, mut wrong, mut unknown) = (0, 0, 0);
    for workload in registry.workloads() {
        let is_wanted = match &args.model {
            Some(model) => model == workload.name(),
            None => workload.generator.is_some(),
        };
        if !is_wanted {
            continue;
        }
        for &level in workload.levels().iter().filter(|&&level| args.level.is_none_or(|wanted| wanted == level)) {
            for fault in [None].into_iter().chain(workload.faults(level).into_iter().map(Some)) {
                let settings = |nth: u32| Settings {
                    model: workload.name().to_string(),
                    level: Some(level),
                    operations: args.operations,
                    fault: fault.map(str::to_owned),
                    fault_at: [1.0, 0.5, 0.0][nth as usize % 3],
                    seed: base.seed.wrapping_add(nth.into()),
                    ..base.clone()
                };
                let complaints =
                    (0..args.seeds).into_par_iter().filter_map(|nth| complaint(&settings(nth)).transpose());
                for (text, is_wrong) in complaints.collect::<Result<Vec<_>, _>>().map_err(Failure::Usage)? {
                    output::print(output::safe_lines(&text))?;
                    *if is_wrong { &mut wrong } else { &mut unknown } += 1;
                }
                total += u64::from(args.seeds);
            }
        }
    }
    output::print(format_args!(
        "{total} histories: {} as expected, {wrong} wrong, {unknown} unknown",
        total - wrong - unknown
    ))?;
    Ok(if wrong > 0 {
        Exit::Negative
    } else if unknown > 0 {
        Exit::Unknown
    } else {
        Exit::Success
    })
}
