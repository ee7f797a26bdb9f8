//! Users' text, made safe for a terminal.

use std::borrow::Cow;

/// A user's text as part of one terminal line: control and direction characters are shown as escapes.
pub fn safe(text: &str) -> Cow<'_, str> {
    escape(text, steers_terminal)
}

/// As [`safe`], keeping line breaks.
pub fn safe_lines(text: &str) -> Cow<'_, str> {
    escape(text, |character| character != '\n' && steers_terminal(character))
}

/// JSON text of the same value, with `\u` escapes for the control and direction characters that JSON allows raw.
pub fn safe_json(json: &str) -> Cow<'_, str> {
    // What is below a space is escaped in any string already, and outside one it is layout.
    let is_unsafe = |character: char| character > ' ' && steers_terminal(character);
    if !json.contains(is_unsafe) {
        return json.into();
    }
    let shown = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(shown).collect()
}

fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, unsafe_character: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&unsafe_character) {
        return text.into();
    }
    let shown = |c: char| if unsafe_character(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

/// The start and the end of a text of more than `most` characters, which have that many together.
pub(crate) fn ends_if_long(text: &str, most: usize) -> Option<(&str, &str)> {
    text.chars().nth(most)?;
    let (head_end, _) = text.char_indices().nth(most / 2)?;
    let (tail_start, _) = text.char_indices().nth_back(most / 2 - 1)?;
    Some((&text[..head_end], &text[tail_start..]))
}

/// A hash as tables and manifests spell it.
pub(crate) fn hexadecimal(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
