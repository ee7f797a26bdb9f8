//! Finds a total order of nodes under constraints, or proves that there is none.
//!
//! This is a SAT solver with a theory of acyclic graphs (as in Bayless et al., "SAT Modulo Monotonic Theories", 2015),
//! whose clauses are generated lazily. It always holds a complete candidate order. The caller replays that order, and
//! adds a constraint only where the replay goes wrong. Most histories are nearly in order already, so most
//! constraints are never written down.
//!
//! For example, take `T1: w(x,1)`, `T2: w(x,2)` and `T3: r(x,1)`, in that order.
//!
//! 1. The replay finds that T3 would read 2. The caller makes a variable for "T1's version precedes T2's".
//! 2. It decides that the variable is true. That adds the edges T1 → T2 and T3 → T2, and T3 moves ahead of T2.
//! 3. Had an edge closed a cycle, the literals behind the cycle's edges could not all be true. The solver would learn
//!    that as a clause, take a decision back and remove its edges. Removing an edge moves no node, so the repairs made
//!    elsewhere are kept.
//! 4. The replay resumes at the first node that moved. It ends with a legal order, or the solver derives the empty
//!    clause, and the derivation is the proof.
//!
//! | Module | Job |
//! |---|---|
//! | `topological` | A topological order that is kept up as edges are added and removed |
//! | `learner` | Conflict-driven clause learning |
//! | `proof` | The resolution proof behind a contradiction |
//! | `repair` | Joins them: edges that depend on literals, and clauses from cycles |
//!
//! The callers implement [`Theory`]: `transaction::search`, `transaction::solver` and `object::precedence`.

mod learner;
mod proof;
mod repair;
mod topological;

pub use learner::{Backtracking, ClauseId, Contradiction, Literal};
pub use proof::Inference;
pub use repair::{Label, OrderSolver, Propagation, Stop, Theory};
pub use topological::{IncrementalOrder, Origin, Shift};
