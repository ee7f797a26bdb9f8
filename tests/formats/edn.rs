//! The EDN scanner against `clojure-reader`, on generated documents.

use clojure_reader::edn::{self, Edn};
use fastrand::Rng;
use histsweep::internals::check::format::parse_value;
use histsweep::internals::kernel::value::Syntax;
use histsweep::{Value, Values};

fn document(rng: &mut Rng, depth: u32, fresh: &mut i64) -> String {
    *fresh += 1;
    let unique = *fresh;
    let gap = |rng: &mut Rng| [" ", ", ", "\n", "\t ", " ; ) comment\n", " #_ [1 2] "][rng.usize(..6)];
    let mut items = |rng: &mut Rng, keyed: bool| {
        let item = |_| {
            let key = if keyed { format!(":k{}{}", rng.u64(..), gap(rng)) } else { String::new() };
            format!("{key}{}{}", document(rng, depth + 1, fresh), gap(rng))
        };
        (0..unique % 4).map(item).collect::<String>()
    };
    match rng.u8(..if depth < 4 { 14 } else { 9 }) {
        0 => ["nil", "true", "false"][rng.usize(..3)].into(),
        1 => rng.i64(..).to_string(),
        2 => format!("{:+}", rng.i8(..)),
        3 => format!("{}.25", rng.i16(..)),
        4 => format!("0x{:x}", rng.u32(..)),
        5 => format!(
            "\"{}\"",
            (0..rng.usize(..24))
                .map(|_| ["a", "é", " ", "]", ";", "#", "\n", "😀"][rng.usize(..8)])
                .collect::<String>()
        ),
        6 => [":a", ":a.b/c-d?", ":read", ":<=>"][rng.usize(..4)].into(),
        7 => ["a", "java.lang.Thread", "a$b", "-", "nil?"][rng.usize(..5)].into(),
        8 => ["\\a", "\\newline", "\\space"][rng.usize(..3)].into(),
        9 => format!("[{}]", items(rng, false)),
        10 => format!("({})", items(rng, false)),
        11 => format!("{{{}}}", items(rng, true)),
        12 => format!("#{{{unique}{}\"{unique}\"}}", gap(rng)),
        _ => format!("#my.Record {{{}}}", items(rng, true)),
    }
}

fn intern(edn: &Edn, values: &mut Values) -> Value {
    let mut all = |items: &mut dyn Iterator<Item = &Edn>| items.map(|item| intern(item, values)).collect::<Vec<_>>();
    match edn {
        Edn::Nil => Value::NIL,
        Edn::Bool(truth) => Value::boolean(*truth),
        Edn::Int(n) => values.int(*n),
        Edn::Double(number) => values.number(&number.to_string()),
        Edn::Str(text) | Edn::Key(text) | Edn::Symbol(text) => values.text(text),
        Edn::Char(character) => values.text(&character.to_string()),
        Edn::Vector(items) | Edn::List(items) => {
            let items = all(&mut items.iter());
            values.list(&items)
        }
        Edn::Set(items) => {
            let items = all(&mut items.iter());
            values.set(items)
        }
        Edn::Map(pairs) => {
            let items = all(&mut pairs.iter().flat_map(|(key, value)| [key, value]));
            values.map(items.as_chunks().0.to_vec())
        }
        Edn::Tagged(tag, inner) => {
            let pair = [values.text(&format!("#{tag}")), intern(inner, values)];
            values.map(vec![pair])
        }
        other => panic!("{other:?} is not generated"),
    }
}

#[test]
fn the_scanner_agrees_with_clojure_reader() {
    for seed in 0..20_000 {
        let (text, mut values) =
            (format!("[{}]", document(&mut Rng::with_seed(seed), 0, &mut (seed as i64))), Values::default());
        let ours =
            parse_value(text.as_bytes(), Syntax::Edn, &mut values).unwrap_or_else(|error| panic!("{error} in {text}"));
        let theirs =
            intern(&edn::read_string(&text).unwrap_or_else(|error| panic!("{error:?} in {text}")), &mut values);
        assert_eq!(values.edn(ours).to_string(), values.edn(theirs).to_string(), "{text}");
        // A field that is stepped over must end where one that is read would.
        let history = crate::read(format!("{{:type :invoke :junk {text} :value 7}}")).unwrap();
        assert_eq!(history.ops[0].input.as_small(), Some(7), "{text}");
    }
}

#[test]
fn what_clojure_prints_beyond_edn_has_the_value_that_clojure_reads() {
    let mut values = Values::default();
    let mut parse = |text: &str| parse_value(text.as_bytes(), Syntax::Edn, &mut values).expect(text);
    for (printed, plain) in [
        (r#"#:acct{:a 1, :other/b 2, :_/c 3, "d" 4, e 5, 6 7}"#, r#"{:acct/a 1 :other/b 2 :c 3 "d" 4 acct/e 5 6 7}"#),
        ("#:outer {:a {:b 1}}", "{:outer/a {:b 1}}"),
        ("^{:line 3} [1 ^:private x ^String ^:dynamic y]", "[1 x y]"),
        (r#"[#"a\d+\"" 1]"#, r##"["#\"a\\d+\\\"\"" 1]"##),
        ("[#<Fn a->b> 1]", r##"["#<Fn a->b>" 1]"##),
        ("[#<Atom@1: #<List<String> a<b, c > d>> 1]", r##"["#<Atom@1: #<List<String> a<b, c > d>>" 1]"##),
    ] {
        assert_eq!(parse(printed), parse(plain), "{printed}");
    }
    assert_ne!(parse("^{:m 1} [1]"), parse("^{:m 1} [2]"));
}
