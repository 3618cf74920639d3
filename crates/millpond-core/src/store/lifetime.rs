//! How long the rows of a key-value store live.

use std::time::Duration;

use super::{LoggedStore, Rank};
use crate::Clock;
use crate::task::Context;
use crate::time::span_ms;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Unlimited,
    /// Until a deadline, or until a limit on rows makes the earliest deadline come sooner.
    Until {
        clock: Clock,
        ttl_ms: i64,
    },
    /// Until it is the least recently used of too many.
    WhileUsed,
}

impl Lifetime {
    /// The clock that rows expire by.
    pub(crate) fn clock(self) -> Option<Clock> {
        match self {
            Self::Until { clock, .. } => Some(clock),
            Self::Unlimited | Self::WhileUsed => None,
        }
    }

    pub(crate) fn rank(self) -> Option<Rank> {
        match self {
            Self::Unlimited => None,
            Self::Until { ttl_ms, .. } => Some(Rank::Deadline { ttl_ms }),
            Self::WhileUsed => Some(Rank::LastUse),
        }
    }

    /// The rank of a row that is written now, with this timestamp. `ttl` overrides the store's.
    pub(crate) fn rank_of_write(
        self,
        cx: &mut Context<'_>,
        store: &LoggedStore,
        timestamp: i64,
        ttl: Option<Duration>,
    ) -> i64 {
        match self {
            Self::Unlimited => 0,
            Self::Until { clock, ttl_ms } => {
                let from = if clock == Clock::Event { timestamp } else { store.timeline(cx).now() };
                from.saturating_add(ttl.map_or(ttl_ms, span_ms))
            }
            Self::WhileUsed => store.timeline(cx).reading.latest.saturating_add(1),
        }
    }

    /// Rows whose rank is at most this have expired, though they may not have been deleted yet.
    pub(crate) fn expired_to(self, cx: &mut Context<'_>, store: &LoggedStore) -> i64 {
        let Self::Until { clock, .. } = self else { return i64::MIN };
        let now = store.timeline(cx).now();
        // A record must not see what expired before it, just because the floor holds the clock.
        let is_timed_record = clock == Clock::Event && cx.origin.is_record();
        if is_timed_record { now.max(cx.origin.timestamp.min(cx.wall_ms)) } else { now }
    }
}
