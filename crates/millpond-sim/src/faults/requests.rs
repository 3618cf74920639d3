//! Faults of requests, replies and links.

use futures_util::future::join;
use millpond_broker::{Action, ApiKey, ResponseError};
use tokio::time::sleep;

use super::Strike;
use crate::machine::Machine;
use crate::traps::try_again;

impl Strike<'_> {
    pub(super) async fn drop_request(&self) -> Option<()> {
        self.spring(self.any_api(), Action::Disconnect).await.map(drop)
    }

    pub(super) async fn drop_reply(&self) -> Option<()> {
        self.spring(self.any_api(), Action::ApplyThenDisconnect).await.map(drop)
    }

    pub(super) async fn fail_request(&self) -> Option<()> {
        let api = self.any_api();
        let action = match api {
            _ if self.world.random.one_in(2) => Action::Fail(try_again(api)),
            ApiKey::Produce => Action::ApplyThenFail(ResponseError::NotEnoughReplicasAfterAppend),
            _ => Action::ApplyThenFail(ResponseError::RequestTimedOut),
        };
        self.spring(api, action).await.map(drop)
    }

    /// If the first request was applied, a long embargo leaves its outcome unknown for good.
    pub(super) async fn embargo(&self) -> Option<()> {
        let (api, spell) = (self.any_api(), self.spell());
        let first = self.world.random.pick(&[Action::Disconnect, Action::ApplyThenDisconnect]);
        let machine = self.spring(api, first).await?;
        self.world.traps.embargo(machine.index, api, spell);
        sleep(spell).await;
        Some(())
    }

    pub(super) async fn delay_request(&self) -> Option<()> {
        let spell = self.spell();
        self.spring(self.any_api(), Action::DelayRequest(spell)).await?;
        sleep(spell).await;
        Some(())
    }

    pub(super) async fn duplicate_request(&self) -> Option<()> {
        let spell = self.spell();
        self.spring(self.any_api(), Action::DelayRequest(spell)).await?.link.reset();
        sleep(spell).await;
        Some(())
    }

    pub(super) async fn delay_reply(&self) -> Option<()> {
        let spell = self.spell();
        self.spring(self.any_api(), Action::DelayReply(spell)).await?;
        sleep(spell).await;
        Some(())
    }

    pub(super) async fn cut(&self) -> Option<()> {
        let (Machine { index, link, .. }, _) = self.victim()?;
        let (spell, way) = (self.spell(), self.world.random.pick(&["out", "in", "both"]));
        self.fired(format_args!("m{index}, {way}, for {spell:?}"));
        match way {
            "out" => link.outward.cut(sleep(spell)).await,
            "in" => link.inward.cut(sleep(spell)).await,
            _ => _ = join(link.outward.cut(sleep(spell)), link.inward.cut(sleep(spell))).await,
        }
        Some(())
    }

    /// Takes `action` on the next such request, and gives the machine that sent it.
    pub(super) async fn spring(&self, api: ApiKey, action: Action) -> Option<&Machine> {
        let machine = self.world.traps.catch(api, action.clone()).await?;
        self.fired(format_args!("m{machine} at {api:?}, {action:?}"));
        Some(&self.world.machines[machine])
    }

    /// A step of a commit, or as often any other request.
    pub(super) fn any_api(&self) -> ApiKey {
        use ApiKey::*;
        let (shape, random) = (&self.world.shape, &self.world.random);
        random.pick(
            match (random.within(0..=3), shape.is_exactly_once(), shape.transaction_version) {
                (0, ..) => &[
                    JoinGroup,
                    JoinGroup,
                    SyncGroup,
                    SyncGroup,
                    Heartbeat,
                    LeaveGroup,
                    DescribeGroups,
                ],
                (1, ..) => &[
                    InitProducerId,
                    OffsetFetch,
                    OffsetFetch,
                    ListOffsets,
                    OffsetForLeaderEpoch,
                    Fetch,
                    Metadata,
                    FindCoordinator,
                    DeleteRecords,
                ],
                (_, false, _) => &[Produce, OffsetCommit],
                (_, true, 1) => {
                    &[AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn, EndTxn]
                }
                (_, true, _) => &[Produce, TxnOffsetCommit, EndTxn],
            },
        )
    }
}
