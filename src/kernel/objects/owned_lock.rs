//! Locks that only their holder can release: plain, reentrant, and fenced. A *fence* is a fencing token, which rises
//! with each new holder.

use foldhash::HashMap;

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::{Folded, Laws};
use crate::kernel::model::{Call, Effect, Mistake, Specification, Unfit, initial_fields, initial_int, legal_if};
use crate::kernel::value::{Value, Values};

/// Hazelcast's fence for a call that has none.
const NO_FENCE: i64 = 0;

/// The field of a result, or of a pending call's argument, that names the owner.
pub(crate) const CLIENT_FIELD: &str = "client";
/// The field of a pending call's argument that says that it names no owner, so that the call may be anyone's.
pub(crate) const TOKEN_FIELD: &str = "token";

const A_FENCE: &str = "a fence from 1 to 2^63 - 1, or false if it was refused";

/// A lock with an owner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OwnedLock {
    Plain,
    Reentrant,
    /// It is reentrant too.
    Fenced,
}

/// Who holds a lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Tenure {
    /// How often the holder has entered; 0 if the lock is free.
    pub depth: i64,
    /// `None` if it is free, or was taken by a pending call that does not say whose it is.
    pub holder: Option<Value>,
    /// The highest fence so far.
    pub fence: i64,
    /// Whether that fence was given to the present holder.
    pub is_fenced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct OwnedLockOp {
    pub acquires: bool,
    /// It was answered with false.
    pub is_refused: bool,
    /// `None` if the record does not say.
    pub client: Option<Value>,
    pub fence: Option<i64>,
}

impl OwnedLock {
    /// The client that the result names, else the argument, else the process. `None` if the call may be anyone's.
    fn client(call: &Call) -> Option<Value> {
        let values = call.values;
        if let Some(client) = values.field(call.output.unwrap_or(call.input), CLIENT_FIELD) {
            return Some(client);
        }
        if call.input.is_nil() {
            return Some(call.process);
        }
        // Hazelcast's test invokes with a token for the call, and only the completion says whose it was.
        let is_token =
            values.field(call.input, TOKEN_FIELD).is_some() || values.as_text(call.input).is_some_and(is_uuid);
        if call.output.is_none() && is_token { None } else { Some(call.input) }
    }

    /// The fence that a call was granted, if it has one. Fails for a result that says neither that nor whether it was.
    fn fence(self, call: &Call, acquires: bool) -> Result<Option<i64>, Unfit> {
        let (values, gives_fence) = (call.values, self == OwnedLock::Fenced && acquires);
        let Some(output) = call.output.filter(|&output| output != Value::FALSE) else { return Ok(None) };
        let in_field = values.field(output, "fence");
        if !gives_fence {
            let is_hazelcasts = in_field.is_some() || values.field(output, CLIENT_FIELD).is_some();
            return if is_hazelcasts { Ok(None) } else { call.argument().map(|_| None) };
        }
        match values.as_int(in_field.unwrap_or(output)) {
            Some(NO_FENCE) if in_field.is_some() => Ok(None),
            // A bare 0 is rejected below as ambiguous: some clients mean a refusal by it, and others the first fence.
            Some(fence) if fence > NO_FENCE => Ok(Some(fence)),
            None if in_field.is_none() && call.argument().is_ok() => Ok(None),
            None if in_field.is_none_or(Value::is_nil) && values.field(output, CLIENT_FIELD).is_some() => Ok(None),
            _ => Err(Unfit::Output(A_FENCE)),
        }
    }

    fn acquire(self, mut tenure: Tenure, op: &OwnedLockOp) -> Option<Tenure> {
        if tenure.depth > 0 && (self == OwnedLock::Plain || !may_hold(tenure, op)) {
            return None;
        }
        if let Some(fence) = op.fence {
            // A holder keeps one fence however often it enters, and each holder's is higher than the last.
            let is_right = if tenure.is_fenced { fence == tenure.fence } else { fence > tenure.fence };
            tenure = legal_if(is_right, Tenure { fence, is_fenced: true, ..tenure })?;
        }
        Some(Tenure { depth: tenure.depth + 1, holder: tenure.holder.or(op.client), ..tenure })
    }

