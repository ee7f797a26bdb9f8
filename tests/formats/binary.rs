//! `test.jepsen` and `test.fressian`.

use fastrand::Rng;
use histsweep::Registry;
use histsweep::internals::check::format::Format;
use histsweep::internals::check::format::jepsen_binary::{SavedTest, holds_events};

use crate::fressian::reseal::resealed;
use crate::fressian::*;
use crate::survival::survives;
use crate::{jsonl, read};

/// They also seed the fuzzer.
const SAMPLES: [&[u8]; 2] =
    [include_bytes!("samples/jepsen-binary/test.jepsen"), include_bytes!("samples/jepsen-binary/test.fressian")];

fn edn(events: &[(&str, &str, &str)]) -> String {
    let line = |(index, (kind, f, value)): (usize, &(&str, &str, &str))| {
        format!("{{:time {} :type :{kind} :process 0 :f :{f} :value {value}}}\n", index * 1_000_003)
    };
    jsonl(&read(events.iter().enumerate().map(line).collect::<String>()).unwrap())
}

fn refusal(file: &[u8]) -> String {
    read(file).unwrap_err().to_string()
}

fn with_value(value: Data) -> Vec<u8> {
    Blocks::of(vec![], &[Event("invoke", Int(0), "write", value)], 9).file()
}

#[test]
fn every_era_gives_the_history_of_the_text() {
    let events = reading(1);
    let text = [("write", "1", "1"), ("write", "2", "2"), ("read", "nil", "1")];
    let expected = edn(text.map(|(f, input, output)| [("invoke", f, input), ("ok", f, output)]).as_flattened());
    let record =
        |(event, index): (&Event, usize)| Struct("record", vec![crate::fressian::text("Op"), event.map(index)]);
    let mut one_block = Blocks::of(vec![], &[], 1);
    one_block.0[1] = (2, encode(&[List(events.iter().zip(0..).map(record).collect())]));
    let mut nested = Blocks::of(vec![], &events, 2);
    nested.0[1] = big_vector(6, &[(0, 3), (2, 6)]);
    nested.0.push(big_vector(4, &[(0, 4), (2, 5)]));
    let mut files = vec![lone_map(vec![("name", Nil), ("nodes", Nil)], &events), one_block.file(), nested.file()];
    files.extend((1..8).map(|chunk| Blocks::of(vec![], &events, chunk).file()));
    files.extend((0..6).map(|sealed| dead_run(vec![], &events, sealed)));
    for file in files {
        assert_eq!(jsonl(&read(&file).unwrap()), expected);
        assert!(holds_events(&file.as_slice()).unwrap());
    }
    assert!(!holds_events(&dead_run(vec![], &[], 0).as_slice()).unwrap());
    assert!(!holds_events(&[0; 18].as_slice()).unwrap());
}

#[test]
fn values_are_those_of_their_edn() {
    let raw = |bytes: &[u8]| Raw(bytes.into());
    let mut cases = vec![
        (raw(&[0xfa, 0x3f, 0xb9, 0x99, 0x99, 0x99, 0x99, 0x99, 0x9a]), "0.1".to_owned()),
        (raw(&[0xf9, 0x3d, 0xcc, 0xcc, 0xcd]), "0.1".into()),
        (raw(&[0xf9, 0xff, 0x80, 0, 0]), "##-Inf".into()),
        (raw(&[0xe7, 0xfb, 0xfc, 0xf5]), "[0.0 1.0 true]".into()),
        (raw(&[0xc6, 0xd9, 9, 0xff, 0, 0, 0, 0, 0, 0, 0, 0]), "-18446744073709551616N".into()),
        (raw(&[0xc7, 0xd2, 0x04, 0xd2, 2]), "12.34M".into()),
        (raw(&[0xe0, 0xed, 0xa0, 0xbd, 0xed, 0xb8, 0x80]), "\"\u{1f600}\"".into()),
        (raw(&[0xe2, 1, b'a', 0xdb, b'b']), "\"ab\"".into()),
        (raw(&[0xca, 0xdb, b'a', 0xdb, b'b']), ":a/b".into()),
        (raw(&[0xed, 1, 0xc1, 0xe5, 2, 0xfd]), "[1 #{2}]".into()),
        (
            raw(&[[0xc3, 0xd9, 16].as_slice(), &[0xab; 16]].concat()),
            "#uuid \"abababab-abab-abab-abab-abababababab\"".into(),
        ),
        (Struct("ratio", vec![Int(1), Int(3)]), "1/3".into()),
        (Struct("char", vec![Int(97)]), "\\a".into()),
        (Struct("persistent-hash-set", vec![Nil]), "#{}".into()),
        (Struct("persistent-hash-set", vec![List(vec![Int(1), Int(2)])]), "#{1 2}".into()),
        (Struct("persistent-hash-set", vec![Int(1), Int(2)]), "#{1 2}".into()),
        (Struct("record", vec![text("a.B"), Map(vec![("x", Int(1))])]), "#a.B{:x 1}".into()),
        (List(vec![List(vec![Keyword("append"), Int(1), Int(2)])]), "[[:append 1 2]]".into()),
    ];
    for number in (0..63).flat_map(|bits| [1i64 << bits, (1 << bits) - 1, -(1 << bits), -(1 << bits) - 1]) {
        cases.push((Int(number), number.to_string()));
    }
    for (value, spelling) in cases {
        assert_eq!(jsonl(&read(with_value(value)).unwrap()), edn(&[("invoke", "write", &spelling)]));
    }
}

