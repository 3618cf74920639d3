//! A connection to one broker: its handshake, versions and correlation of answers.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use millpond_batch::BufferPool;
use tokio::sync::oneshot;

use super::transport::Transport;
use super::{Address, Api, Call, Chunks, decode, name};
use crate::error::{Attempt, Fault, check};
use crate::{Error, Platform};

/// A broker that is down often stays silent, and another may be waiting to be tried.
const MAX_HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// What every connection of a pool has in common.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) platform: Arc<dyn Platform>,
    pub(super) client_id: StrBytes,
    pub(super) request_timeout: Duration,
    pub(super) buffers: BufferPool,
}

pub(crate) struct Connection {
    address: Address,
    settings: Settings,
    transport: Transport,
    /// The broker's versions, by API key.
    versions: BTreeMap<i16, RangeInclusive<i16>>,
    transaction_version: i16,
    next_correlation_id: i32,
    /// Requests that have had no answer that could be read.
    unanswered: usize,
}

/// The claim on the answer to a request that has been sent.
pub(crate) struct Ticket<R> {
    response: oneshot::Receiver<Bytes>,
    correlation_id: i32,
    version: i16,
    request: PhantomData<fn() -> R>,
}

impl Connection {
    /// The one place where a connection is set up.
    pub(super) async fn open(address: &Address, settings: &Settings) -> Attempt<Self> {
        let mut connection = Self {
            address: address.clone(),
            settings: settings.clone(),
            transport: Transport::open(&*settings.platform, address, settings.buffers.clone()),
            versions: BTreeMap::new(),
            transaction_version: 0,
            next_correlation_id: 0,
            unanswered: 0,
        };
        let offer = connection.ask_for_versions().await?;
        connection.versions = (offer.api_keys.iter())
            .map(|api| (api.api_key, api.min_version..=api.max_version))
            .collect();
        connection.transaction_version = (offer.finalized_features.iter())
            .find(|feature| feature.name == *"transaction.version")
            .map_or(0, |feature| feature.max_version_level);
        Ok(connection)
    }

    async fn ask_for_versions(&mut self) -> Attempt<ApiVersionsResponse> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(name("millpond"))
            .with_client_software_version(name(env!("CARGO_PKG_VERSION")));
        let version = *ApiVersionsRequest::SPOKEN.end();
        let ticket = self.send::<ApiVersionsRequest>(version, encode(&request, version)?)?;
        let limit = self.settings.request_timeout.min(MAX_HANDSHAKE_TIME);
        let body = self.await_body(ticket, limit).await;

