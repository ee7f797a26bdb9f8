//! Models in the user's own types.

use std::fmt;

use histsweep::{Level, TypedModel, TypedRecorder, Verdict};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Stack(Vec<Token>);

/// It prints the same whatever it holds, and cannot be serialized.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Token(u32);

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Token")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Op {
    Push(Token),
    Pop,
    Top,
    Bottom,
}

impl TypedModel for Stack {
    type Op = Op;
    type Output = Option<Token>;

    fn apply(&mut self, op: &Op) -> Option<Token> {
        match op {
            Op::Push(token) => {
                self.0.push(token.clone());
                None
            }
            Op::Pop => self.0.pop(),
            Op::Top => self.0.last().cloned(),
            // The mistake: the stack may be empty.
            Op::Bottom => Some(self.0[0].clone()),
        }
    }

    fn is_read(op: &Op) -> bool {
        *op == Op::Top
    }
}

#[test]
fn values_that_print_alike_are_told_apart() {
    for (popped, expected) in [(2, Verdict::Consistent), (1, Verdict::Violation)] {
        let recorder = TypedRecorder::new(Stack::default());
        recorder.invoke(0, Op::Push(Token(1))).ok(None);
        recorder.invoke(0, Op::Push(Token(2))).ok(None);
        recorder.invoke(1, Op::Top).ok(Some(Token(2)));
        recorder.invoke(1, Op::Pop).ok(Some(Token(popped)));
        let checked = recorder.check();
        assert_eq!(checked.verdict(), expected, "{checked}");
        assert_eq!(checked.to_string().contains("Pop"), expected == Verdict::Violation, "{checked}");
    }
}

#[test]
fn pending_and_failed_calls_the_start_and_the_level_count() {
    let recorder = TypedRecorder::new(Stack(vec![Token(1), Token(2)]));
    drop(recorder.invoke(0, Op::Pop));
    recorder.invoke(1, Op::Pop).fail();
    recorder.invoke(1, Op::Top).ok(Some(Token(1)));
    recorder.check().assert_consistent();
    recorder.invoke(2, Op::Top).ok(Some(Token(2)));
    assert_eq!(recorder.check().verdict(), Verdict::Violation);
    recorder.level(Level::Sequential).check().assert_consistent();
}

#[test]
fn a_model_that_panics_is_an_error() {
    let recorder = TypedRecorder::new(Stack::default());
    recorder.invoke(0, Op::Bottom).ok(None);
    let checked = recorder.check();
    assert_eq!(checked.verdict(), Verdict::Error);
    assert!(checked.to_string().contains("out of bounds"), "{checked}");
}
