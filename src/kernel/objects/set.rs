//! Sets, plain and replicated.

use std::collections::{BTreeMap, BTreeSet};

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::Laws;
use crate::kernel::model::{
    Call, Effect, Mistake, Role, Shape, Specification, Unfit, agrees, initial_fields, initial_items, legal_if,
};
use crate::kernel::value::{Syntax, Value, Values};

/// How additions and removals of one element combine. Elements never affect one another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Membership {
    /// The last one decides.
    Plain,
    /// There is no removal.
    Growing,
    /// A removal is for ever.
    TwoPhase,
    /// Copies are counted.
    Counted,
}

/// What is known of one element.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Marks {
    /// At most one, unless they are counted.
    copies: i64,
    /// It was removed from a two-phase set, and cannot come back.
    is_banned: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum SetOp {
    Add(Value),
    /// With what was found, if that was recorded.
    Remove(Value, Option<Found>),
    Query(Value, Option<Found>),
    /// The whole set, sorted by handle.
    Read(Option<Vec<Value>>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Found {
    Present(bool),
    Copies(i64),
}

impl Marks {
    fn shows(self, found: Option<Found>) -> bool {
        match found {
            None => true,
            Some(Found::Present(present)) => present == (self.copies > 0),
            Some(Found::Copies(copies)) => copies == self.copies,
        }
    }
}

impl Membership {
    fn add(self, marks: Marks) -> Marks {
        match self {
            _ if marks.is_banned => marks,
            Membership::Counted => Marks { copies: marks.copies + 1, ..marks },
            _ => Marks { copies: 1, ..marks },
        }
    }

    fn remove(self, marks: Marks) -> Marks {
        if marks.copies == 0 {
            return marks;
        }
        Marks { copies: marks.copies - 1, is_banned: self == Membership::TwoPhase }
    }
}

fn copies(call: &Call) -> Result<Option<Found>, Unfit> {
    call.answer().map(|answer| call.values.as_int(answer).map(Found::Copies).ok_or(Unfit::Result)).transpose()
}

/// What a read of a whole set returned, sorted by handle. No state of a set has an element twice.
pub(super) fn listed(call: &Call, repeats_count: bool) -> Result<Option<Vec<Value>>, Unfit> {
    let Some(output) = call.output else { return Ok(None) };
    let mut items = initial_items(Some(output), call.values).map_err(|_| Unfit::Result)?.to_vec();
    items.sort_unstable();
    if !repeats_count {
        let listed = items.len();
        items.dedup();
        // A repeated element is an impossible result, except in formats such as `historycheck`, which compare results
        // as sets.
        if items.len() < listed && call.conventions.has_loose_results {
            return Err(Unfit::Result);
        }
    }
    Ok(Some(items))
}

impl Specification for Membership {
    type State = BTreeMap<Value, Marks>;
    type Op = SetOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Self::State, String> {
        let mut state = Self::State::new();
        let [added, removed] = if *self == Membership::TwoPhase {
            initial_fields(given, ["added", "removed"], values)?
        } else {
            [given, None]
        };
        for &element in initial_items(added, values)? {
            let marks = state.entry(element).or_default();
            *marks = self.add(*marks);
        }
        for &element in initial_items(removed, values)? {
            state.insert(element, Marks { copies: 0, is_banned: true });
        }
        Ok(state)
    }

    fn parse(&self, call: &Call) -> Result<SetOp, Unfit> {
        let counted = *self == Membership::Counted;
        match call.f {
            Value::ADD | Value::BROADCAST => call.argument().map(SetOp::Add),
            Value::REMOVE if counted && call.conventions.removals_count_copies => {
                Ok(SetOp::Remove(call.input, copies(call)?))
            }
            Value::REMOVE if *self != Membership::Growing => {
                Ok(SetOp::Remove(call.input, call.found()?.map(Found::Present)))
            }
            Value::CONTAINS => Ok(SetOp::Query(call.input, call.truth()?.map(Found::Present))),
            Value::READ => listed(call, counted).map(SetOp::Read),
            _ if counted && call.name() == "count" => Ok(SetOp::Query(call.input, copies(call)?)),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, mut state: Self::State, op: &SetOp) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        let marks = |element| state.get(element).copied().unwrap_or_default();
        let (element, after) = match op {
            SetOp::Add(element) => (element, self.add(marks(element))),
            SetOp::Remove(element, found) if marks(element).shows(*found) => (element, self.remove(marks(element))),
            SetOp::Remove(..) => return Ok(None),
            SetOp::Query(element, found) => return Ok(legal_if(marks(element).shows(*found), state)),
            SetOp::Read(seen) => {
                let members =
                    state.iter().flat_map(|(element, marks)| std::iter::repeat_n(element, marks.copies as usize));
                return Ok(legal_if(seen.as_ref().is_none_or(|seen| members.eq(seen)), state));
            }
        };
        if after == Marks::default() {
            state.remove(element)
        } else {
            state.insert(*element, after)
        };
        Ok(Some(state))
    }
}

/// An observed-remove set: `add` and `remove` take `[element tag]`, and a removed tag stays removed.
pub(crate) struct OrSet {
    /// Whether removing a tag hides it on every element, as `historycheck` defines. Elements then interact.
    pub shared_tags: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum OrSetOp {
    Add([Value; 2]),
    Remove([Value; 2], Option<bool>),
    Contains(Value, Option<bool>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Tagged {
    live: BTreeSet<[Value; 2]>,
    /// Pairs of element and tag; the element is absent where tags are shared.
    removed: BTreeSet<[Value; 2]>,
}

impl OrSet {
    fn tombstone(&self, [element, tag]: [Value; 2]) -> [Value; 2] {
        [if self.shared_tags { Value::ABSENT } else { element }, tag]
    }
}

impl Specification for OrSet {
    type State = Tagged;
    type Op = OrSetOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Tagged, String> {
        let [adds, removes] = initial_fields(given, ["adds", "removes"], values)?;
        let gone = initial_items(removes, values)?;
        let mut state =
            Tagged { live: BTreeSet::new(), removed: gone.iter().map(|&tag| [Value::ABSENT, tag]).collect() };
        for &entry in initial_items(adds, values)? {
            let pair = values
                .field(entry, "value")
                .zip(values.field(entry, "tag"))
                .ok_or("expected a value and a tag in each of adds")?;
            if gone.contains(&pair.1) {
                state.removed.insert(self.tombstone(pair.into()))
            } else {
                state.live.insert(pair.into())
            };
        }
        Ok(state)
    }

    fn parse(&self, call: &Call) -> Result<OrSetOp, Unfit> {
        let pair = || call.pair("a pair of an element and a tag");
        match call.f {
            Value::ADD => call.argument().and_then(|_| pair()).map(OrSetOp::Add),
            Value::REMOVE => Ok(OrSetOp::Remove(pair()?, call.found()?)),
            Value::CONTAINS => Ok(OrSetOp::Contains(call.input, call.truth()?)),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, mut state: Tagged, op: &OrSetOp) -> Result<impl IntoIterator<Item = Tagged>, Mistake> {
        let legal = match op {
            OrSetOp::Add(pair) => {
                if !state.removed.contains(&self.tombstone(*pair)) {
                    state.live.insert(*pair);
                }
                true
            }
            OrSetOp::Remove(pair, found) => {
                let was_live = state.live.remove(pair);
                if was_live {
                    state.removed.insert(self.tombstone(*pair));
                }
                if was_live && self.shared_tags {
                    state.live.retain(|other| other[1] != pair[1]);
                }
                agrees(found, was_live)
            }
            OrSetOp::Contains(element, found) => {
                let last = state.live.range(..=[*element, Value::ABSENT]).next_back();
                agrees(found, last.is_some_and(|pair| pair[0] == *element))
            }
        };
        Ok(legal_if(legal, state))
    }
}

/// The `set` of the `lincheck` format: the numbers 0 to 63, of which `pop` removes the least and `read` shows any.
pub(crate) struct SmallSet;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum SmallSetOp {
    Add(u32),
    Pop(Option<bool>),
    /// A member, or -1 for the empty set.
    Read(Option<i64>),
}

impl Specification for SmallSet {
    type State = u64;
    type Op = SmallSetOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<u64, String> {
        let add = |set, element: &Value| Some(set | 1 << element.as_small().filter(|n| (0..64).contains(n))?);
        initial_items(given, values)?.iter().try_fold(0, add).ok_or("expected numbers from 0 to 63".into())
    }

    fn parse(&self, call: &Call) -> Result<SmallSetOp, Unfit> {
        match call.f {
            Value::APPEND | Value::WRITE => match call.argument()?.as_small() {
                Some(element @ 0..64) => Ok(SmallSetOp::Add(element as u32)),
                _ => Err(Unfit::Result),
            },
            Value::POP => call.truth().map(SmallSetOp::Pop),
            Value::READ => {
                call.output.map(|seen| seen.as_small().ok_or(Unfit::Result)).transpose().map(SmallSetOp::Read)
            }
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, set: u64, op: &SmallSetOp) -> Result<impl IntoIterator<Item = u64>, Mistake> {
        Ok(match op {
            SmallSetOp::Add(element) => Some(set | 1 << element),
            SmallSetOp::Pop(found) => legal_if(agrees(found, set != 0), set & set.wrapping_sub(1)),
            SmallSetOp::Read(Some(member @ 0..64)) => legal_if(set >> member & 1 == 1, set),
            SmallSetOp::Read(seen) => legal_if(seen.is_none_or(|seen| seen == -1 && set == 0), set),
        })
    }
}

// The laws.
//
// The state of a [`Shape::Set`] is a table by element, and `step` looks at and changes only the row of the
// operation's own element. The exception is a read of the whole set, which changes nothing.

/// An initial value lists every copy of an element, so `start_for` gives none for a count of this many or more.
const MANY_COPIES: i64 = 10_000;

type Members = <Membership as Specification>::State;

impl Laws<Members, SetOp> for Membership {
    fn effect(&self, op: &SetOp) -> Effect<Members> {
        Effect::reads_if(match op {
            SetOp::Query(..) | SetOp::Read(_) => true,
            SetOp::Remove(_, found) => matches!(found, Some(Found::Present(false) | Found::Copies(0))),
            SetOp::Add(..) => false,
        })
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &SetOp) -> Role {
        match op {
            SetOp::Add(element) | SetOp::Remove(element, ..) | SetOp::Query(element, _) => Role::About(*element),
            SetOp::Read(_) => Role::Lists,
        }
    }

    fn is_empty(&self, members: &Members) -> bool {
        members.is_empty()
    }

    /// A plain set remembers only whether an element is there, which each update settles. A multiset remembers only
    /// how many copies are, which a count shows.
    fn start_for(&self, op: &SetOp, values: &Values) -> Option<String> {
        let holding = |element: &Value, copies: usize| {
            Some(format!("[{}]", vec![values.print(*element, Syntax::Json).to_string(); copies].join(",")))
        };
        match (self, op) {
            (Membership::Plain | Membership::Growing, SetOp::Add(element)) => holding(element, 0),
            (Membership::Plain, SetOp::Remove(element, found)) => {
                holding(element, usize::from(*found == Some(Found::Present(true))))
            }
            (Membership::Counted, SetOp::Query(element, Some(Found::Copies(copies @ 0..MANY_COPIES)))) => {
                holding(element, *copies as usize)
            }
            _ => None,
        }
    }
}

impl Laws<Tagged, OrSetOp> for OrSet {
    fn effect(&self, op: &OrSetOp) -> Effect<Tagged> {
        Effect::reads_if(matches!(op, OrSetOp::Contains(..) | OrSetOp::Remove(_, Some(false))))
    }

    fn shape(&self) -> Shape {
        if self.shared_tags { Shape::Opaque } else { Shape::Set }
    }

    fn role(&self, op: &OrSetOp) -> Role {
        match op {
            _ if self.shared_tags => Role::Other,
            OrSetOp::Add([element, _]) | OrSetOp::Remove([element, _], _) => Role::About(*element),
            OrSetOp::Contains(element, _) => Role::About(*element),
        }
    }
}

impl Laws<u64, SmallSetOp> for SmallSet {
    fn effect(&self, op: &SmallSetOp) -> Effect<u64> {
        Effect::reads_if(matches!(op, SmallSetOp::Read(_) | SmallSetOp::Pop(Some(false))))
    }
}
