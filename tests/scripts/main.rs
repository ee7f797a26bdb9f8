//! Models written in Starlark.

mod meaning;
mod oracle;
mod probing;
mod random;
mod rules;
mod stores;

use histsweep::internals::check::analysis::{Answered, Options};
use histsweep::internals::check::format::{self, table::TableOptions};
use histsweep::internals::check::outcome::Conclusion;
use histsweep::internals::check::reduce;
use histsweep::internals::check::script::Script;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::{Level, Registry, Verdict};
use oracle::{Case, Object};

const REGISTER: &str = include_str!("../../examples/models/cas_register.star");
const CACHE: &str = include_str!("../../examples/models/cache.star");
const LEASE: &str = include_str!("../../examples/models/lease.star");
const REVISIONS: &str = include_str!("../../examples/models/revisions.star");
const QUEUE: &str = r#"
initial = []
def step(queue, op):
    if op.f == "enqueue":
        return [queue + [op.input]]
    return [queue[1:]] if op.pending or op.output == (queue[0] if queue else None) else []
"#;

/// Counts a register's updates, so that it has too many states to try them all, and its hints have to be believed.
const COUNTING: &str = r#"
initial = (None, 0)
def step(state, op):
    value, swaps = state
    if op.f == "read":
        return [state] if op.pending or op.output == value else []
    if op.f == "write":
        return [(op.input, 0)]
    return [(op.input[1], swaps + 1)] if value == op.input[0] else []
"#;

fn cases() -> u64 {
    std::env::var("HISTSWEEP_CASES").map_or(150, |count| count.parse::<u64>().unwrap() / 10)
}

fn run(source: &str, table: &str, level: Level, limits: Limits) -> Result<(Script, Answered), String> {
    let script = Script::load("m.star", source, limits, &Registry::default()).map_err(|mistake| mistake.0)?;
    let verbatim = TableOptions { verbatim: true, ..TableOptions::default() };
    let history = format::read_with(&mut table.as_bytes(), "", None, verbatim, &|| 1, &Budget::default()).unwrap().0;
    let options = Options { levels: vec![level], ..Options::default() };
    let answered = script.answer(script.pose(history, &options), &options, &Budget::start(limits));
    Ok((script, answered))
}

/// The verdict's name, or the message of an error.
fn outcome(source: &str, table: &str) -> String {
    let limits = Limits { max_memory: 16 << 20, timeout: std::time::Duration::from_secs(2), max_states: None };
    match run(source, table, Level::Linearizable, limits)
        .map(|(_, mut run)| run.analysis.results.remove(0).outcome.conclusion)
    {
        Ok(Conclusion::Error(malformed)) => malformed.to_string(),
        Ok(other) => other.verdict().to_string(),
        Err(message) => message,
    }
}

#[test]
fn scripts_agree_with_brute_force_and_their_violations_are_proved() {
    let hinted =
        format!("{COUNTING}def reads(op): return op.f == 'read'\ndef overwrites(op): return op.f == 'write'\n");
    let writes_without_state =
        COUNTING.replace("    value, swaps = state\n", "    value, swaps = (0, 0) if op.f == 'write' else state\n");
    let scripts = [
        (Object::Register, REGISTER),
        (Object::Register, &writes_without_state),
        (Object::Register, &hinted),
        (Object::Queue, QUEUE),
        (Object::Cache, CACHE),
    ];
    for (object, source) in scripts {
        let mut violations = 0;
        for (seed, level) in (0..cases()).zip([Level::Linearizable, Level::Sequential].into_iter().cycle()) {
            let case = Case::random(object, seed);
            let (script, Answered { history, analysis }) =
                run(source, &case.table(), level, Limits::default()).unwrap();
            let result = &analysis.results[0];
            assert_eq!(
                result.verdict(),
                case.verdict(level),
                "{level}: {:?}\n{source}\n{}",
                result.outcome.conclusion,
                case.table()
            );
            if let Some(finding) = result.outcome.conclusion.findings().first() {
                violations += 1;
                let reduction = reduce::reduce(&history, level, finding, script.registry(), &Budget::default());
                assert!(reduction.unwrap().finding.proof.is_some(), "{level}\n{source}\n{}", case.table());
            }
        }
        assert!(violations > cases() / 20 && violations < cases() * 19 / 20, "{violations} of {source}");
    }
}

