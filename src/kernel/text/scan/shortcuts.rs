//! The commonest values in their commonest spellings. Each shortcut gives what the general scanner would, only sooner.

use super::{MAX_DEPTH, Scanner};
use crate::kernel::value::Value;

impl<const JSON: bool> Scanner<'_, JSON> {
    /// Reads a natural number or nil, which most values are; leaves anything else where it is.
    #[inline(always)]
    pub fn simple_value(&mut self) -> Option<Value> {
        if self.peek() != b'n' {
            return self.small_natural();
        }
        let is_nil = if JSON {
            Self::ends_token(self.byte(4)) && self.eat(b"null")
        } else {
            Self::ends_token(self.byte(3)) && self.eat(b"nil")
        };
        is_nil.then_some(Value::NIL)
    }

    /// Reads `[key value]` as Jepsen writes it, with a number for a key; leaves anything else where it is.
    #[inline(always)]
    pub fn tuple(&mut self) -> Option<Value> {
        let (at, line) = (self.at, self.line);
        let tuple = self.numbered_pair(
            #[inline(always)]
            |scanner| scanner.simple_value().or_else(|| scanner.keyed_value()),
        );
        if tuple.is_none() {
            self.rewind(at, line);
        }
        tuple
    }

    /// The value of a keyed cas is a pair too.
    fn keyed_value(&mut self) -> Option<Value> {
        let at = self.at;
        self.numbered_pair(Self::simple_value).or_else(|| {
            self.at = at;
            self.nested(Self::value).ok()
        })
    }

    #[inline(always)]
    fn numbered_pair(&mut self, second: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Value> {
        let first = if self.eat(b"[") { self.small_natural()? } else { return None };
        self.separator()?;
        let pair = [first, second(self)?];
        self.eat(b"]").then(|| self.values.list(&pair))
    }

    /// Steps over what Jepsen, or a library for JSON, puts between two items.
    #[inline(always)]
    pub fn separator(&mut self) -> Option<()> {
        let is_there = self.eat_spelled(b" ", b",");
        if JSON && is_there {
            self.eat(b" ");
        }
        is_there.then_some(())
    }

    /// Reads `[1 2 3]`, which is most of the text of a list-append or set history; leaves anything else where it is.
    #[inline]
    pub fn naturals(&mut self) -> Option<Value> {
        let (at, base) = (self.at, self.stack.len());
        let mut list = None;
        if self.depth < MAX_DEPTH && self.eat(b"[") {
            while let Some(item) = self.natural().and_then(Value::small) {
                self.stack.push(item);
                if self.separator().is_none() {
                    list = self.eat(b"]").then(|| self.values.list(&self.stack[base..]));
                    break;
                }
            }
        }
        self.stack.truncate(base);
        if list.is_none() {
            self.at = at;
        }
        list
    }
}
