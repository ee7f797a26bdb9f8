//! Kafka and systems like it: each key is a log that clients send to and poll from. These are the checks of
//! `jepsen.tests.kafka`.
//!
//! | File | Holds |
//! |---|---|
//! | `steps` | The shapes of the operations |
//! | `log` | Each message, who sent and polled it, and its place in its key's log |
//! | `delivery` | Messages that were polled and should not have been, or the reverse |
//! | `order` | A client's polls and sends that skip or go back |
//! | `cycle` | Transactions that polled each other's sends |
//! | `grounds` | Cutting operations down to the few messages that show a breach |

mod cycle;
mod delivery;
mod grounds;
mod log;
mod order;
pub(crate) mod steps;

use super::{Breaches, Key, Rule, bad_initial_value};
use crate::kernel::history::Level;
use crate::kernel::model::{initial_bool, initial_field};
use crate::kernel::verdict::Undecided;
use log::Log;

pub(crate) const RULE: Rule = Rule { level: Level::Invariant, admits: Some(steps::admits), scan };

/// The fields of the initial value, such as `{"ww-deps":true}`.
pub(crate) const SUBSCRIBES: &str = "subscribes";
pub(crate) const WW_DEPS: &str = "ww-deps";
pub(crate) const MAY_LAG: &str = "may-lag";
pub(crate) const ABORTS_ADVANCE: &str = "aborts-advance";
pub(crate) const CUT_SHORT: &str = "cut-short";
const FIELDS: [&str; 5] = [SUBSCRIBES, WW_DEPS, MAY_LAG, ABORTS_ADVANCE, CUT_SHORT];

struct Settings {
    /// If true, a client is taken to subscribe until it assigns. If false, a `subscribe` is treated as an `assign`.
    subscribes: Option<bool>,
    /// Whether the test expects transactions' sends to interleave, which makes cycles among them normal.
    ww_deps: bool,
    /// Whether a test with no closing polls passes though some messages were never polled.
    may_lag: bool,
    /// Whether a consumer goes on after the messages that an aborted transaction polled, and does not poll them again.
    aborts_advance: bool,
    /// Whether the run died, so that its closing polls may be missing or unfinished.
    cut_short: bool,
}

impl Settings {
    fn of(key: &Key) -> Result<Settings, String> {
        let values = &key.history.values;
        let fields = key.initial.and_then(|given| values.as_map(given)).unwrap_or_default();
        if !fields.iter().all(|&[name, _]| values.as_text(name).is_some_and(|name| FIELDS.contains(&name))) {
            return Err(format!("kafka's initial value is a map with any of the fields {}", FIELDS.join(", ")));
        }
        let stated = |name| initial_field(key.initial, name, values);
        let is_set = |name| initial_bool(stated(name)?, values);
        Ok(Settings {
            subscribes: if stated(SUBSCRIBES)?.is_some() { Some(is_set(SUBSCRIBES)?) } else { None },
            ww_deps: is_set(WW_DEPS)?,
            may_lag: is_set(MAY_LAG)?,
            aborts_advance: is_set(ABORTS_ADVANCE)?,
            cut_short: is_set(CUT_SHORT)?,
        })
    }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let settings = Settings::of(key).map_err(bad_initial_value)?;
    let log = Log::of(key, breaches)?;
    key.budget.check_time()?;
    delivery::find_bad_sources(&log, breaches);
    delivery::find_lost_writes(&log, settings.cut_short, breaches);
    let order = order::find_disorder(&log, &settings, breaches);
    if !settings.ww_deps {
        cycle::find_cycle(&log, breaches);
    }
    delivery::find_unseen(&log, &settings, breaches).and(order)
}
