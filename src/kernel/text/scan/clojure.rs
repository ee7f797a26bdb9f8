//! The forms that begin with `#`: EDN's sets and tags, and what Clojure prints beyond EDN.

use super::{Scanner, Stop};
use crate::kernel::value::Value;

impl<'a, const JSON: bool> Scanner<'a, JSON> {
    /// Reads an EDN form that begins with `#`.
    pub(super) fn dispatch(&mut self) -> Result<Value, Stop> {
        match self.byte(1) {
            b'{' => {
                self.at += 1;
                self.collect(b'}', |values, items| values.set(items.to_vec()))
            }
            b'#' => {
                let token = self.token();
                self.number(token)
            }
            b'\'' => {
                let variable = self.token();
                self.intern(variable)
            }
            b'<' => {
                let object = self.unreadable_object()?;
                self.intern(object)
            }
            b'"' => self.regex(),
            b':' => self.namespaced_map(),
            // The tag stays part of the value, so that records of two types differ.
            _ => {
                let tag = self.token();
                let tag = self.intern(tag)?;
                let inner = self.nested(Self::value)?;
                Ok(self.values.map(vec![[tag, inner]]))
            }
        }
    }

    /// A regular expression has escapes of its own, so its value is its spelling.
    fn regex(&mut self) -> Result<Value, Stop> {
        let start = self.at;
        self.at += 1;
        self.raw_string()?;
        self.intern(&self.bytes[start..self.at])
    }

    /// Reads `#:ns{:a 1}`, which is `{:ns/a 1}`.
    fn namespaced_map(&mut self) -> Result<Value, Stop> {
        let namespace = &self.token()["#:".len()..];
        if self.space()? != b'{' {
            return Err(self.unexpected());
        }
        self.map(|scanner| {
            let first = scanner.peek();
            let key = scanner.value()?;
            // Only keywords and symbols have a namespace, and `_` stands for none.
            let is_name = !matches!(first, b'"' | b'\\' | b'#');
            let qualified = match scanner.values.as_text(key) {
                Some(name) if is_name && name.starts_with("_/") => name.as_bytes()["_/".len()..].to_vec(),
                Some(name) if is_name && !name.contains('/') => [namespace, b"/", name.as_bytes()].concat(),
                _ => return Ok(key),
            };
            scanner.intern(&qualified)
        })
    }

    /// Steps over `#<…>`, which old versions of Clojure print for Java objects.
    ///
    /// The inside is the object's `toString`, which can be anything. Angle brackets are taken to nest, as in
    /// `List<String>`, except in `->`, `=>`, ` > ` and names such as `<init>`.
    pub(super) fn unreadable_object(&mut self) -> Result<&'a [u8], Stop> {
        let start = self.at;
        self.at += "#<".len();
        let mut open = 1u32;
        while open > 0 {
            if self.at_end() {
                return Err(Stop::Truncated);
            }
            let (before, after) = (self.bytes[self.at - 1], self.byte(1));
            match self.peek() {
                b'<' if before == b'#' || after.is_ascii_uppercase() || after == b'?' => open += 1,
                b'>' if matches!(before, b'-' | b'=') || (before == b' ' && after == b' ') => {}
                b'>' if open > 1 || Self::ends_token(after) => open -= 1,
                b'\n' => self.line += 1,
                _ => {}
            }
            self.at += 1;
        }
        Ok(&self.bytes[start..self.at])
    }
}
