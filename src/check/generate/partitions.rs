//! What a network that partitions does to requests: bursts of timeouts, late effects and long latency tails.

use fastrand::Rng;

use super::Settings;

/// A run has this many stretches of equal length, and every second one is a partition.
const STRETCHES: u64 = 10;
/// The share of operations that time out during a partition.
const TIMEOUT_SHARE: f64 = 0.1;
/// The turns that a client waits for an answer before it gives up. An undisturbed operation takes two.
const PATIENCE: u32 = 20;
/// The most operations that can begin between a timeout and its late effect.
const LATEST_EFFECT: u32 = 200;

/// What becomes of one request.
#[derive(Clone, Copy, Default)]
pub(super) struct Passage {
    /// The turns that its client sits out before the request arrives.
    pub request_delay: u32,
    /// The turns that it sits out before the answer or the timeout.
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
    /// The passage of the operation that begins after `started` others. Without partitions it is undisturbed, and
    /// nothing is drawn, so that a seed gives the history that it always gave.
    pub fn draw(settings: &Settings, started: u32, rng: &mut Rng) -> Passage {
        if !settings.partitions {
            return Passage::default();
        }
        let stretch = u64::from(started) * STRETCHES / u64::from(settings.operations.max(1));
        if stretch.is_multiple_of(2) || rng.f64() >= TIMEOUT_SHARE {
            return Passage { request_delay: delay(rng), reply_delay: delay(rng), timeout: None };
        }
        let timeout = match rng.u8(..4) {
            0 | 1 => Timeout::RequestLost,
            2 => Timeout::ReplyLost,
            _ => Timeout::Late(rng.u32(1..=LATEST_EFFECT)),
        };
        Passage { request_delay: delay(rng), reply_delay: PATIENCE, timeout: Some(timeout) }
    }
}

/// A Pareto tail: a quarter of the delays last a turn or more, and one in a hundred lasts nine.
fn delay(rng: &mut Rng) -> u32 {
    let turns = (1.0 - rng.f64()).sqrt().recip() - 1.0;
    (turns as u32).min(PATIENCE)
}
