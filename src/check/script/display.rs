//! Writes a value as Starlark would, cut short enough for a sentence.

use std::fmt::{self, Display, Formatter};

use super::datum::{Collection, Datum, Token, Tokens};

/// A collection of up to this many items is written whole.
const FEW_ITEMS: usize = 24;
/// Of a longer one, this many are written at each end.
const END_ITEMS: usize = 3;
const MOST_CHARACTERS: usize = 400;

impl Display for Datum {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let text = next_value(&mut self.tokens()).expect("a datum holds one value");
        let ellipsis = if text.chars().count() > MOST_CHARACTERS { "…" } else { "" };
        write!(out, "{text:.MOST_CHARACTERS$}{ellipsis}")
    }
}

/// `None` at the end of a collection.
fn next_value(tokens: &mut Tokens) -> Option<String> {
    Some(match tokens.read() {
        Token::End => return None,
        Token::None => "None".to_owned(),
        Token::Bool(true) => "True".to_owned(),
        Token::Bool(false) => "False".to_owned(),
        Token::Int(number) => number.to_string(),
        Token::LargeInt(number) => number.to_string(),
        Token::Float(number) => format!("{number:?}"),
        Token::Text(text) => format!("{text:?}"),
        Token::Begin(collection) => {
            let items: Vec<String> = std::iter::from_fn(|| next_value(tokens)).collect();
            match collection {
                Collection::List => format!("[{}]", listing(&items)),
                Collection::Tuple if items.len() == 1 => format!("({},)", items[0]),
                Collection::Tuple => format!("({})", listing(&items)),
                Collection::Set => format!("set([{}])", listing(&items)),
                Collection::Dict => {
                    let entries: Vec<String> = items.chunks(2).map(|entry| entry.join(": ")).collect();
                    format!("{{{}}}", listing(&entries))
                }
            }
        }
    })
}

/// Such as `1, 2, 3, … 994 more …, 998, 999, 1000`.
fn listing(items: &[String]) -> String {
    if items.len() <= FEW_ITEMS {
        return items.join(", ");
    }
    let (first, last) = (items[..END_ITEMS].join(", "), items[items.len() - END_ITEMS..].join(", "));
    format!("{first}, … {} more …, {last}", items.len() - 2 * END_ITEMS)
}
