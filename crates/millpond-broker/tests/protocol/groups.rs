use std::time::Duration;

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use millpond_broker::Cluster;
use millpond_broker::ResponseError::*;
use tokio::time::{Instant, sleep};

use crate::client::*;

const GROUP: &str = "group";
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(30);

struct Member {
    client: Client,
    id: StrBytes,
    generation: i32,
}

fn join(protocol: &'static str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(GroupId(GROUP.into()))
        .with_session_timeout_ms(SESSION_TIMEOUT.as_millis() as i32)
        .with_rebalance_timeout_ms(REBALANCE_TIMEOUT.as_millis() as i32)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(protocol.into())])
}

impl Member {
    /// Has an id, but has not joined with it.
    async fn pending(cluster: &Cluster) -> Self {
        let mut client = Client::connect(cluster, cluster.group_coordinator());
        let response = client.call(&join("ours"), 9).await;
        assert_eq!(check(response.error_code), Err(MemberIdRequired));
        Self { client, id: response.member_id, generation: -1 }
    }

    async fn alone(cluster: &Cluster) -> Self {
        let mut member = Self::pending(cluster).await;
        member.join().await.unwrap();
        member.sync(&[]).await.unwrap();
        member
    }

    async fn join(&mut self) -> Result<JoinGroupResponse> {
        let response = self.client.call(&join("ours").with_member_id(self.id.clone()), 9).await;
        self.generation = response.generation_id;
        check(response.error_code).map(|()| response)
    }

    /// Assigns each of `members` its own id.
    async fn sync(&mut self, members: &[StrBytes]) -> Result<StrBytes> {
        let assignments = members.iter().map(|id| {
            SyncGroupRequestAssignment::default()
                .with_member_id(id.clone())
                .with_assignment(id.clone().into())
        });
        let request = SyncGroupRequest::default()
            .with_group_id(GroupId(GROUP.into()))
            .with_member_id(self.id.clone())
            .with_generation_id(self.generation)
            .with_assignments(assignments.collect());
        let response = self.client.call(&request, 5).await;
        check(response.error_code).map(|()| response.assignment.try_into().unwrap())
    }

    async fn heartbeat(&mut self) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(GroupId(GROUP.into()))
            .with_member_id(self.id.clone())
            .with_generation_id(self.generation);
        check(self.client.call(&request, 4).await.error_code)
    }

    /// Returns the first answer to a heartbeat that is not `usual`.
    async fn heartbeat_while(&mut self, usual: Result<()>) -> Result<()> {
        for _ in 0..100 {
            sleep(Duration::from_secs(1)).await;
            match self.heartbeat().await {
                answer if answer != usual => return answer,
                _ => {}
            }
        }
        usual
    }
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_gets_its_assignment_from_the_leader() {
    let cluster = Cluster::builder().build();
    let mut leader = Member::alone(&cluster).await;
    let mut newcomer = Member::pending(&cluster).await;
    let ids = [leader.id.clone(), newcomer.id.clone()];

    let follow = async {
        assert_eq!(newcomer.join().await.unwrap().members, []);
        assert_eq!(newcomer.sync(&[]).await.unwrap(), ids[1]);
    };
    let lead = async {
        assert_eq!(leader.heartbeat_while(Ok(())).await, Err(RebalanceInProgress));
        assert_eq!(leader.join().await.unwrap().members.len(), 2);
        assert_eq!(leader.sync(&ids).await.unwrap(), ids[0]);
    };
    tokio::join!(follow, lead);

    assert_eq!(leader.heartbeat_while(Ok(())).await, Err(RebalanceInProgress));
    assert_eq!(newcomer.heartbeat().await, Err(UnknownMemberId), "its session has lapsed");
}

#[tokio::test(start_paused = true)]
async fn an_unused_member_id_holds_up_a_rebalance_for_one_session() {
    let (cluster, began) = (Cluster::builder().build(), Instant::now());
    Member::pending(&cluster).await;
    Member::alone(&cluster).await;
    assert_eq!(began.elapsed(), SESSION_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_live_member_that_does_not_rejoin_is_dropped_at_the_rebalance_timeout() {
    let (cluster, began) = (Cluster::builder().build(), Instant::now());
    let mut stuck = Member::alone(&cluster).await;
    let mut newcomer = Member::pending(&cluster).await;

    let (joined, verdict) =
        tokio::join!(newcomer.join(), stuck.heartbeat_while(Err(RebalanceInProgress)));
    assert_eq!(joined.unwrap().leader, newcomer.id);
    assert_eq!(verdict, Err(UnknownMemberId));
    assert_eq!(began.elapsed(), REBALANCE_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_its_protocol_and_its_members_on_a_new_coordinator() {
    let cluster = Cluster::builder().nodes(3).build();
    let mut member = Member::alone(&cluster).await;
    cluster.move_group_coordinator(1);
    assert_eq!(member.heartbeat().await, Err(NotCoordinator));

    member.client = Client::connect(&cluster, 1);
    assert_eq!(member.heartbeat().await, Ok(()));
    let stranger = member.client.call(&join("theirs"), 9).await;
    assert_eq!(check(stranger.error_code), Err(InconsistentGroupProtocol));
}
