//! A server that answers each message with its payload.

use super::{Fit, Survey, Workload};
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, request};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::value::{Value, Values};

pub(super) fn workload() -> Workload {
    let wrong_echo = Fault::new("wrong-echo", &[Level::Invariant], |run, client| {
        let [sent, received] = ["ping", "pong"].map(|payload| run.draw.values.text(payload));
        let reply = reply(received, &mut run.draw.values);
        run.record(client, 0, request("echo", sent), Some(reply));
    });
    Workload {
        recognise,
        generator: Some(Simulation::new(|_| Server, vec![wrong_echo]).into()),
        ..Workload::of_invariant(kernel::rules::echo(), "echo s, answered with {:echo s}")
    }
}

fn recognise(survey: &Survey) -> Fit {
    let history = survey.history;
    let mut replies = history.ops.iter().filter(|op| op.is_ok());
    survey.fit_if(
        survey.calls_only(&["echo"])
            && replies.any(|op| op.output == op.input || history.values.field(op.output, "echo").is_some()),
    )
}

fn reply(payload: Value, values: &mut Values) -> Value {
    let field = values.text("echo");
    values.map(vec![[field, payload]])
}

struct Server;

impl Simulated for Server {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let payload = format!("message {}", draw.number());
        request("echo", draw.values.text(&payload))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        Some(reply(request.input, values))
    }
}
