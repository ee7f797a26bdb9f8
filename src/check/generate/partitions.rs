//! Simulates network partitions in a generated history: bursts of timeouts, late effects and long latency tails.
//!
//! Time is counted in turns. On each of its turns a client either sends a request, gets its answer, or waits.

use fastrand::Rng;

use super::Settings;

/// A run has this many phases of equal length, and every second one is a partition.
const PHASES: u64 = 10;
/// The share of operations that time out during a partition.
const TIMEOUT_SHARE: f64 = 0.1;
/// The turns that a client waits for an answer before it gives up. An undisturbed operation takes two.
const TIMEOUT_TURNS: u32 = 20;
/// The most operations that can begin between a timeout and its late effect.
const LATEST_EFFECT: u32 = 200;

/// What the network does to one request.
#[derive(Clone, Copy, Default)]
pub(super) struct Passage {
    /// The turns that pass before the request reaches the server.
    pub request_delay: u32,
    /// The turns that then pass before the answer or the timeout.
    pub reply_delay: u32,
    pub timeout: Option<Timeout>,
}

/// Why a client heard nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    RequestLost,
    ReplyLost,
    /// The request arrives after the timeout, once this many more operations have begun.
    Late(u32),
}

impl Passage {
    /// Chooses what happens to the operation that begins after `started` others. Without partitions it draws no random
    /// number, so that a seed keeps giving the same history.
    pub fn draw(settings: &Settings, started: u32, rng: &mut Rng) -> Passage {
        if !settings.partitions {
            return Passage::default();
        }
        let phase = u64::from(started) * PHASES / u64::from(settings.operations.max(1));
        if phase.is_multiple_of(2) || rng.f64() >= TIMEOUT_SHARE {
            return Passage { request_delay: delay(rng), reply_delay: delay(rng), timeout: None };
        }
        let timeout = match rng.u8(..4) {
            0 | 1 => Timeout::RequestLost,
            2 => Timeout::ReplyLost,
            _ => Timeout::Late(rng.u32(1..=LATEST_EFFECT)),
        };
        Passage { request_delay: delay(rng), reply_delay: TIMEOUT_TURNS, timeout: Some(timeout) }
    }
}

/// A Pareto tail: a quarter of the delays last a turn or more, and one in a hundred lasts nine.
fn delay(rng: &mut Rng) -> u32 {
    let turns = (1.0 - rng.f64()).sqrt().recip() - 1.0;
    (turns as u32).min(TIMEOUT_TURNS)
}
