//! The scripts in `examples/models` that check one vendor's workload, so that a history of one can be told which fits.

use super::Survey;
use crate::kernel::history::{History, Op};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// How many operations are looked at for one that tells the workload.
const SAMPLE: usize = 200;

struct Shipped {
    file: &'static str,
    workload: &'static str,
    /// A history of it calls no others.
    functions: &'static [&'static str],
    /// Whether an ok operation is one that only this workload has.
    is_telling: fn(&History, &Op) -> bool,
}

const SHIPPED: &[Shipped] = &[
    Shipped {
        file: "tidb_monotonic.star",
        workload: "TiDB's monotonic test",
        functions: &["inc", "read"],
        is_telling: |history, op| calls(history, op, "inc") && history.values.as_map(op.output).is_some(),
    },
    Shipped {
        file: "cockroachdb_monotonic.star",
        workload: "CockroachDB's monotonic test",
        functions: &["add", "read"],
        is_telling: |history, op| history.values.field(op.output, "sts").is_some(),
    },
    Shipped {
        file: "yugabytedb_monotonic.star",
        workload: "YugabyteDB's monotonic test",
        functions: &["inc", "read"],
        is_telling: |history, op| calls(history, op, "inc") && op.input.is_nil() && op.output.is_nil(),
    },
    Shipped {
        file: "mysql_mav.star",
        workload: "MySQL's mav test",
        functions: &["write", "read"],
        is_telling: |history, op| ["a1", "b2", "a2"].iter().all(|name| history.values.field(op.output, name).is_some()),
    },
    Shipped {
        file: "nats_stream.star",
        workload: "NATS's queue test",
        functions: &["publish", "fetch", "next-message", "crash"],
        is_telling: |history, op| calls(history, op, "publish"),
    },
    Shipped {
        file: "etcd_watch.star",
        workload: "Jepsen's watch test of etcd",
        functions: &["write", "watch", "final-watch"],
        is_telling: |history, op| op.f != Value::WRITE && history.values.field(op.output, "log").is_some(),
    },
];

fn calls(history: &History, op: &Op, function: &str) -> bool {
    history.values.as_text(op.f) == Some(function)
}

/// The answer for a history that one of the scripts fits. It names that script.
pub(super) fn refer_to_a_script(survey: &Survey) -> Option<Undecided> {
    let sample = || survey.history.ops.iter().filter(|op| op.is_ok()).take(SAMPLE);
    let fits = |script: &&Shipped| {
        survey.calls_only(script.functions) && sample().any(|op| (script.is_telling)(survey.history, op))
    };
    let Shipped { file, workload, .. } = SHIPPED.iter().find(fits)?;
    let cause =
        format!("no built-in model fits, but it looks like {workload}, and histsweep comes with a script for that");
    Some(
        Undecided::new(Reason::UnsupportedWorkload, cause)
            .or(Remedy::set(Setting::Model, format!("examples/models/{file}"))),
    )
}
