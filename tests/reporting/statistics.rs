//! The numbers behind a comparison.

use histsweep::internals::batch::compare::class::{Findings, classify};
use histsweep::internals::batch::compare::statistics::{Rate, holm, runs_to_settle};
use histsweep::internals::batch::compare::{Class, Question, Survey, natural_order};

use crate::support::runs;

fn rate(violations: u64, runs: u64) -> Rate {
    Rate { violations, runs }
}

#[track_caller]
fn assert_close(found: f64, wanted: f64) {
    assert!((found - wanted).abs() <= 1e-6 * wanted + 1e-300, "{found} is not {wanted}");
}

/// From `scipy.stats.fisher_exact(table, alternative="greater")` in SciPy 1.17.
#[test]
fn fishers_test_matches_scipy() {
    for (violations, runs, other_violations, other_runs, chance) in [
        (10, 16, 0, 16, 1.241314826458e-04),
        (6, 20, 0, 20, 1.009801009801e-02),
        (1, 1, 0, 1, 0.5),
        (0, 5, 3, 5, 1.0),
        (3, 10, 3, 10, 6.857585139319e-01),
        (12, 40, 4, 38, 3.092169183542e-02),
        (7, 7, 7, 7, 1.0),
        (130, 1000, 100, 1000, 2.095227419187e-02),
        (5100, 50000, 5000, 50000, 1.494138594512e-01),
        (30, 500000, 10, 500000, 1.110497181192e-03),
        (1, 3, 0, 57, 0.05),
        (90, 100, 10, 100, 3.349587642112e-33),
    ] {
        assert_close(rate(violations, runs).chance_of_exceeding(rate(other_violations, other_runs)), chance);
    }
}

#[test]
fn fishers_test_counts_every_way_to_deal_the_violations() {
    for (runs, other_runs) in (0..7).flat_map(|runs| (0..7).map(move |other_runs| (runs, other_runs))) {
        // Each bit is a run that failed, and this side has the lowest bits.
        let own = |deal: &u32| u64::from((deal & ((1 << runs) - 1)).count_ones());
        for total in 0..=runs + other_runs {
            let deals: Vec<u32> =
                (0..1 << (runs + other_runs)).filter(|deal: &u32| u64::from(deal.count_ones()) == total).collect();
            for violations in total.saturating_sub(other_runs)..=total.min(runs) {
                let as_extreme = deals.iter().filter(|deal| own(deal) >= violations).count();
                let found = rate(violations, runs).chance_of_exceeding(rate(total - violations, other_runs));
                assert_close(found, as_extreme as f64 / deals.len() as f64);
            }
        }
    }
    assert!((rate(1 << 32, 1 << 33).chance_of_exceeding(rate(1 << 32, 1 << 33)) - 0.5).abs() < 1e-4);
}

/// From `scipy.stats.binomtest(k, n).proportion_ci(method="wilson")`.
#[test]
fn intervals_match_scipy() {
    for (violations, runs, low, high) in [
        (0, 1, 0.0, 7.934506856228e-01),
        (0, 16, 0.0, 1.936076805344e-01),
        (10, 16, 3.864104054550e-01, 8.151876744114e-01),
        (16, 16, 8.063923194656e-01, 1.0),
        (1, 1000, 1.765463706261e-04, 5.642558597958e-03),
        (5000, 50000, 9.740108314268e-02, 1.026603754766e-01),
    ] {
        let found = rate(violations, runs).interval();
        assert_close(found[0], low);
        assert_close(found[1], high);
    }
}

/// Found by adding clean runs one at a time until SciPy's test gave at most 0.05.
#[test]
fn runs_to_settle_match_scipy() {
    for (violations, runs, clean, more) in
        [(1, 3, 3, 54), (2, 20, 20, 48), (6, 20, 20, 0), (3, 100, 10, 160), (1, 1, 1, 18)]
    {
        assert_eq!(runs_to_settle(rate(violations, runs), clean, 0.05), more);
    }
}

#[test]
fn holms_correction_steps_down_and_keeps_the_order() {
    let adjusted = holm(&[0.04, 0.01, 0.03, 0.005, 0.9]);
    adjusted.into_iter().zip([0.09, 0.04, 0.09, 0.025, 0.9]).for_each(|(found, wanted)| assert_close(found, wanted));
    assert_eq!(holm(&[0.6, 0.7]), [1.0, 1.0]);
}

/// How often any of `groups` groups is flagged by the rate test, given each version's true rate.
fn flagged(groups: usize, size: usize, rates: [f64; 2]) -> f64 {
    const TRIALS: usize = 1000;
    let mut random = fastrand::Rng::with_seed(7);
    let rows = |version| {
        let both =
            |test: usize| ["pass", "G2-item"].map(|result| runs(1, version, &test.to_string(), result).remove(0));
        (0..groups).map(both).collect::<Vec<_>>()
    };
    let versions = [rows("1"), rows("2")];
    let mut trial = || {
        let mut survey = Survey::new(Question::default());
        for (tests, rate) in versions.iter().zip(rates) {
            for rows in tests.iter().cycle().take(groups * size) {
                survey.add(&rows[usize::from(random.f64() < rate)]);
            }
        }
        let groups = survey.compare().unwrap().comparisons.remove(0).groups;
        groups.iter().any(|group| group.adjusted_p_value.unwrap() <= 0.05)
    };
    (0..TRIALS).filter(|_| trial()).count() as f64 / TRIALS as f64
}

#[test]
fn equal_rates_are_flagged_at_most_one_time_in_twenty() {
    for (groups, size, rate) in [(1, 20, 0.3), (1, 100, 0.1), (1, 100, 0.5), (10, 50, 0.3), (30, 20, 0.5)] {
        let share = flagged(groups, size, [rate; 2]);
        println!("{groups} groups of {size} runs at {rate}: {share}");
        assert!(share <= 0.05, "{groups} groups of {size} runs at {rate}: {share}");
    }
}

#[test]
fn a_real_rise_is_flagged() {
    assert!(flagged(1, 100, [0.1, 0.3]) > 0.9);
}

#[test]
fn every_pair_of_records_has_its_class() {
    let (none, clean, failing) = (rate(0, 0), rate(0, 5), rate(2, 5));
    let class =
        |baseline, candidate, new_kind, higher_rate| classify(Findings { baseline, candidate, new_kind, higher_rate });
    for other in [none, clean, failing] {
        assert_eq!(class(none, other, true, false), Class::NotComparable);
        assert_eq!(class(other, none, false, false), Class::NotComparable);
    }
    assert_eq!(class(clean, clean, false, false), Class::Unchanged);
    assert_eq!(class(clean, failing, false, false), Class::Regressed);
    assert_eq!(class(failing, clean, false, false), Class::Fixed);
    assert_eq!(class(failing, failing, false, false), Class::StillFailing);
    assert_eq!(class(failing, failing, true, false), Class::Regressed);
    assert_eq!(class(failing, failing, false, true), Class::Regressed);
}

#[test]
fn versions_sort_naturally() {
    let ordered: Vec<&str> = include_str!("versions.txt").lines().collect();
    for (i, a) in ordered.iter().enumerate() {
        for (j, b) in ordered.iter().enumerate() {
            assert_eq!(natural_order(a, b), i.cmp(&j), "{a} against {b}");
        }
    }
}
