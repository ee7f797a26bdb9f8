//! The order in which people expect versions.

use std::cmp::Ordering;

/// Words that put a version before its release, earliest first. A single letter counts only before a number,
/// since `1.1.1a` follows `1.1.1` while `3.12a1` precedes `3.12`.
const PRERELEASES: [&[&str]; 5] = [
    &["dev", "devel", "snapshot", "nightly"],
    &["alpha", "a"],
    &["beta", "b"],
    &["milestone", "m"],
    &["pre", "preview", "rc", "cr"],
];

/// The variants are in order, so a release comes after its candidates and before its patches.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Token<'a> {
    Prerelease(usize),
    End,
    Word(String),
    /// The number of digits and the digits, without leading zeros. That pair compares as the number does, however long
    /// it is.
    Number(usize, &'a str),
}

/// Orders versions, or any other labels: `3.9 < 3.10`, `2.0-rc1 < 2.0 < 2.0.1`, and `v2 < 3`.
///
/// Only equal strings are equal.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    if a == b { Ordering::Equal } else { tokens(a).cmp(&tokens(b)).then_with(|| a.cmp(b)) }
}

fn tokens(version: &str) -> Vec<Token<'_>> {
    let is_digit = |character: char| character.is_ascii_digit();
    let mut rest = version.strip_prefix(['v', 'V']).filter(|rest| rest.starts_with(is_digit)).unwrap_or(version);
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let Some(numeric) = rest.chars().next().map(is_digit) else { break };
        let end = rest.find(|character: char| !character.is_alphanumeric() || is_digit(character) != numeric);
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        if numeric {
            let digits = token.trim_start_matches('0');
            tokens.push(Token::Number(digits.len(), digits));
            continue;
        }
        let word = token.to_lowercase();
        let can_qualify = !tokens.is_empty() && (word.len() > 1 || rest.starts_with(is_digit));
        let stage = PRERELEASES.iter().position(|words| can_qualify && words.contains(&&*word));
        if stage.is_some() {
            drop_trailing_zeros(&mut tokens);
        }
        tokens.push(stage.map_or(Token::Word(word), Token::Prerelease));
    }
    drop_trailing_zeros(&mut tokens);
    tokens.push(Token::End);
    tokens
}

/// `2.0.0-rc1` is a candidate for `2.0` too.
fn drop_trailing_zeros(tokens: &mut Vec<Token>) {
    while matches!(tokens[..], [.., Token::Number(..), Token::Number(0, _)]) {
        tokens.pop();
    }
}
