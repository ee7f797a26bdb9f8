//! Subset sums: the totals that can be made from some of a list of numbers.
//!
//! The sums are kept as runs of consecutive multiples of the numbers' greatest common divisor. For 2, 4 and 20 they are
//! 0 to 6 and 20 to 26, in steps of 2. The small amounts that tests add soon merge into one run, so each number costs
//! one step. In the worst case the runs double with each number, so the caller sets a limit on the work.

/// The integers from `first` to `last`.
#[derive(Clone, Copy)]
struct Run {
    first: u128,
    last: u128,
}

/// With more runs than this, give up.
const MOST_RUNS: usize = 1 << 16;

/// Every sum of some of the numbers, up to a ceiling.
pub(super) struct SubsetSums {
    /// Every sum is a multiple of this, and `runs` count in it.
    unit: u128,
    /// In order, with gaps between them.
    runs: Vec<Run>,
}

impl SubsetSums {
    /// `None` if that takes more steps than `work_left`, from which it takes its own.
    pub fn of(mut numbers: Vec<u128>, ceiling: u128, work_left: &mut usize) -> Option<SubsetSums> {
        numbers.retain(|&number| number > 0 && number <= ceiling);
        numbers.sort_unstable();
        let unit = numbers.iter().copied().reduce(greatest_common_divisor).unwrap_or(1);
        let mut runs = vec![Run { first: 0, last: 0 }];
        for number in numbers {
            *work_left = work_left.checked_sub(runs.len())?;
            runs = with_and_without(&runs, number / unit, ceiling / unit);
            if runs.len() > MOST_RUNS {
                return None;
            }
        }
        Some(SubsetSums { unit, runs })
    }

    /// Whether `sum`, which must not be above the ceiling, is one of them.
    pub fn contains(&self, sum: u128) -> bool {
        let run = self.runs.get(self.runs.partition_point(|run| run.last < sum / self.unit));
        sum.is_multiple_of(self.unit) && run.is_some_and(|run| run.first <= sum / self.unit)
    }
}

/// The union of `runs` and of the same runs moved up by `number`.
fn with_and_without(runs: &[Run], number: u128, ceiling: u128) -> Vec<Run> {
    let moved = runs.iter().map(|run| Run { first: run.first + number, last: run.last + number });
    let mut all: Vec<Run> = runs.iter().copied().chain(moved.filter(|run| run.first <= ceiling)).collect();
    // The stable sort merges two sorted halves in one pass.
    all.sort_by_key(|run| run.first);
    let mut joined: Vec<Run> = Vec::with_capacity(all.len());
    for run in all {
        match joined.last_mut() {
            Some(previous) if run.first <= previous.last + 1 => previous.last = previous.last.max(run.last),
            _ => joined.push(run),
        }
    }
    joined
}

fn greatest_common_divisor(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
