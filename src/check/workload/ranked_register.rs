//! Registers that keep the best write: the greatest, the least or the latest.

use super::register_readings::READINGS;
use super::{Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, hints_of};
use crate::kernel;
use crate::kernel::objects::register::{BestOp, BestWins};
use crate::kernel::value::{Value, Values};

pub(super) fn greatest() -> Workload {
    Workload {
        specification: kernel::objects::max_register(),
        hints: hints_of::<kernel::objects::register::BestWins>(),
        aliases: &[],
        summary: "read, write n; the greatest stays".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: READINGS,
        generator: Some(simulation(Best { writes: "write", sign: 1, stamped: false, held: None })),
    }
}

pub(super) fn least() -> Workload {
    Workload {
        specification: kernel::objects::min_register(),
        hints: hints_of::<kernel::objects::register::BestWins>(),
        aliases: &[],
        summary: "read, write n; the least stays".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(Best { writes: "write", sign: -1, stamped: false, held: None })),
    }
}

pub(super) fn latest() -> Workload {
    Workload {
        specification: kernel::objects::lww_register(),
        hints: hints_of::<kernel::objects::register::BestWins>(),
        aliases: &[],
        summary: "read, write [v timestamp]; the latest stays".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(Best { writes: "write", sign: 1, stamped: true, held: None })),
    }
}

pub(super) fn latest_by_key() -> Workload {
    Workload {
        specification: kernel::objects::lww_map(),
        hints: hints_of::<kernel::objects::register::BestWins>(),
        aliases: &[],
        summary: "get, put [v timestamp], for each key".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(Best { writes: "put", sign: 1, stamped: true, held: None })),
    }
}

fn simulation(empty: Best) -> Generator {
    Simulation::new(move |_| empty, vec![faults::stale_read()]).into()
}

/// Keeps the write whose number, or timestamp, is the greatest once multiplied by `sign`.
#[derive(Clone, Copy)]
struct Best {
    writes: &'static str,
    sign: i64,
    stamped: bool,
    held: Option<(i64, Value)>,
}

impl Best {
    fn pair(&self, draw: &mut Draw, value: i64, rank: i64) -> [Request; 2] {
        let input = if self.stamped { draw.pair(value, rank) } else { draw.values.int(rank * self.sign) };
        [request(self.writes, input), request(if self.writes == "put" { "get" } else { "read" }, Value::NIL)]
    }
}

impl Simulated for Best {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let (value, rank) = (draw.number(), draw.fresh() - draw.rng.i64(0..10));
        let [write, read] = self.pair(draw, value, rank);
        if draw.rng.bool() { write } else { read }
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f != self.writes {
            return Some(self.held.map_or(Value::NIL, |held| held.1));
        }
        let [value, rank] = values.as_pair(request.input).unwrap_or([request.input; 2]);
        let rank = values.as_int(rank)? * self.sign;
        if self.held.is_none_or(|held| rank > held.0) {
            self.held = Some((rank, value));
        }
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let fresh = draw.fresh();
        // No later write may repeat the number either.
        draw.drawn += 10;
        Some(self.pair(draw, fresh, fresh))
    }
}

impl Hints for BestWins {
    fn effect(&self, op: &BestOp) -> Effect<Self::State> {
        if let BestOp::Read(_) = op { Effect::Reads } else { Effect::Other }
    }

    fn overrules(&self, winner: &BestOp, loser: &BestOp) -> bool {
        let (BestOp::Write { rank: higher, must_win: false, .. }, BestOp::Write { rank: lower, must_win: false, .. }) =
            (winner, loser)
        else {
            return false;
        };
        if *self == BestWins::Least { lower > higher } else { lower < higher }
    }
}
