//! Joining, rebalancing and leaving.

use bytes::Bytes;
use futures_util::future::join;
use millpond_broker::{Action, ApiKey};
use millpond_kafka::*;

use crate::support::*;

async fn heartbeat_until_error(member: &mut Group, generation: &Generation) -> Error {
    loop {
        if let Err(error) = member.heartbeat(generation).await {
            return error;
        }
    }
}

#[test]
fn the_leader_sees_subscriptions_and_each_member_gets_its_assignment() {
    run(async {
        let kafka = Kafka::any();
        let (mut leader, first) = kafka.joined().await;
        let mut follower = kafka.member(&first.group, "test");
        let partitions = vec![TopicPartition::new("a", 0), TopicPartition::new("b", 2)];
        let subscription = Subscription {
            topics: vec!["a".into(), "b".into()],
            owned: partitions.clone(),
            user_data: Bytes::from("zone"),
        };
        let assignment = Assignment { partitions, user_data: Bytes::from("tasks") };

        follower.reserve_member_id(&subscription).await.unwrap();
        let follower_id = follower.member_id().unwrap().to_owned();
        assert!(follower_id.starts_with("member-"));
        leader.heartbeat(&first).await.expect("a reservation starts no rebalance");

        let following = async {
            let joined = follower.join(&subscription).await.unwrap();
            assert!(joined.members.is_none());
            assert_eq!(follower.sync(&joined.generation, vec![]).await.unwrap(), assignment);
        };
        let leading = async {
            let error = heartbeat_until_error(&mut leader, &first).await;
            assert_eq!(error.recovery(), Recovery::Rejoin);
            let joined = leader.join(&Subscription::default()).await.unwrap();
            assert_eq!(joined.generation, Generation { id: first.id + 1, ..first.clone() });
            let expected = (follower_id.clone(), Ok(subscription.clone()));
            assert!(joined.members.unwrap().contains(&expected));
            let assignments = vec![(follower_id.clone(), assignment.clone())];
            assert_eq!(
                leader.sync(&joined.generation, assignments).await,
                Ok(Assignment::default())
            );
        };
        join(following, leading).await;

        let members = leader.describe().await.unwrap();
        let described = members.into_iter().find(|it| it.member_id == follower_id).unwrap();
        assert_eq!(described.subscription, Some(subscription));
        assert_eq!(described.assignment, Some(assignment));
    });
}

#[test]
fn a_restarted_process_replaces_its_former_self_without_waiting() {
    run(async {
        let kafka = Kafka::any();
        let (mut old, generation) = kafka.joined().await;
        let mut new = kafka.member(&generation.group, "test");
        new.reserve_member_id(&Subscription::default()).await.unwrap();
        new.remove_member(&generation.member_id).await.unwrap();
        new.remove_member(&generation.member_id).await.unwrap();
        join_alone(&mut new).await;

        assert_eq!(old.heartbeat(&generation).await.unwrap_err().recovery(), Recovery::NewMember);
        assert_eq!(old.member_id(), None);
        new.leave().await.unwrap();
        assert_eq!(new.describe().await.unwrap(), []);
    });
}

#[test]
fn a_group_that_others_use_stops_us() {
    run(async {
        let kafka = Kafka::any();
        let (_member, generation) = kafka.joined().await;
        let mut stranger = kafka.member(&generation.group, "another-assignor");
        let error = stranger.join(&Subscription::default()).await.unwrap_err();
        assert_stops(&error, &[&generation.group, "plain consumers"]);
    });
}

#[test]
fn a_dropped_join_does_not_hold_up_leaving() {
    run(async {
        let kafka = Kafka::embedded(2);
        let (mut leader, generation) = kafka.joined().await;
        let mut newcomer = kafka.member(&generation.group, "test");
        let subscription = Subscription::default();
        tokio::select! {
            _ = newcomer.join(&subscription) => panic!("the leader has not joined again"),
            _ = heartbeat_until_error(&mut leader, &generation) => {}
        }
        newcomer.leave().await.unwrap();
        assert_eq!(kafka.broker().group_members(&generation.group), [generation.member_id]);
    });
}

#[test]
fn lost_replies_leave_no_second_member_behind() {
    run(async {
        let kafka = Kafka::embedded(2);
        let mut member = kafka.member("group", "test");
        member.reserve_member_id(&Subscription::default()).await.unwrap();
        let hooks = [ApiKey::JoinGroup, ApiKey::SyncGroup]
            .map(|api| kafka.broker().intercept_next(api, Action::ApplyThenDisconnect));
        let generation = join_alone(&mut member).await;
        assert!(hooks.iter().all(|hook| hook.fired() == 1));
        assert_eq!(kafka.broker().group_members("group"), [generation.member_id]);
    });
}
