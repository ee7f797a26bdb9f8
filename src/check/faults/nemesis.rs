//! What a fault injector's events mean, going by the names that real suites give them.
//!
//! `start` and `stop` mean both things: `start-partition` is a fault, and `start-node` heals `stop-node`.

use foldhash::{HashMap, HashSet};

use crate::kernel::value::{Value, Values, View};

const MEASURING: [&str; 10] =
    ["check", "measure", "sample", "log", "stats", "status", "wait", "await", "sleep", "noop"];
const HEALING: [&str; 10] =
    ["heal", "reset", "recover", "restore", "repair", "fix", "fast", "rejoin", "reconnect", "unisolate"];
const RESUMING: [&str; 2] = ["resume", "unpause"];
const KILLING: [&str; 3] = ["kill", "crash", "shutdown"];

/// Things that it is a fault to start.
const DISTURBANCES: [&str; 16] = [
    "partition",
    "clock",
    "packet",
    "skew",
    "delay",
    "slow",
    "latency",
    "loss",
    "flaky",
    "bitflip",
    "corruption",
    "chaos",
    "fault",
    "pause",
    "kill",
    "crash",
];

/// Things that it is a fault to stop.
const PROCESSES: [&str; 16] = [
    "node", "server", "tserver", "master", "db", "kv", "pd", "alpha", "zero", "leader", "primary", "process",
    "service", "replica", "broker", "instance",
];

/// Other things that nemeses do.
const OTHER_ACTIONS: [&str; 20] = [
    "isolate",
    "split",
    "bump",
    "strobe",
    "join",
    "leave",
    "grow",
    "shrink",
    "add",
    "remove",
    "move",
    "wipe",
    "corrupt",
    "truncate",
    "compact",
    "flush",
    "defrag",
    "decommission",
    "reboot",
    "drop",
];

/// What an event does to the faults in force.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Begins,
    Heals,
    None,
}

/// Of several verbs in a name the earliest here counts: `stop-pause` stops.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Verb {
    Start,
    Stop,
    Restart,
    Resume,
    Heal,
    Kill,
    Pause,
    Measure,
    Other,
}

/// The function of a nemesis's event, taken apart.
struct Action {
    name: String,
    /// The first part of `[role f]`. Roles have faults of their own.
    role: String,
    verb: Verb,
    /// Its other words, which say what it acts on.
    subject: Vec<String>,
    effect: Effect,
}

/// The functions of one history's nemesis.
pub(super) struct Actions(HashMap<Value, Action>);

impl Verb {
    fn named(word: &str) -> Option<Verb> {
        match word {
            "start" => Some(Verb::Start),
            "stop" | "end" => Some(Verb::Stop),
            "restart" => Some(Verb::Restart),
            "pause" => Some(Verb::Pause),
            _ if RESUMING.contains(&word) => Some(Verb::Resume),
            _ if HEALING.contains(&word) => Some(Verb::Heal),
            _ if KILLING.contains(&word) => Some(Verb::Kill),
            _ if MEASURING.contains(&word) => Some(Verb::Measure),
            _ => None,
        }
    }
}

impl Action {
    fn of(f: Value, values: &Values) -> Action {
        let (role, function) = match values.view(f) {
            View::List(&[role, function]) => (values.label(role), values.label(function)),
            _ => (String::new(), values.label(f)),
        };
        let name = if role.is_empty() { function.clone() } else { format!("{role}-{function}") };
        let function = function.to_lowercase();
        let mut words: Vec<&str> = function.split(['-', '_', '/', ' ']).collect();
        // A measuring word is a verb only at the front: `truncate-log` is a fault.
        let verbs = (0..words.len()).filter_map(|at| Some((Verb::named(words[at])?, at)));
        let verb = verbs.filter(|&(verb, at)| verb != Verb::Measure || at == 0).min();
        if let Some((_, at)) = verb {
            words.remove(at);
        }
        let subject = words.into_iter().map(|word| usual_word(word).to_owned()).collect();
        Action { name, role, verb: verb.map_or(Verb::Other, |(verb, _)| verb), subject, effect: Effect::None }
    }

    fn mentions(&self, words: &[&str]) -> bool {
        self.subject.iter().any(|word| words.contains(&word.as_str()))
    }

    /// Whether it takes a process down.
    fn is_outage(&self) -> bool {
        matches!(self.verb, Verb::Kill | Verb::Stop) || self.mentions(&KILLING)
    }

    /// Whether the two act on one thing. One that names nothing acts on everything.
    fn shares_subject(&self, other: &Action) -> bool {
        let within = |part: &[String], whole: &[String]| part.iter().all(|word| whole.contains(word));
        within(&self.subject, &other.subject) || within(&other.subject, &self.subject)
    }
}

/// One word for what suites have several for.
fn usual_word(word: &str) -> &str {
    match word {
        "network" | "net" | "isolate" | "split" | "partitions" => "partition",
        "bump" | "strobe" | "clocks" | "time" => "clock",
        "nodes" => "node",
        "servers" => "server",
        other => other,
    }
}