#[test]
fn a_tuple_is_a_key_with_no_guessing_unless_some_operation_has_none() {
    let write = operation("write", tuple(7, Int(1)), tuple(7, Int(1)));
    let keyed = read(Blocks::of(vec![], &write, 1).file()).unwrap();
    assert_eq!((keyed.ops[0].key.as_small(), keyed.ops[0].input.as_small()), (Some(7), Some(1)));
    let mixed = read(Blocks::of(vec![], &[write, operation("read", Nil, Nil)].concat(), 1).file()).unwrap();
    assert_eq!((mixed.ops.len(), mixed.ops[0].key.present()), (2, None));
}

#[test]
fn a_tail_that_is_cut_anywhere_gives_its_whole_events() {
    let events = reading(100_000);
    let file = dead_run(vec![], &events, 2);
    for length in dead_run(vec![], &events[..2], 2).len() - 28..=file.len() {
        let whole = (2..=6).rfind(|&count| dead_run(vec![], &events[..count], 2).len() <= length).unwrap_or(2);
        let expected = jsonl(&read(Blocks::of(vec![], &events[..whole], 9).file()).unwrap());
        // A file system may fill with zeros what was never written.
        for padding in [0, 64] {
            assert_eq!(jsonl(&read([&file[..length], &vec![0; padding]].concat()).unwrap()), expected);
        }
    }
    let stale_tail = [dead_run(vec![], &events[..2], 2), stream(&events, 0)].concat();
    assert_eq!(read(stale_tail).unwrap().ops.len(), 1);
}

#[test]
fn damage_is_refused_with_its_cause() {
    let blocks = || Blocks::of(vec![], &reading(1), 2);
    let file = blocks().file();
    for length in 7..file.len() {
        assert!(refusal(&file[..length]).contains("cut off"));
    }
    let mut flipped = file.clone();
    flipped[file.len() / 2] ^= 1;
    assert!(read(flipped).is_err());
    for (history, cause) in [
        (big_vector(6, &[(0, 2)]), "loop"),
        (big_vector(4, &[(0, 3), (2, 3)]), "loop"),
        (big_vector(6, &[(0, 3), (4, 5)]), "as many events"),
        (big_vector(6, &[(0, 3)]), "as many events"),
        (big_vector(6, &[(0, 99)]), "missing from the index"),
    ] {
        let mut blocks = blocks();
        blocks.0[1] = history;
        assert!(refusal(&blocks.file()).contains(cause), "{cause}");
    }
    let mut looping = Blocks::of(vec![("results", block_ref(3))], &[], 1);
    looping.0.push(partial_map(3, vec![]));
    let saved = SavedTest::read(&looping.file().as_slice(), true);
    assert!(saved.test.is_some() && saved.damage.unwrap().to_string().contains("loop"));
}

#[test]
fn a_few_bytes_cannot_stand_for_a_huge_or_deep_value() {
    // The event's type and function have taken the cache's first two slots.
    let chain = |copies: usize, length: i64| {
        let link = |slot| {
            [vec![0xcd, 0xe4 + copies as u8], [vec![0xcc], encode(&[Int(slot)])].concat().repeat(copies)].concat()
        };
        let links = (1..length).flat_map(link);
        Raw([0xed].into_iter().chain(links).chain([0xfd]).collect())
    };
    assert!(refusal(&with_value(chain(2, 60))).contains("expand"));
    assert!(refusal(&with_value(chain(1, 300))).contains("nested"));
    assert!(refusal(&with_value(Raw(vec![0xe5; 100_000]))).contains("nested"));
    assert!(refusal(&with_value(Raw(vec![0xec, 0xf8, 0x7f, 0, 0, 0, 0, 0, 0, 0]))).contains("cut off"));
    assert!(refusal(&with_value(Raw(vec![0xcd, 0xe5, 0x82]))).contains("not cached"));
}

#[test]
fn no_mutation_of_a_binary_file_panics() {
    let count = std::env::var("HISTSWEEP_CASES").map_or(10_000, |count| count.parse().unwrap());
    let (registry, mut readable) = (Registry::default(), 0);
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = rng.choice(SAMPLES).unwrap().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let bytes = resealed(&bytes);
        SavedTest::read(&bytes.as_slice(), true);
        readable += u64::from(survives(&bytes, Some(Format::JepsenBinary), &registry));
    }
    assert!(readable > count / 20);
}