        let not_kafka = |cause| Error::NotKafka { address: self.address.to_string(), cause };
        let mut body = match body {
            Ok(body) => body,
            Err(Breakdown::Garbled(cause)) => return Err(not_kafka(cause).into()),
            Err(Breakdown::Lost(cause)) => return Err(self.fault(cause)),
        };
        // A broker that is too old for the request answers in the layout of version 0.
        if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes()) {
            return Err(self.unsupported::<ApiVersionsRequest>(&ApiVersionsRequest::SPOKEN).into());
        }
        let offer: ApiVersionsResponse = decode(&mut body, version).map_err(not_kafka)?;
        self.unanswered -= 1;
        check(offer.error_code, &self.address)?;
        Ok(offer)
    }

    /// Sends a request, and waits for its answer.
    pub(crate) async fn call<R: Api>(&mut self, call: &Call<R>) -> Attempt<R::Response> {
        let version = self.negotiate::<R>(&call.versions)?;
        let ticket = self.send::<R>(version, encode(&call.request, version)?)?;
        self.receive(ticket, call.hold_time).await
    }

    /// The highest of `spoken` that the broker knows.
    pub(crate) fn negotiate<R: Api>(&self, spoken: &RangeInclusive<i16>) -> Result<i16, Error> {
        let known = self.versions.get(&R::KEY);
        let shared =
            known.and_then(|known| spoken.clone().rfind(|version| known.contains(version)));
        shared.ok_or_else(|| self.unsupported::<R>(spoken))
    }

    /// Sends an encoded request. The broker handles requests in the order in which they are sent.
    pub(crate) fn send<R: Api>(&mut self, version: i16, mut frame: Chunks) -> Attempt<Ticket<R>> {
        let correlation_id = self.next_correlation_id;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(self.settings.client_id.clone()));
        let mut head = vec![0; size_of::<i32>()];
        header.encode(&mut head, R::header_version(version)).map_err(unencodable)?;
        let size = head.len() - size_of::<i32>() + frame.remaining();
        head.as_mut_slice().put_i32(size.try_into().map_err(unencodable)?);
        frame.push_front(head.into());

        self.next_correlation_id = correlation_id.wrapping_add(1);
        self.unanswered += 1;
        let response = self.transport.send(frame);
        Ok(Ticket { response, correlation_id, version, request: PhantomData })
    }

    /// Waits for an answer, for up to `hold_time` more than the request timeout.
    pub(crate) async fn receive<R: Api>(
        &mut self,
        ticket: Ticket<R>,
        hold_time: Duration,
    ) -> Attempt<R::Response> {
        let version = ticket.version;
        let limit = self.settings.request_timeout.saturating_add(hold_time);
        let body = self.await_body(ticket, limit).await;
        let response = body.and_then(|mut it| decode(&mut it, version).map_err(Breakdown::Garbled));
        self.unanswered -= usize::from(response.is_ok());
        response.map_err(|breakdown| match breakdown {
            Breakdown::Lost(cause) => self.fault(cause),
            Breakdown::Garbled(cause) => self.fault(format_args!("malformed response: {cause}")),
        })
    }

    async fn await_body<R: Api>(
        &mut self,
        ticket: Ticket<R>,
        limit: Duration,
    ) -> Result<Bytes, Breakdown> {
        let mut frame = match self.settings.platform.timeout(limit, ticket.response).await {
            Some(Ok(frame)) => frame,
            Some(Err(_)) => return Err(Breakdown::of(self.transport.failure())),
            None => return Err(Breakdown::Lost(format!("no answer within {limit:.1?}"))),
        };
        let header_version = R::Response::header_version(ticket.version);
        let header: ResponseHeader =
            decode(&mut frame, header_version).map_err(Breakdown::Garbled)?;
        if header.correlation_id != ticket.correlation_id {
            return Err(Breakdown::Garbled("it answered another request".into()));
        }
        Ok(frame)
    }

    /// The cluster's finalized `transaction.version` when this connection opened, or 0.
    pub(crate) fn transaction_version(&self) -> i16 {
        self.transaction_version
    }

    pub(super) fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn has_unanswered(&self) -> bool {
        self.unanswered > 0
    }

    pub(super) fn is_broken(&self) -> bool {
        self.transport.failure().is_some()
    }

    fn fault(&self, cause: impl Display) -> Fault {
        Fault::relocate(format_args!("{}: {cause}", self.address))
    }

    fn unsupported<R: Api>(&self, spoken: &RangeInclusive<i16>) -> Error {
        let key = ApiKey::try_from(R::KEY).expect("every request type has a known key");
        let request = format!("{key:?} in versions {} to {}", spoken.start(), spoken.end());
        Error::UnsupportedBroker { address: self.address.to_string(), request }
    }
}

/// Why a request has no answer.
enum Breakdown {
    Lost(String),
    Garbled(String),
}

impl Breakdown {
    fn of(failure: Option<&io::Error>) -> Self {
        match failure.filter(|error| error.kind() != io::ErrorKind::UnexpectedEof) {
            Some(error) if error.kind() == io::ErrorKind::InvalidData => {
                Self::Garbled(error.to_string())
            }
            Some(error) => Self::Lost(error.to_string()),
            None => Self::Lost("the connection was closed".into()),
        }
    }
}

fn encode(request: &impl Encodable, version: i16) -> Result<Chunks, Error> {
    let mut body = Vec::new();
    request.encode(&mut body, version).map_err(unencodable)?;
    let mut chunks = Chunks::default();
    chunks.push_back(body.into());
    Ok(chunks)
}

fn unencodable(cause: impl Display) -> Error {
    Error::Unencodable { cause: cause.to_string() }
}