    /// Whether the operation can have been answered with false.
    fn may_refuse(self, tenure: Tenure, op: &OwnedLockOp) -> bool {
        let is_surely_the_holder = tenure.holder.is_some() && tenure.holder == op.client;
        if op.acquires {
            tenure.depth > 0 && (self == OwnedLock::Plain || !is_surely_the_holder)
        } else {
            !is_surely_the_holder
        }
    }
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

fn may_hold(tenure: Tenure, op: &OwnedLockOp) -> bool {
    tenure.depth > 0 && tenure.holder.zip(op.client).is_none_or(|(holder, client)| holder == client)
}

fn release(tenure: Tenure, op: &OwnedLockOp) -> Option<Tenure> {
    if !may_hold(tenure, op) {
        return None;
    }
    Some(match tenure.depth {
        1 => Tenure { depth: 0, holder: None, is_fenced: false, ..tenure },
        depth => Tenure { depth: depth - 1, holder: tenure.holder.or(op.client), ..tenure },
    })
}

impl Specification for OwnedLock {
    type State = Tenure;
    type Op = OwnedLockOp;

    const SEES_PROCESS: bool = true;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Tenure, String> {
        let [holder, fence] = initial_fields(given, ["holder", "fence"], values)?;
        let holder = holder.filter(|holder| !holder.is_nil());
        let fence = initial_int(fence.filter(|_| *self == OwnedLock::Fenced), NO_FENCE, values)?;
        Ok(Tenure { depth: holder.is_some().into(), holder, fence, is_fenced: false })
    }

    fn parse(&self, call: &Call) -> Result<OwnedLockOp, Unfit> {
        let acquires = match call.name() {
            "acquire" | "lock" => true,
            "release" | "unlock" => false,
            _ => return Err(Unfit::Function),
        };
        let (client, fence) = (OwnedLock::client(call), self.fence(call, acquires)?);
        Ok(OwnedLockOp { acquires, is_refused: call.output == Some(Value::FALSE), client, fence })
    }

    fn step(&self, tenure: Tenure, op: &OwnedLockOp) -> Result<impl IntoIterator<Item = Tenure>, Mistake> {
        Ok(if op.is_refused {
            legal_if(self.may_refuse(tenure, op), tenure)
        } else if op.acquires {
            self.acquire(tenure, op)
        } else {
            release(tenure, op)
        })
    }
}

impl Laws<Tenure, OwnedLockOp> for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        Effect::reads_if(op.is_refused)
    }

    /// A lock that cannot be entered again is acquired only when it is free, and then has just that holder.
    fn start_for(&self, op: &OwnedLockOp, _: &Values) -> Option<String> {
        (*self == OwnedLock::Plain && op.acquires && !op.is_refused).then(|| "null".into())
    }

    /// Folds the `settled` calls if each client in them has released as often as it acquired. The lock is then free,
    /// and remembers only its highest fence.
    ///
    /// That is sound because the open calls that took effect among the settled ones can be moved after them. They
    /// balance too, for every client but the last holder. So they can run client by client, in pairs of an acquire and
    /// a release, with the last holder's remaining acquires at the end. That needs the owner of each open call to be
    /// known. It would also lose which holder a fence was given to, so a fenced lock folds only where no update is
    /// open.
    fn fold(
        &self,
        start: Tenure,
        settled: &[&OwnedLockOp],
        open: &[&OwnedLockOp],
        _: &Values,
    ) -> Option<Folded<Tenure>> {
        let is_in_the_way = |op: &&OwnedLockOp| !op.is_refused && (*self == OwnedLock::Fenced || op.client.is_none());
        if open.iter().any(is_in_the_way) {
            return None;
        }
        let mut entries = HashMap::default();
        entries.insert(start.holder, start.depth);
        let mut fence = start.fence;
        for op in settled.iter().filter(|op| !op.is_refused) {
            *entries.entry(op.client).or_default() += if op.acquires { 1 } else { -1 };
            fence = fence.max(op.fence.unwrap_or(fence));
        }
        if entries.values().any(|&depth| depth != 0) {
            return None;
        }
        let json = if *self == OwnedLock::Fenced { format!(r#"{{"fence":{fence}}}"#) } else { "null".into() };
        Some(Folded { state: Tenure { depth: 0, holder: None, fence, is_fenced: false }, json })
    }
}
