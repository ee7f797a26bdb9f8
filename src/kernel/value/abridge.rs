//! Shortens a long collection by leaving out whole elements, so that whatever is shown stands where it really is.
//!
//! Cutting the text in the middle would turn `{7 [a b c], 9 [d e f]}` into `{7 [a … f]}`, which puts `f` under the
//! wrong key. Here it becomes `{7 [a … c], 9 [d … f]}`.

use super::{Value, Values, View};

/// Collections that are nested deeper than this are left out.
const MOST_DEPTH: usize = 6;

/// How many elements of each collection are shown.
#[derive(Clone, Copy)]
struct Detail {
    /// A collection of up to this many is shown whole.
    whole: usize,
    /// A longer one shows this many at its start.
    first: usize,
    /// It shows this many at its end.
    last: usize,
    /// It shows up to this many more that are relevant.
    relevant: usize,
}

/// The first of these whose text fits is used. Each keeps a step such as `[:send k v]` whole.
const DETAILS: [Detail; 4] = [
    Detail { whole: 10, first: 2, last: 2, relevant: 6 },
    Detail { whole: 3, first: 1, last: 1, relevant: 4 },
    Detail { whole: 3, first: 1, last: 0, relevant: 3 },
    Detail { whole: 3, first: 0, last: 0, relevant: 3 },
];

/// A part of a collection.
#[derive(Clone, Copy)]
pub(crate) enum Member {
    /// The entry of a map that has this key.
    Entry(Value),
    /// An element of a list or set. `under` is the key of the nearest map around it, if there is one.
    Element { under: Option<Value>, element: Value },
}

impl Values {
    /// The value as EDN in about `room` characters. The members that are `relevant` are the last to be left out.
    pub(crate) fn abridged(&self, value: Value, room: usize, relevant: &dyn Fn(Member) -> bool) -> String {
        let mut text = String::new();
        for detail in DETAILS {
            text = Abridger { values: self, detail, relevant }.spell(value, None, 0);
            if text.chars().count() <= room {
                return text;
            }
        }
        // To cut off the end misplaces nothing.
        match text.char_indices().nth(2 * room) {
            Some((end, _)) => format!("{} …", text[..end].rsplit_once(' ').map_or(&text[..end], |(start, _)| start)),
            None => text,
        }
    }

    /// Whether the value is a list, a set or a map.
    pub(crate) fn is_collection(&self, value: Value) -> bool {
        matches!(self.view(value), View::List(_) | View::Set(_) | View::Map(_))
    }
}

struct Abridger<'a> {
    values: &'a Values,
    detail: Detail,
    relevant: &'a dyn Fn(Member) -> bool,
}

impl Abridger<'_> {
    fn spell(&self, value: Value, under: Option<Value>, depth: usize) -> String {
        if !self.values.is_collection(value) {
            return self.values.brief(value);
        }
        if depth > MOST_DEPTH {
            return "…".to_owned();
        }
        match self.values.view(value) {
            View::Map(entries) => format!("{{{}}}", self.entries(entries, depth)),
            View::Set(elements) => format!("#{{{}}}", self.elements(&self.values.sorted(elements), under, depth)),
            _ => format!("[{}]", self.elements(self.values.as_items(value).unwrap_or_default(), under, depth)),
        }
    }

    fn entries(&self, entries: &[[Value; 2]], depth: usize) -> String {
        let is_relevant = |&[key, _]: &[Value; 2]| (self.relevant)(Member::Entry(key));
        let spell = |&[key, value]: &[Value; 2]| {
            format!("{} {}", self.spell(key, None, depth + 1), self.spell(value, Some(key), depth + 1))
        };
        self.choose(&self.values.sorted_pairs(entries), is_relevant, spell).join(", ")
    }

    fn elements(&self, elements: &[Value], under: Option<Value>, depth: usize) -> String {
        let is_relevant = |&element: &Value| (self.relevant)(Member::Element { under, element });
        self.choose(elements, is_relevant, |&element| self.spell(element, under, depth + 1)).join(" ")
    }

    /// The text of each member that is shown, with one `…` for each run of those that are not.
    fn choose<T>(&self, members: &[T], is_relevant: impl Fn(&T) -> bool, spell: impl Fn(&T) -> String) -> Vec<String> {
        let Detail { whole, first, last, relevant } = self.detail;
        let picked: Vec<usize> = (0..members.len()).filter(|&at| is_relevant(&members[at])).take(relevant).collect();
        // `[…]` alone would say nothing of what a collection holds.
        let first = if picked.is_empty() { first.max(1) } else { first };
        let mut shown: Vec<String> = Vec::new();
        for (at, member) in members.iter().enumerate() {
            if members.len() <= whole || at < first || at + last >= members.len() || picked.contains(&at) {
                shown.push(spell(member));
            } else if shown.last().is_none_or(|text| text != "…") {
                shown.push("…".to_owned());
            }
        }
        shown
    }
}
