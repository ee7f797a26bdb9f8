//! Numbers and text made to fit a sentence, a column or a page.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `1,234,567`.
pub(crate) fn thousands(number: impl std::borrow::Borrow<u64>) -> String {
    let mut text = number.borrow().to_string();
    for end in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(end, ',');
    }
    text
}

/// `1 run`, `2,000 runs`, `3 histories`.
pub(crate) fn counted(number: impl std::borrow::Borrow<u64>, noun: &str) -> String {
    let consonant_before_y = noun.strip_suffix('y').filter(|stem| !stem.ends_with('e'));
    match (*number.borrow(), consonant_before_y) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ies", thousands(number)),
        (_, None) => format!("{} {noun}{}", thousands(number), if noun.ends_with('s') { "es" } else { "s" }),
    }
}

/// `text` as the start of a sentence.
pub(crate) fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// At least one line, each at most `width` columns, broken at spaces where possible.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut rest = text;
    loop {
        let fits = prefix(rest, width.max(2));
        if fits.len() == rest.len() {
            lines.push(rest.to_owned());
            return lines;
        }
        let at_space = rest[fits.len()..].starts_with(' ');
        let end = fits.rfind(' ').filter(|&space| space > 0 && !at_space).unwrap_or(fits.len());
        lines.push(rest[..end].to_owned());
        rest = rest[end..].strip_prefix(' ').unwrap_or(&rest[end..]);
    }
}

/// `text` in at most `width` columns.
pub(crate) fn clip(text: &str, width: usize) -> String {
    if text.width() <= width { text.to_owned() } else { format!("{}…", prefix(text, width.saturating_sub(1))) }
}

/// `text` in exactly `width` columns.
pub(crate) fn pad(text: &str, width: usize) -> String {
    let shown = clip(text, width);
    let padding = " ".repeat(width.saturating_sub(shown.width()));
    shown + &padding
}

/// The longest start of `text` that fits `width` columns.
fn prefix(text: &str, width: usize) -> &str {
    let mut used = 0;
    let overflows = |character: char| {
        used += character.width().unwrap_or(1);
        used > width
    };
    &text[..text.find(overflows).unwrap_or(text.len())]
}
