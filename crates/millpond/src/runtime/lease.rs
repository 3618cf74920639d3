//! The right to commit.
//!
//! A broker checks a commit's member id and generation, but never whether the member owns the
//! partitions. So work may be committed under a newer generation only if this instance has held its
//! tasks all along.

use millpond_kafka::Generation;

/// Numbers the unbroken stretches of membership. No one else can have had a task between its grant
/// and the end of that tenure, unless this instance let it go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tenure(u64);

#[derive(Clone, Debug, Default)]
pub(crate) struct Lease {
    pub(crate) tenure: Tenure,
    /// The latest generation whose orders left the tenure unbroken.
    pub(crate) generation: Option<Generation>,
    /// A generation under which offsets were turned away, so that only a new one will do.
    pub(crate) refused_generation: Option<Generation>,
    /// The wall clock at a moment when the coordinator still knew this member.
    pub(crate) confirmed_at_ms: i64,
}

impl Lease {
    /// What work done in `tenure` may be committed under.
    pub(crate) fn generation_for(&self, tenure: Tenure) -> Option<&Generation> {
        self.generation.as_ref().filter(|_| self.tenure == tenure)
    }

    pub(crate) fn end_tenure(&mut self) {
        self.tenure.0 += 1;
        self.generation = None;
    }
}
