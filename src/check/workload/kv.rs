//! A string for each key, under `get`, `put` and `append`.

use super::{Fit, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::object::{Draw, Request, Simulated, Simulation, faults, request};
use crate::check::model::{Effect, Hints, Shape, hints_of};
use crate::kernel;
use crate::kernel::objects::map::{Text, TextOp};
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::objects::kv(),
        hints: hints_of::<kernel::objects::map::Text>(),
        aliases: &[],
        summary: "get, put s, append s, on a string for each key".into(),
        recognise,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(
            Simulation {
                distinct_values: true,
                ..Simulation::new(|_| SimulatedText(String::new()), vec![faults::stale_read()])
            }
            .into(),
        ),
    }
}

fn recognise(survey: &Survey) -> Fit {
    // A map's missing key reads as nil, and this store's as the empty string.
    let reads_empty_text = || survey.results().any(|result| survey.history.values.as_text(result) == Some(""));
    let puts_only_strings = || {
        let mut puts = survey.history.ops.iter().filter(|op| op.f == Value::PUT);
        puts.all(|op| survey.history.values.as_text(op.input).is_some())
    };
    let reads_strings = || survey.gives_back(&["put", "append"], &["get"]);
    survey.fit_if(
        survey.calls_only(&["get", "put", "append"])
            && (survey.calls_any(&["append"]) || (reads_empty_text() && puts_only_strings()))
            && reads_strings(),
    )
}

struct SimulatedText(String);

impl Simulated for SimulatedText {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let f = match draw.rng.u8(..20) {
            0 => "put",
            1..10 => "append",
            _ => return request("get", Value::NIL),
        };
        let piece = format!("{};", draw.number());
        request(f, draw.values.text(&piece))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        match request.f {
            "get" => return Some(values.text(&self.0)),
            "put" => self.0.clear(),
            _ => {}
        }
        self.0.push_str(values.as_text(request.input)?);
        Some(request.input)
    }

    fn landmark(&mut self, draw: &mut Draw) -> Option<[Request; 2]> {
        let piece = format!("{};", draw.fresh());
        Some([request("put", draw.values.text(&piece)), request("get", Value::NIL)])
    }
}

impl Hints for Text {
    fn effect(&self, op: &TextOp) -> Effect<String> {
        match op {
            TextOp::Get(Some(seen)) => Effect::Sees(seen.to_string()),
            TextOp::Get(None) => Effect::Reads,
            TextOp::Put(new) => Effect::Overwrites(new.to_string()),
            TextOp::Append(_) => Effect::Blind,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Text
    }
}
