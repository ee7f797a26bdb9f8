//! Damaged files give an answer or a message, and never a panic.

use fastrand::Rng;
use histsweep::Registry;
use histsweep::analysis::{self, Options};
use histsweep::budget::Budget;

use crate::{SAMPLES, jsonl, read};

const FRAGMENTS: [&str; 24] = [
    "[",
    "]",
    "{",
    "}",
    "(",
    "\"",
    "\\",
    "#",
    "#_",
    "#<",
    "\n",
    ";",
    ":",
    ",",
    "nil",
    "1e999999999999",
    "-",
    "1/0",
    "\\u",
    ":fail",
    ":info",
    ":txn",
    "[[:r 1 nil]]",
    "99999999999999999999",
];

const TRANSACTIONS: [&str; 2] = [
    "w(1,1,0,0)\nr(2,0,0,0)\nw(2,1,1,1)\nr(1,0,1,1)\nw(1,2,1,-1)\n",
    "[{:type :invoke, :process 0, :f :txn, :value [[:append 1 2] [:r 1 nil]]}\n {:type :ok, :process 0, :f :txn, :value [[:append 1 2] [:r 1 [2]]]}]",
];

#[test]
fn no_mutation_of_a_file_panics() {
    let (count, registry) =
        (std::env::var("HISTSWEEP_CASES").map_or(30_000, |count| count.parse().unwrap()), Registry::default());
    let (samples, mut readable) = ([&SAMPLES[..], &TRANSACTIONS].concat(), 0);
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = rng.choice(&samples).unwrap().as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=bytes.len());
            let end = bytes.len().min(start + [0, 1, 4, 40][rng.usize(..4)]);
            let patch = match rng.u8(..4) {
                0 => vec![rng.u8(..)],
                1 => Vec::new(),
                2 => bytes[rng.usize(..=start)..start].to_vec(),
                _ => FRAGMENTS[rng.usize(..FRAGMENTS.len())].into(),
            };
            bytes.splice(start..end, patch);
        }
        let Ok(mut history) = read(&bytes) else { continue };
        readable += 1;
        let mut copy = read(jsonl(&history)).unwrap_or_else(|error| panic!("{error} in\n{}", jsonl(&history)));
        let [first, second] = [&mut history, &mut copy].map(|history| {
            analysis::analyse(history, &Options::default(), &registry, &Budget::default()).results[0].verdict()
        });
        assert_eq!(first, second, "{}", String::from_utf8_lossy(&bytes));
    }
    assert!(readable > count / 20);
}
