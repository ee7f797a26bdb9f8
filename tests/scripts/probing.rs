//! What one call of `step` with no state shows of an operation.

use histsweep::internals::check::analysis::Answered;
use histsweep::internals::check::reduce;
use histsweep::internals::kernel::budget::{Budget, Limits};
use histsweep::internals::kernel::verify;
use histsweep::{Level, Verdict};

use super::oracle::{Case, Object};
use super::{REGISTER, cases, outcome, run};

const HEADER: &str = "client,call,return,f,input,output\n";

/// Earlier writes that leave nil. With so many values, effects cannot be found by trying every state.
fn many_writes() -> String {
    let write = |nth: i32| format!("9,{0},{0},write,{1},\n", nth - 1000, nth + 100);
    (0..200).map(write).collect::<String>() + "9,-10,-10,write,null,\n"
}

fn register_with_read(read: &str) -> String {
    format!(
        "initial = None\ndef step(value, op):\n    if op.f == 'write':\n        return [op.input]\n    \
         if op.f == 'cas':\n        return [] if op.input[0] != value else [op.input[1]]\n    {read}\n"
    )
}

#[test]
fn probed_registers_agree_with_brute_force_and_their_violations_are_proved() {
    let reads = [
        "return [value] if op.pending or value == op.output else []",
        "return [] if not op.pending and (op.output) != (value) else [value]",
        "return [value] if op.pending or [0 for seen in [op.output, 'never'] if seen == value] else []",
        "return [value] if op.pending or (value == None and op.output == None) or value == op.output else []",
    ];
    let mut violations = 0;
    for (seed, read) in (0..cases()).zip(reads.iter().cycle()) {
        let case = Case::random(Object::Register, seed);
        let table = case.table().replace(HEADER, &format!("{HEADER}{}", many_writes()));
        let (level, source) = (Level::Linearizable, register_with_read(read));
        let (script, Answered { history, analysis }) = run(&source, &table, level, Limits::default()).unwrap();
        assert_eq!(analysis.results[0].verdict(), case.verdict(level), "{read}\n{}", case.table());

        let Some(finding) = analysis.results[0].outcome.conclusion.findings().first() else { continue };
        violations += 1;
        let catalogue = script.registry().catalogue();
        let reduction = reduce::reduce(&history, level, finding, script.registry(), &Budget::default()).unwrap();
        let derived = verify::derive(&history, level, &reduction.derivation, catalogue).unwrap();
        let proof = reduction.finding.proof.expect("every violation has a proof");
        assert_eq!(verify::check(&derived, level, &proof, catalogue), Ok(Verdict::Violation));
    }
    assert!(violations > cases() / 20, "{violations}");
}

#[test]
fn a_read_is_not_taken_to_need_a_state_that_it_is_only_compared_with() {
    let after = |rows: &str| format!("{HEADER}{}{rows}", many_writes());
    let read_of_two = after("0,1,2,write,1,\n0,3,4,read,,2\n");
    for read in [
        "value = (value or 0) + 1\n    return [value - 1] if op.output == value else []",
        "seen = [op.output - 1]\n    is_same = [value] == seen\n    seen[0] = 5\n    return [value] if is_same else []",
        "return [1] if [0 for value in [2] if value == op.output] and value == 1 else []",
    ] {
        assert_eq!(outcome(&register_with_read(read), &read_of_two), "consistent", "{read}");
    }
    let recursive = "initial = None
def step(value, op, is_inner = False):
    if op.f == 'write':
        return [op.input]
    if is_inner:
        return [1] if value == op.output else []
    return step(2, op, True) if value != 5 else []
";
    assert_eq!(outcome(recursive, &read_of_two), "consistent");
}

#[test]
fn an_integer_equals_a_float() {
    for rows in ["0,1,2,write,1.5,\n0,3,4,write,7.0,\n0,5,6,read,,7\n", "0,1,2,write,7,\n0,5,6,read,,7.0\n"] {
        assert_eq!(outcome(REGISTER, &format!("{HEADER}{}{rows}", many_writes())), "consistent", "{rows}");
    }
    let halving = REGISTER.replace("return [op.input]", "return [op.input and op.input / 2]");
    assert_eq!(outcome(&halving, &format!("{HEADER}{}0,1,2,write,14,\n0,5,6,read,,7\n", many_writes())), "consistent");
}
