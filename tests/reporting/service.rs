//! Availability and latency by version.

use histsweep::internals::batch::compare::statistics::chance_of_shift;
use histsweep::internals::batch::compare::{Measure, Question, Survey};
use histsweep::internals::batch::tables::{FunctionRow, VerdictRow};

use crate::support::{Desk, numbered, runs, table};

/// How a version serves.
#[derive(Clone, Copy)]
struct Habits {
    runs: usize,
    /// The share of runs that have an outage.
    outages: f64,
    slowdown: f64,
}

/// Two versions of `tests` tests. A run's operations share its luck: a slow machine, or an outage.
fn simulate(random: &mut fastrand::Rng, tests: usize, sides: [Habits; 2]) -> (Vec<VerdictRow>, Vec<FunctionRow>) {
    let groups = (0..tests).flat_map(|test| [0, 1].map(|side| (format!("test-{test}"), side)));
    let verdicts = numbered(groups.map(|(test, side)| runs(sides[side].runs, &side.to_string(), &test, "pass")));
    let mut functions = Vec::new();
    for row in &verdicts {
        let habits = sides[usize::from(row.version.as_deref() == Some("1"))];
        let machine = habits.slowdown * (random.f64() * 1.2).exp();
        let outage = if random.f64() < habits.outages { 0.1 + 0.5 * random.f64() } else { 0.0 };
        for f in ["read", "write"] {
            let (pending, p50) = ((10_000.0 * outage) as u64, machine * (1.0 + 0.2 * random.f64()));
            functions.push(FunctionRow {
                path: row.path.clone(),
                f: f.into(),
                ok: 10_000 - pending,
                pending,
                p50_ms: Some(p50),
                p95_ms: Some(p50 / (0.05 + 0.5 * random.f64())),
                ..FunctionRow::default()
            });
        }
    }
    (verdicts, functions)
}

fn called_out((verdicts, functions): (Vec<VerdictRow>, Vec<FunctionRow>)) -> Vec<Measure> {
    let mut survey = Survey::new(Question::default());
    survey.services = Some(Default::default());
    for row in &verdicts {
        survey.add(row);
    }
    for row in &functions {
        survey.services.as_mut().unwrap().add_function(row);
    }
    let groups = survey.compare().unwrap().comparisons.remove(0).groups;
    groups.iter().flat_map(|group| &group.functions).flat_map(|it| &it.worse).map(|shift| shift.measure).collect()
}

#[test]
fn like_versions_are_called_out_at_most_once_in_twenty() {
    const TRIALS: usize = 1000;
    let mut random = fastrand::Rng::with_seed(17);
    let designs = [(1, 8, 8, 0.3), (1, 60, 1, 0.05), (1, 40, 3, 0.1), (1, 60, 60, 0.5), (5, 12, 12, 0.2)];
    for (tests, before, after, outages) in designs {
        let sides = [before, after].map(|runs| Habits { runs, outages, slowdown: 1.0 });
        let alarms = (0..TRIALS).filter(|_| !called_out(simulate(&mut random, tests, sides)).is_empty()).count();
        println!("{tests} tests of {before} and {after} runs: {alarms} of {TRIALS}");
        assert!(alarms * 20 <= TRIALS, "{alarms} with {before} and {after} runs");
    }
}

#[test]
fn a_real_fall_is_called_out_and_a_rise_is_not() {
    let mut random = fastrand::Rng::with_seed(17);
    let usual = Habits { runs: 12, outages: 0.1, slowdown: 1.0 };
    let (slow, flaky) = (Habits { slowdown: 3.0, ..usual }, Habits { outages: 1.0, ..usual });
    for (worse, measure) in [(slow, Measure::P50), (flaky, Measure::Availability)] {
        let mut seen =
            |sides| (0..100).filter(|_| called_out(simulate(&mut random, 1, sides)).contains(&measure)).count();
        let (fell, rose) = (seen([usual, worse]), seen([worse, usual]));
        println!("{measure}: {fell} of 100");
        assert!(fell >= 80 && rose == 0, "{measure}: {fell}, {rose}");
    }
}

#[test]
fn the_shift_test_is_exact_over_every_way_to_split_a_pool() {
    for pool in [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 2.0]] {
        let part =
            |mask: u32| (0..pool.len()).filter(|at| mask >> at & 1 == 1).map(|at| pool[at]).collect::<Vec<f32>>();
        for size in 1..pool.len() as u32 {
            let splits = (0..1u32 << pool.len()).filter(|mask| mask.count_ones() == size);
            let chances: Vec<f64> = splits.map(|mask| chance_of_shift(&part(!mask), &part(mask)).unwrap()).collect();
            for chance in &chances {
                let as_extreme = chances.iter().filter(|&other| *other <= chance + 1e-9).count();
                assert!((as_extreme as f64 / chances.len() as f64 - chance).abs() < 1e-9);
            }
        }
    }
}

#[test]
fn compare_and_the_report_show_both_versions_and_say_what_fell() {
    let usual = Habits { runs: 10, outages: 0.0, slowdown: 1.0 };
    let sides = [usual, Habits { slowdown: 10.0, ..usual }];
    let (verdicts, functions) = simulate(&mut fastrand::Rng::with_seed(1), 1, sides);
    let desk = Desk::new();
    table(&desk.results("results", [verdicts]).path("results"), functions);
    desk.run("compare results")
        .says(0, "Availability or latency got worse in 1 test.")
        .says(0, "The median latency of read rose from")
        .says(0, "test-0, list-append write 100% 0%")
        .says(0, "From the baseline (10 runs) to db 1 (10 runs), the median latency of read rose from");
    desk.run("compare results --baseline 1 --candidate 0").says(0, "the median latency of read fell from");
    desk.run("report results").says(0, "");
    let page = desk.read("results/report.html");
    assert!(page.contains("write<small>test-0</small>") && page.contains("The median latency of read rose"));
}

#[test]
fn a_refusal_is_an_answer_and_a_rise_in_refusals_is_told_apart() {
    let told = |count: usize, refused_later: u64| {
        let verdicts = numbered(["1", "2"].map(|version| runs(count, version, "t", "pass")));
        let calls = |row: &VerdictRow| {
            let failed = if row.version.as_deref() == Some("2") { refused_later } else { 50 };
            FunctionRow { path: row.path.clone(), f: "cas".into(), ok: 100 - failed, failed, ..FunctionRow::default() }
        };
        let (functions, desk) = (verdicts.iter().map(calls).collect(), Desk::new());
        table(&desk.results("results", [verdicts]).path("results"), functions);
        desk.run("compare results")
    };
    told(8, 50).says(0, "cas 100% 50%").says(0, "did not change significantly").says(0, "no times were recorded");
    told(8, 90).says(0, "cas 100% 50% → 90%").says(0, "the share of cas calls that were refused rose from 50% to 90%");
    told(2, 100).says(0, "too few runs to tell");
}
