//! The functions that every script can call: Starlark's standard ones, and `set`, `sum` and `print`.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use starlark::environment::{Globals, GlobalsBuilder, LibraryExtension};
use starlark::eval::Evaluator;
use starlark::values::float::StarlarkFloat;
use starlark::values::list::AllocList;
use starlark::values::{FrozenValue, Heap, Value as Starlark, ValueLike};
use starlark::{PrintHandler, starlark_module};

use crate::kernel::printable::safe;

/// A search calls `step` millions of times, so what a script prints has to end somewhere.
const MOST_PRINTED_LINES: usize = 1000;
const MOST_PRINTED_CHARACTERS: usize = 2000;

pub(super) static GLOBALS: LazyLock<Globals> = LazyLock::new(|| builder().with(super::rule::answers).build());

/// The built-in functions, to which a kind of script may add its own.
pub(super) fn builder() -> GlobalsBuilder {
    GlobalsBuilder::extended_by(&[LibraryExtension::SetType, LibraryExtension::Print]).with(summation)
}

#[starlark_module]
fn summation(builder: &mut GlobalsBuilder) {
    /// The total of some numbers.
    fn sum<'v>(
        #[starlark(require = pos)] numbers: Starlark<'v>,
        start: Option<Starlark<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Starlark<'v>> {
        let mut total = heap.alloc(0);
        // Rounding would make the total depend on the order of the floats, so they are added last, least first.
        let mut floats = Vec::new();
        for number in start.into_iter().chain(numbers.iterate(heap)?) {
            match number.downcast_ref::<StarlarkFloat>() {
                Some(float) => floats.push(float.0),
                None => total = total.add(number, heap)?,
            }
        }
        floats.sort_by(f64::total_cmp);
        for float in floats {
            total = total.add(heap.alloc(float), heap)?;
        }
        Ok(total)
    }
}

/// The set of `elements`. The interpreter offers no way to make one but to call `set`.
pub(super) fn set_of<'v>(elements: &[Starlark<'v>], evaluator: &mut Evaluator<'v, '_, '_>) -> Starlark<'v> {
    static SET: LazyLock<FrozenValue> =
        LazyLock::new(|| GLOBALS.iter().find(|(name, _)| *name == "set").expect("it is built in").1);
    let elements = evaluator.heap().alloc(AllocList(elements.iter().copied()));
    // This fails only where the call has passed a limit, and then the script's own function fails at once too.
    evaluator.eval_function(SET.to_value(), &[elements], &[]).unwrap_or(elements)
}

/// Writes what one script prints to standard error, under the script's name.
pub(super) struct Printer {
    script: String,
    lines: AtomicUsize,
}

impl Printer {
    pub fn new(script: &str) -> Printer {
        Printer { script: safe(script).into_owned(), lines: AtomicUsize::new(0) }
    }

    pub fn silent() -> Printer {
        Printer { script: String::new(), lines: AtomicUsize::new(MOST_PRINTED_LINES + 1) }
    }
}

impl PrintHandler for Printer {
    fn println(&self, text: &str) -> starlark::Result<()> {
        let line = match self.lines.fetch_add(1, Relaxed) {
            ..MOST_PRINTED_LINES => format!("{:.MOST_PRINTED_CHARACTERS$}", safe(text)),
            MOST_PRINTED_LINES => format!("only the first {MOST_PRINTED_LINES} calls of print are shown"),
            _ => return Ok(()),
        };
        // A reader that has closed the pipe is no reason to fail the script.
        let _ = writeln!(std::io::stderr(), "{}: {line}", self.script);
        Ok(())
    }
}
