//! Tests and intervals for rates of violation, and a test for a shift in a measurement.

use serde::Serialize;

/// The standard normal quantile that leaves 2.5% above it.
const Z_95: f64 = 1.959_963_984_540_054;

/// Violations among the runs that were decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Rate {
    /// Runs with a violation.
    pub violations: u64,
    /// Those, and the runs that passed.
    pub runs: u64,
}

impl std::ops::AddAssign for Rate {
    fn add_assign(&mut self, more: Rate) {
        self.violations += more.violations;
        self.runs += more.runs;
    }
}

impl Rate {
    /// From 0 to 1; 0 if there are no runs.
    pub fn share(self) -> f64 {
        self.violations as f64 / self.runs.max(1) as f64
    }

    /// Wilson's 95% score interval.
    pub fn interval(self) -> [f64; 2] {
        if self.runs == 0 {
            return [0.0, 1.0];
        }
        let (runs, share, z2) = (self.runs as f64, self.share(), Z_95 * Z_95);
        let centre = (runs * share + z2 / 2.0) / (runs + z2);
        let reach = Z_95 * (runs * share * (1.0 - share) + z2 / 4.0).sqrt() / (runs + z2);
        [(centre - reach).clamp(0.0, share), (centre + reach).clamp(share, 1.0)]
    }

    /// Fisher's exact test, one-sided: the chance that this rate is so far above `other` if the true rates are equal.
    ///
    /// Deal all the violations out among all the runs at random. The number that fall on this side has a hypergeometric
    /// distribution, and the answer is its upper tail. Each term is found from its neighbour, outwards from the most
    /// likely one, so that no factorial is needed and nothing overflows.
    pub fn chance_of_exceeding(self, other: Rate) -> f64 {
        let violations = self.violations + other.violations;
        let (fewest, most) = (violations.saturating_sub(other.runs), violations.min(self.runs));
        // The chance of `count + 1` violations on this side, divided by that of `count`.
        let ratio = |count: u64| {
            let ways_up = (violations - count) as f64 * (self.runs - count) as f64;
            ways_up / ((count + 1) as f64 * (other.runs + count + 1 - violations) as f64)
        };
        let mode = ((violations + 1) as f64 * (self.runs + 1) as f64 / (self.runs + other.runs + 2) as f64) as u64;
        let mode = mode.clamp(fewest, most);

        let (mut tail, mut total) = (0.0, 0.0);
        let mut add = |count: u64, weight: f64| {
            total += weight;
            if count >= self.violations {
                tail += weight;
            }
        };
        add(mode, 1.0);
        let mut weight = 1.0;
        for count in mode..most {
            weight *= ratio(count);
            if weight < f64::MIN_POSITIVE {
                break;
            }
            add(count + 1, weight);
        }
        let mut weight = 1.0;
        for count in (fewest..mode).rev() {
            weight /= ratio(count);
            if weight < f64::EPSILON * f64::EPSILON {
                break;
            }
            add(count, weight);
        }
        tail / total
    }
}

/// Whether `chance` is at most `alpha`. A margin keeps rounding from deciding an exact tie, such as 1 in 20.
pub fn is_significant(chance: f64, alpha: f64) -> bool {
    chance <= alpha * (1.0 + 1e-9)
}

/// How many more passing runs, beyond `clean`, the candidate needs for its improvement on `baseline` to be significant
/// at `alpha`.
///
/// `baseline` must have a violation.
pub fn runs_to_settle(baseline: Rate, clean: u64, alpha: f64) -> u64 {
    let settles =
        |more| is_significant(baseline.chance_of_exceeding(Rate { violations: 0, runs: clean + more }), alpha);
    // An upper bound for the bisection. With one violation, the p-value is the baseline's share of all runs, and with
    // more it is smaller.
    let (mut low, mut high) = (0, (baseline.runs as f64 / alpha).min(1e15) as u64);
    while low < high {
        let middle = low.midpoint(high);
        if settles(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

/// The Holm-Bonferroni correction of p-values, for many tests at once. If nothing changed, the chance that any
/// corrected value is below a threshold is at most that threshold.
pub fn holm(chances: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..chances.len()).collect();
    order.sort_by(|&a, &b| chances[a].total_cmp(&chances[b]));
    let (mut adjusted, mut highest) = (vec![0.0; chances.len()], 0.0_f64);
    for (rank, test) in order.into_iter().enumerate() {
        highest = highest.max(chances[test] * (chances.len() - rank) as f64).min(1.0);
        adjusted[test] = highest;
    }
    adjusted
}

/// The p-value of `after` being larger than `before`. `None` if a sample is empty or all values are equal, since then
/// there is nothing to test.
///
/// This is a quantile test, like Mood's median test. It pools the samples, picks a cut, and applies Fisher's test to
/// the counts above the cut. That is exact even for a few runs and for ties, of which availability has many. About as
/// many values lie above the cut as `after` has, so a sample that is worse throughout gets the least p-value possible.
/// The cut depends only on the pool, which keeps the test exact.
pub fn chance_of_shift(before: &[f32], after: &[f32]) -> Option<f64> {
    if before.is_empty() || after.is_empty() {
        return None;
    }
    let mut pool = [before, after].concat();
    let cut = *pool.select_nth_unstable_by(before.len(), f32::total_cmp).1;
    let count = |values: &[f32], with_ties: bool| {
        values.iter().filter(|&&value| value > cut || (with_ties && value == cut)).count() as u64
    };
    let divides = |&with_ties: &bool| (1..pool.len() as u64).contains(&count(&pool, with_ties));
    let distance = |&with_ties: &bool| count(&pool, with_ties).abs_diff(after.len() as u64);
    let with_ties = [true, false].into_iter().filter(divides).min_by_key(distance)?;
    let above = |values: &[f32]| Rate { violations: count(values, with_ties), runs: values.len() as u64 };
    Some(above(after).chance_of_exceeding(above(before)))
}
