//! The violations that `generate` can plant.
//!
//! Each is a short sequence of operations by one client, run while no other operation is in flight. It is written to be
//! a violation whatever the pending operations did.

use super::{Client, Simulator, request};
use crate::kernel::history::Level;
use crate::kernel::value::Value;

/// For a fault that breaks only real time. At a weaker level, other processes' operations could be ordered between its
/// own and explain it.
pub(crate) const TIMED: &[Level] = &[Level::Linearizable];
/// The levels that judge every read, and not only the final ones.
pub(crate) const EVERY_READ: &[Level] = &[Level::Linearizable, Level::Sequential, Level::Causal, Level::Bounded];
/// How many clients read each key at the end.
const FINAL_READERS: usize = 3;

type Script = dyn Fn(&mut Simulator, &mut Client) + Send + Sync;

/// A violation that can be planted, and its name.
pub(crate) struct Fault {
    pub name: &'static str,
    /// The levels that it is sure to break.
    pub levels: &'static [Level],
    pub plant: Box<Script>,
}

impl Fault {
    pub fn new(
        name: &'static str,
        levels: &'static [Level],
        plant: impl Fn(&mut Simulator, &mut Client) + Send + Sync + 'static,
    ) -> Fault {
        Fault { name, levels, plant: Box::new(plant) }
    }
}

/// A read of a value that has been overwritten. Like the next two, it needs an object that implements
/// [`landmark`](super::Simulated::landmark).
pub(crate) fn stale_read() -> Fault {
    Fault::new("stale-read", EVERY_READ, read_between_two_updates)
}

/// A stale read that is final.
pub(crate) fn lost_write() -> Fault {
    Fault::new("lost-write", &[Level::Eventual], |run, client| {
        read_between_two_updates(run, client);
        run.mark_last_final();
    })
}

/// A read of a number that no simulation writes. It follows an update, or the object might have started at that number.
pub(crate) fn garbage_read() -> Fault {
    Fault::new("garbage-read", EVERY_READ, |run, client| {
        let (object, draw) = run.object(0);
        if let Some([update, read]) = object.landmark(draw) {
            run.perform(client, 0, update);
            run.record(client, 0, read, Value::small(-1));
        }
    })
}

/// Makes two updates, and then reads what was there between them.
fn read_between_two_updates(run: &mut Simulator, client: &mut Client) {
    let (object, draw) = run.object(0);
    let Some(([first, _], [second, mut read])) = object.landmark(draw).zip(object.landmark(draw)) else { return };
    run.perform(client, 0, first);
    let stale = run.apply(0, &mut read);
    run.perform(client, 0, second);
    run.record(client, 0, read, stale);
}

/// Ends a history at the level `eventual`: a few clients each make a final read.
pub(super) fn final_reads(run: &mut Simulator, clients: &mut [Client], key: u32) {
    for client in clients.iter_mut().take(FINAL_READERS) {
        run.perform(client, key, request("read", Value::NIL));
        run.mark_last_final();
    }
}
