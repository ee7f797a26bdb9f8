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

use super::{Breaches, Key, Rule, bad_initial_value, function};
use crate::kernel::history::Level;
use crate::kernel::model::{initial_bool, initial_field};
use crate::kernel::verdict::Undecided;
use log::Log;

pub(crate) const RULE: Rule = Rule { level: Level::Invariant, admits: Some(steps::admits), scan };

/// The initial value: `{"subscribes":true,"ww-deps":true,"may-lag":true}`, with any of its fields.
struct Settings {
    /// Whether the system may move a key from one consumer to another between operations. Unless the test says, it is
    /// whether any client subscribes.
    subscribes: bool,
    /// Whether the test expects transactions' sends to interleave, which makes cycles among them normal.
    ww_deps: bool,
    /// Whether a test with no closing polls passes though some messages were never polled.
    may_lag: bool,
}

impl Settings {
    fn of(key: &Key) -> Result<Settings, String> {
        let values = &key.history.values;
        let subscribes = initial_field(key.initial, "subscribes", values)?;
        let ww_deps = initial_field(key.initial, "ww-deps", values)?;
        let may_lag = initial_field(key.initial, "may-lag", values)?;
        let fields = key.initial.and_then(|given| values.as_map(given)).map_or(0, <[_]>::len);
        if fields > [subscribes, ww_deps, may_lag].iter().flatten().count() {
            return Err(r#"kafka's initial value is a map like {"subscribes":true,"ww-deps":true}"#.into());
        }
        let subscribes = match subscribes {
            Some(_) => initial_bool(subscribes, values)?,
            None => key.all().any(|(_, op)| function(key.history, op) == "subscribe"),
        };
        Ok(Settings { subscribes, ww_deps: initial_bool(ww_deps, values)?, may_lag: initial_bool(may_lag, values)? })
    }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let settings = Settings::of(key).map_err(bad_initial_value)?;
    let log = Log::of(key, breaches)?;
    key.budget.check_time()?;
    delivery::find_bad_sources(&log, breaches);
    delivery::find_lost_writes(&log, breaches);
    order::find_disorder(&log, settings.subscribes, breaches);
    if !settings.ww_deps {
        cycle::find_cycle(&log, breaches);
    }
    delivery::find_unseen(&log, settings.may_lag, breaches)
}
