//! A script means what a reader of it would think.

use histsweep::Level;
use histsweep::internals::kernel::budget::Limits;

use super::{outcome, run};

const MAP: &str = r#"
initial = {}
def step(m, op):
    if op.f == "put":
        m[op.key] = op.input
        return [m]
    return [m] if op.pending or op.output == [m[k] for k in sorted(m)] else []
"#;

#[test]
fn a_dict_keeps_the_order_of_insertion() {
    let oldest = r#"
initial = {"z": 0, "y": 0}
def step(m, op):
    if op.f == "put":
        m[op.input] = m.pop(op.input, 0)
        return [m]
    return [m] if op.output == m.keys() else []
"#;
    let listing =
        |keys| outcome(oldest, &format!("call,return,f,input,output\n1,2,put,a,\n3,4,put,z,\n5,6,list,,{keys}\n"));
    assert_eq!(listing(r#""[""y"",""a"",""z""]""#), "consistent");
    assert_eq!(listing(r#""[""a"",""y"",""z""]""#), "violation");
}

#[test]
fn puts_in_any_order_lead_to_one_state_where_the_script_cannot_tell() {
    // Told apart by their order, these nine puts would lead to 362,880 states.
    let puts: String = (1..=9).map(|key| format!("{key},1,2,put,{key},5,\n")).collect();
    let table = format!("client,call,return,f,key,input,output\n{puts}0,3,4,scan,,,[]\n");
    let limits = Limits { max_states: Some(100_000), ..Limits::default() };
    let (_, answered) = run(MAP, &table, Level::Linearizable, limits).unwrap();
    assert_eq!(answered.analysis.results[0].verdict().name(), "violation");
}

#[test]
fn an_operation_with_no_key_is_not_checked_apart_from_those_with_one() {
    let scan = |rows| format!("call,return,f,key,input,output\n1,2,put,a,7,\n3,4,scan,,,{rows}\n");
    assert_eq!([outcome(MAP, &scan("[7]")), outcome(MAP, &scan("[]"))], ["consistent", "violation"]);

    let blind_to_keys = "initial = 0\ndef step(state, op):\n    return [state]\n";
    let refusal = outcome(blind_to_keys, &scan("[]"));
    assert!(refusal.starts_with("line 3: this scan has no key") && refusal.contains("partition(op)"), "{refusal}");
    assert_eq!(outcome(&format!("{blind_to_keys}def partition(op): return op.key\n"), &scan("[]")), "consistent");
}

#[test]
fn an_operation_is_quoted_with_its_own_key_whatever_its_partition() {
    let table = "call,return,f,key,input,output\n1,2,put,1,7,\n";
    for object in ["None", "op.key + 10"] {
        let source = format!("{MAP}def partition(op): return {object}\n");
        let history = run(&source, table, Level::Linearizable, Limits::default()).unwrap().1.history;
        assert_eq!(history.describe(&history.ops[0]), "put 7 on key 1");
    }
}

#[test]
fn a_state_comes_back_as_it_was_returned() {
    let awkward =
        r#"[None, True, -1, 2147483648, -(1 << 100), 1.5, "a\x00\x00b", "", (), (1,), {(1, 2): {}}, set([2, 1])]"#;
    let source = format!(
        "initial = None\ndef step(state, op):\n    if op.f == 'put':\n        return [{awkward}]\n    \
         return [state] if repr(state) == repr({awkward}) and sum([1, 2], 0.5) == 3.5 else []\n"
    );
    assert_eq!(outcome(&source, "call,return,f\n1,2,put\n3,4,get\n"), "consistent");
}

#[test]
fn a_step_that_ignores_the_state_needs_no_hint() {
    let register = "initial = 0\ndef step(value, op):\n    if op.f == 'write':\n        return [op.input]\n    \
                    return [value] if op.output == value else []\n";
    // Too many values to try each, and too many concurrent writes to try each order.
    let earlier: String = (100..300).map(|value| format!("{value},{value},write,{value},\n")).collect();
    let concurrent: String = (1..=24).map(|value| format!("400,401,write,{value},\n")).collect();
    let table = format!("call,return,f,input,output\n{earlier}{concurrent}402,403,read,,299\n");
    let limits = Limits { max_states: Some(100_000), ..Limits::default() };
    let (_, answered) = run(register, &table, Level::Linearizable, limits).unwrap();
    assert_eq!(answered.analysis.results[0].verdict().name(), "violation");
}

#[test]
fn a_step_that_uses_the_state_is_never_taken_for_an_overwrite() {
    let adding = "def step(total, op):\n    if op.f == 'add':\n        return [(total or 0) + op.input]\n    \
                  return [total] if op.output == total else []\n";
    let adds: String = (1..=200).map(|amount| format!("{amount},{amount},add,{amount},\n")).collect();
    let table = format!("call,return,f,input,output\n{adds}300,301,read,,20100\n");
    let replaced = "def step(total, op): return [1]\n";
    for source in [
        format!("initial = 0\n{adding}"),
        format!("initial = 0\ntotal = 5\n{adding}"),
        format!("initial = 0\n{}\n{replaced}step = add\n", adding.replace("step(total", "add(total")),
    ] {
        assert_eq!(outcome(&source, &table), "consistent", "{source}");
    }
}

#[test]
fn a_read_is_quoted_with_its_argument() {
    let table = "call,return,f,input,output\n1,2,read,5,\n";
    let history = run(MAP, table, Level::Linearizable, Limits::default()).unwrap().1.history;
    assert_eq!(history.describe(&history.ops[0]), "read 5 → nil");
}

#[test]
fn a_comment_does_not_make_a_script_use_keys() {
    let source = "# One register for each \"key\".\ninitial = 0\ndef step(value, op):\n    return [value]\n";
    assert!(outcome(source, "call,return,f,key\n1,2,put,x\n3,4,ping,\n").contains("never looks at op.key"));
}