#[test]
fn a_false_hint_never_gives_a_wrong_verdict() {
    let lies = [
        "reads(op): return True",
        "reads(op): return op.f != 'write'",
        "reads(op): return op.pending",
        "overwrites(op): return op.f != 'read'",
    ];
    let mut errors = 0;
    for (seed, lie) in (0..4 * cases()).zip(lies.iter().cycle()) {
        let case = Case::random(Object::Register, seed);
        let outcome = outcome(&format!("{COUNTING}def {lie}\n"), &case.table());
        if outcome.contains("(op) is True, but step(") {
            errors += 1;
        } else {
            assert_eq!(outcome, case.verdict(Level::Linearizable).name(), "{lie}\n{}", case.table());
        }
    }
    assert!(errors > 0);
}

#[test]
fn a_mistake_names_the_script_its_line_and_the_operation() {
    let table = "client,call,return,f,input,output\n0,1,2,put,5,\n";
    let step = |body: &str| outcome(&format!("initial = 0\ndef step(state, op):\n    {body}\n"), table);
    let cases = [
        (
            step("fail('unknown function', op.f)"),
            "m.star:3: fail: unknown function put, in step(0, op(f=\"put\", input=5, output=None))",
        ),
        (step("return [state + op.f]"), "m.star:3: "),
        (step("return [op.value]"), "m.star:3: "),
        (step("return state"), "step must return a list of states, but returns a value of type int, in step(0, "),
        (step("return True, state"), "write `return [state] if ok else []`"),
        (step("return [step]"), "the result holds a function"),
        (step("x = []; x.append(x); return [x]"), "nested more than 100 deep"),
        (step("return step(state, op)"), "m.star:3: "),
        (
            step("return [[str(n) * 9000 for n in range(1000000)]]"),
            "the script ran away, and took more than a quarter of the memory",
        ),
        (step("for n in range(2000000000): pass"), "the script ran away"),
    ];
    for (message, expected) in cases {
        assert!(message.starts_with("line 2: ") && message.contains(expected), "{message}");
    }
    assert!(outcome("def step(:\n", table).starts_with("m.star:1: "));
    assert!(outcome("load('other.star', 'x')\n", table).starts_with("m.star:1: "));
    assert_eq!(
        outcome("initial = 0\n", table),
        "m.star: a model needs a function step(state, op), or a rule a function check(ops)"
    );
}

#[test]
fn a_script_tells_apart_operations_that_differ_only_in_key_or_client() {
    let owned = "initial = 0\ndef step(state, op):\n    return [state] if op.key == op.client else []\n";
    assert_eq!(outcome(owned, "client,call,return,f,key\n0,1,2,get,0\n1,3,4,get,1\n"), "consistent");
    assert_eq!(outcome(owned, "client,call,return,f,key\n0,1,2,get,0\n1,3,4,get,0\n"), "violation");
}

#[test]
fn the_examples_mean_what_they_say() {
    let lease =
        |answer| outcome(LEASE, &format!("call,return,f,input,output\n1,2,acquire,a,true\n3,4,acquire,b,{answer}\n"));
    assert_eq!([lease("false"), lease("true")], ["consistent", "violation"]);
    let store = |revision| {
        outcome(
            REVISIONS,
            &format!(
                "call,return,f,key,input,output\n1,2,put,a,x,1\n3,4,put,b,y,{revision}\n5,6,get,a,,\"[\"\"x\"\",1]\"\n"
            ),
        )
    };
    assert_eq!([store(2), store(1)], ["consistent", "violation"]);
}

#[test]
fn go_structs_arrive_whole_and_integers_keep_every_digit() {
    let source = "initial = 18446744073709551614\ndef step(state, op):\n    return [state] if op.output['Sum'] == state + op.input['By'] else []\n";
    let with = |sum| {
        outcome(
            source,
            &format!(r#"[{{"ClientId":0,"Input":{{"By":1}},"Call":1,"Output":{{"Sum":{sum}}},"Return":2}}]"#),
        )
    };
    assert_eq!([with(u64::MAX), with(u64::MAX - 1)], [Verdict::Consistent.name(), Verdict::Violation.name()]);
}
