//! Damaged files give an answer or a message, and never a panic.

use fastrand::Rng;
use histsweep::Registry;

use crate::SAMPLES;
use crate::survival::survives;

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

#[test]
fn no_mutation_of_a_file_panics() {
    let (count, registry) =
        (std::env::var("HISTSWEEP_CASES").map_or(30_000, |count| count.parse().unwrap()), Registry::default());
    let mut readable = 0;
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = rng.choice(SAMPLES).unwrap().as_bytes().to_vec();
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
        readable += u64::from(survives(&bytes, None, &registry));
    }
    assert!(readable > count / 20);
}
