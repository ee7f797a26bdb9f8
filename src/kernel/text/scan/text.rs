//! Strings, names and characters.

use super::{Scanner, Stop};
use crate::kernel::value::Value;

impl<'a, const JSON: bool> Scanner<'a, JSON> {
    #[inline(always)]
    pub fn intern(&mut self, name: &[u8]) -> Result<Value, Stop> {
        match Value::known(name) {
            Some(known) => Ok(known),
            None => Ok(self.values.text(str::from_utf8(name).map_err(|_| Stop::NotUtf8)?)),
        }
    }

    /// The bytes between the quotes of the string that opens here, and whether any is a backslash.
    #[inline(always)]
    pub fn raw_string(&mut self) -> Result<(&'a [u8], bool), Stop> {
        let start = self.at + 1;
        // Most strings are shorter than it takes to set up a vectorised search.
        let mut end = start;
        while end < start + 16 && self.bytes.get(end).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | b'\n')) {
            end += 1;
        }
        if self.bytes.get(end) != Some(&b'"') {
            return self.long_string(start, end);
        }
        self.at = end + 1;
        Ok((&self.bytes[start..end], false))
    }

    fn long_string(&mut self, start: usize, mut end: usize) -> Result<(&'a [u8], bool), Stop> {
        let (mut escaped, mut lines) = (false, 0);
        loop {
            let Some(found) = self.bytes.get(end..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) else {
                self.at = self.bytes.len();
                return Err(Stop::Truncated);
            };
            end += found + 1;
            match self.bytes[end - 1] {
                b'"' => break,
                b'\n' => lines += 1,
                _ => (escaped, end) = (true, end + 1),
            }
        }
        self.line += lines;
        self.at = end;
        Ok((&self.bytes[start..end - 1], escaped))
    }

    /// Reads a field's name. A keyword or a string without escapes is not interned. Any value that is not text gives an
    /// empty name.
    #[inline(always)]
    pub fn name(&mut self) -> Result<&[u8], Stop> {
        let first = self.space()?;
        let (at, line) = (self.at, self.line);
        match first {
            b':' if !JSON => return Ok(&self.token()[1..]),
            b'"' if let (raw, false) = self.raw_string()? => return Ok(raw),
            _ => (self.at, self.line) = (at, line),
        }
        let name = self.any_value()?;
        Ok(self.values.as_text(name).unwrap_or_default().as_bytes())
    }

    pub(super) fn string(&mut self) -> Result<Value, Stop> {
        let (raw, escaped) = self.raw_string()?;
        if !escaped {
            return self.intern(raw);
        }
        let text = unescape(str::from_utf8(raw).map_err(|_| Stop::NotUtf8)?).ok_or(Stop::BadEscape)?;
        Ok(self.values.text(&text))
    }

    /// Reads an EDN character, such as `\a`, `\]` or `\newline`.
    pub(super) fn character(&mut self) -> Result<Value, Stop> {
        let start = self.at + 1;
        if start >= self.bytes.len() {
            self.at = start;
            return Err(Stop::Truncated);
        }
        self.at = start + 1;
        self.token();
        let name = str::from_utf8(&self.bytes[start..self.at]).map_err(|_| Stop::NotUtf8)?;
        let text = match name {
            "newline" => "\n".into(),
            "return" => "\r".into(),
            "space" => " ".into(),
            "tab" => "\t".into(),
            "formfeed" => "\x0c".into(),
            "backspace" => "\x08".into(),
            _ if name.chars().count() == 1 => name.into(),
            _ if name.len() == 5 && name.starts_with('u') => unescape(&format!("\\{name}")).ok_or(Stop::BadEscape)?,
            _ => return Err(Stop::BadEscape),
        };
        Ok(self.values.text(&text))
    }
}

fn unescape(mut raw: &str) -> Option<String> {
    let mut text = String::with_capacity(raw.len());
    while let Some((plain, escape)) = raw.split_once('\\') {
        text.push_str(plain);
        let (code, rest) = escape.split_at_checked(1)?;
        raw = rest;
        text.push(match code.as_bytes()[0] {
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'b' => '\x08',
            b'f' => '\x0c',
            b'u' => {
                // These are UTF-16 units, and two of them can make one character.
                let first = utf16_unit(&mut raw)?;
                char::from_u32(first.into()).or_else(|| {
                    raw = raw.strip_prefix("\\u")?;
                    char::decode_utf16([first, utf16_unit(&mut raw)?]).next()?.ok()
                })?
            }
            same @ (b'"' | b'\\' | b'/' | b'\'') => same.into(),
            _ => return None,
        });
    }
    Some(text + raw)
}

/// Takes four hexadecimal digits off the front of `raw`.
fn utf16_unit(raw: &mut &str) -> Option<u16> {
    let (digits, rest) = raw.split_at_checked(4)?;
    *raw = rest;
    digits.chars().try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)? as u16))
}
