//! Getting a producer id and epoch, which fences whoever held the previous ones.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use crate::client::Coordinator;
use crate::error::{Attempt, check};
use crate::net::{Api, Call, Connections, millis, name};
use crate::{Client, Result, TransactionConfig};

#[derive(Clone, Copy, Debug)]
pub(super) struct Identity {
    /// It changes when the epoch is about to overflow.
    pub(super) id: ProducerId,
    pub(super) epoch: i16,
}

impl Identity {
    pub(super) const NONE: Self = Self { id: ProducerId(-1), epoch: -1 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TransactionVersion {
    /// The client registers each partition, and one epoch serves many transactions.
    One,
    /// KIP-890: brokers register partitions themselves, and each transaction has its own epoch.
    Two,
}

impl TransactionVersion {
    /// The versions of Produce, TxnOffsetCommit or EndTxn that select this behaviour.
    pub(super) fn versions_of<R: Api>(self) -> RangeInclusive<i16> {
        match self {
            Self::One => R::SPOKEN,
            Self::Two => R::SPOKEN.end() + 1..=R::SPOKEN.end() + 1,
        }
    }
}

impl Client {
    /// Fences the producer that has `transactional_id`, and ends its transaction.
    pub async fn fence_producer(&self, transactional_id: &str) -> Result<()> {
        // No transaction is opened under the new epoch, so any timeout that brokers allow will do.
        let timeout = Duration::from_secs(10);
        let config = TransactionConfig { id: transactional_id.to_owned(), timeout };
        transactional(self, &self.new_connections(), &config, Identity::NONE).await?;
        Ok(())
    }
}

pub(super) async fn idempotent(client: &Client) -> Result<Identity> {
    let call = Call::new(InitProducerIdRequest::default().with_transactional_id(None));
    let attempt = || async { read(client.ask_any(&call).await?, "an idempotent producer") };
    client.retrying("get a producer id", attempt).await
}

/// Gets the next epoch, if `expected` is the current one or is [`Identity::NONE`].
pub(super) async fn transactional(
    client: &Client,
    connections: &Connections,
    config: &TransactionConfig,
    expected: Identity,
) -> Result<(Identity, TransactionVersion)> {
    let request = InitProducerIdRequest::default()
        .with_transactional_id(Some(name(&config.id)))
        .with_transaction_timeout_ms(millis(config.timeout))
        .with_producer_id(expected.id)
        .with_producer_epoch(expected.epoch);
    let (call, coordinator) = (&Call::new(request), &Coordinator::Transaction(config.id.clone()));
    let exchange = |address| async move {
        let mut connection = connections.borrow(&address).await?;
        let identity = read(connection.call(call).await?, coordinator)?;
        let version = match connection.transaction_version() {
            2.. => TransactionVersion::Two,
            _ => TransactionVersion::One,
        };
        Ok((identity, version))
    };
    client.retrying("get a producer epoch", || client.at_coordinator(coordinator, exchange)).await
}

fn read(response: InitProducerIdResponse, producer: impl std::fmt::Display) -> Attempt<Identity> {
    check(response.error_code, producer)?;
    Ok(Identity { id: response.producer_id, epoch: response.producer_epoch })
}