impl Actions {
    /// Takes the functions of all the events, in order, since one name alone may not tell what it does.
    pub(super) fn of(functions: impl Iterator<Item = Value>, values: &Values) -> Actions {
        let mut seen = HashSet::default();
        let mut all: Vec<(Value, Action)> = Vec::new();
        for f in functions {
            if seen.insert(f) {
                all.push((f, Action::of(f, values)));
            }
        }
        let mut first_use: HashMap<(&str, Verb, &[String]), usize> = HashMap::default();
        for (order, (_, action)) in all.iter().enumerate() {
            first_use.entry((&action.role, action.verb, &action.subject)).or_insert(order);
        }
        let effect = |action: &Action| {
            effect(action, all.len() == 1, |verb| first_use.get(&(&*action.role, verb, &*action.subject)).copied())
        };
        let effects: Vec<Effect> = all.iter().map(|(_, action)| effect(action)).collect();
        Actions(all.into_iter().zip(effects).map(|((f, action), effect)| (f, Action { effect, ..action })).collect())
    }

    pub(super) fn name(&self, f: Value) -> &str {
        &self.0[&f].name
    }

    pub(super) fn effect(&self, f: Value) -> Effect {
        self.0[&f].effect
    }

    /// Whether the event `healer` ends the fault that the event `fault` began.
    pub(super) fn ends(&self, healer: Value, fault: Value) -> bool {
        let (healer, fault) = (&self.0[&healer], &self.0[&fault]);
        if !healer.role.is_empty() && healer.role != fault.role {
            return false;
        }
        match healer.verb {
            Verb::Start | Verb::Restart if fault.verb == Verb::Start => healer.subject.is_empty() && fault.is_outage(),
            Verb::Start | Verb::Restart => fault.is_outage() && healer.shares_subject(fault),
            Verb::Resume if fault.verb == Verb::Pause => healer.shares_subject(fault),
            Verb::Resume => fault.mentions(&["pause"]),
            // The bare `reset` is the old clock nemesis's.
            _ if healer.name == "reset" => fault.mentions(&["clock"]),
            _ if healer.subject.is_empty() => true,
            // As `stop-pause` ends `pause`.
            _ if healer.subject.iter().any(|word| Verb::named(word) == Some(fault.verb)) => true,
            _ => !fault.subject.is_empty() && healer.shares_subject(fault),
        }
    }
}

/// `first_use` tells whether, and how early, the history has a verb with this action's role and subject.
fn effect(action: &Action, is_only_action: bool, first_use: impl Fn(Verb) -> Option<usize>) -> Effect {
    let starting_is_the_fault = || {
        let (start, stop) = (first_use(Verb::Start), first_use(Verb::Stop));
        let is_taken_down = first_use(Verb::Kill).is_some();
        if action.subject.is_empty() {
            // A nemesis that only knows `start` and `stop`. Any other ends its run with a `start` that heals.
            let start_heals = is_taken_down && first_use(Verb::Restart).is_none();
            (stop.is_some() && !start_heals) || is_only_action
        } else if action.mentions(&DISTURBANCES) || first_use(Verb::Other).is_some() {
            true
        } else if is_taken_down || action.mentions(&PROCESSES) {
            false
        } else {
            start.is_some_and(|start| stop.is_none_or(|stop| start < stop))
        }
    };
    match action.verb {
        Verb::Start if starting_is_the_fault() => Effect::Begins,
        Verb::Stop if !action.subject.is_empty() && !starting_is_the_fault() => Effect::Begins,
        Verb::Start | Verb::Stop | Verb::Restart | Verb::Resume | Verb::Heal => Effect::Heals,
        Verb::Kill | Verb::Pause | Verb::Other => Effect::Begins,
        Verb::Measure => Effect::None,
    }
}

/// A better name for a bare `start` whose value is `value`. It repeats nothing of the value, which names hosts.
pub(super) fn telling_name(value: Value, values: &Values) -> Option<&'static str> {
    let word = match values.view(value) {
        View::Text(text) => text,
        View::List(&[first, ..]) => values.as_text(first)?,
        // What was done to each node.
        View::Map(&[[_, done], ..]) => {
            values.as_text(values.as_items(done).and_then(<[Value]>::first).copied().unwrap_or(done))?
        }
        _ => return None,
    };
    match word {
        "isolated" => Some("start-partition"),
        _ if word.starts_with("Cut off") => Some("start-partition"),
        "paused" => Some("start-pause"),
        "killed" => Some("start-kill"),
        _ => None,
    }
}

/// The function `f` without whatever in it may name a host: `[:kill "n1.corp"]` and `:kill-n1` become `kill`.
pub(super) fn without_hosts(f: Value, values: &mut Values) -> Value {
    let is_plain = |name: &&str| name.chars().all(|it| it.is_ascii_alphabetic() || "-_/?!".contains(it));
    let plain = |value| values.as_text(value).filter(is_plain);
    match values.as_items(f) {
        _ if f.is_nil() || plain(f).is_some() => return f,
        Some(&[role, function]) if plain(role).is_some() && plain(function).is_some_and(names_action) => return f,
        // The rest says what it acts on.
        Some(&[function, ..]) if plain(function).is_some_and(names_action) => return function,
        _ => {}
    }
    let spelled = values.label(f).to_ascii_lowercase();
    let mut known: Vec<&str> = Vec::new();
    for word in spelled.split(|character: char| !character.is_ascii_alphanumeric()) {
        if (names_action(word) || PROCESSES.contains(&word)) && !known.contains(&word) {
            known.push(word);
        }
    }
    values.text(&if known.is_empty() { "fault".to_owned() } else { known.join("-") })
}

/// Whether some word of `name` is something that a nemesis does.
fn names_action(name: &str) -> bool {
    let is_action = |word: &str| {
        Verb::named(word).is_some() || DISTURBANCES.contains(&usual_word(word)) || OTHER_ACTIONS.contains(&word)
    };
    name.to_ascii_lowercase().split(['-', '_', '/']).any(is_action)
}
