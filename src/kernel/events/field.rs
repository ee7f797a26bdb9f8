//! The names of an event's fields.

/// The fields of an event that mean something.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Field {
    Type,
    Process,
    F,
    Value,
    Key,
    Node,
    Time,
    Index,
    Final,
    SourceLine,
    Untimed,
    Overlap,
    SameValue,
    RebalanceLog,
    SeekToBeginning,
    Histsweep,
    #[default]
    Other,
}

impl Field {
    pub fn named(name: &[u8]) -> Field {
        match name {
            b"type" => Field::Type,
            b"process" => Field::Process,
            b"f" => Field::F,
            b"value" => Field::Value,
            b"key" => Field::Key,
            b"node" => Field::Node,
            b"index" => Field::Index,
            b"time" => Field::Time,
            b"final?" | b"final" => Field::Final,
            b"source_line" => Field::SourceLine,
            b"untimed" => Field::Untimed,
            b"same_value" => Field::SameValue,
            b"overlap" => Field::Overlap,
            b"rebalance-log" => Field::RebalanceLog,
            b"seek-to-beginning?" => Field::SeekToBeginning,
            b"histsweep" => Field::Histsweep,
            _ => Field::Other,
        }
    }
}
