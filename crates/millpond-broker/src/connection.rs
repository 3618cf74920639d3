//! One client connection: read a request, let the hooks interfere, apply it, reply.

use std::io;
use std::pin::pin;

use kafka_protocol::messages::{ApiKey, RequestHeader};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::sleep;

use crate::api::{self, Call, Handler};
use crate::frame::{self, Frame};
use crate::{Action, Cluster, NodeId, RequestInfo};

pub(crate) struct Connection {
    cluster: Cluster,
    node: NodeId,
    id: u64,
    /// Which run of the node accepted the connection, if it was running at all.
    incarnation: Option<u64>,
}

/// How an exchange ends.
pub(crate) enum Outcome {
    Reply(Vec<u8>),
    Silence,
    Disconnect,
}

impl Connection {
    pub(crate) fn accept(cluster: Cluster, node: NodeId) -> Self {
        let (id, incarnation) = {
            let mut state = cluster.write();
            (state.next_connection_id(), state.nodes.get(node).incarnation)
        };
        Self { cluster, node, id, incarnation }
    }

    pub(crate) async fn serve(self, stream: impl AsyncRead + AsyncWrite) {
        let node_stopped = self.cluster.wait_for(None, |state| {
            let current = state.nodes.get(self.node).incarnation;
            (current.is_none() || current != self.incarnation).then_some(())
        });
        let result = tokio::select! {
            biased;
            () = node_stopped => Ok(()),
            result = self.answer_requests(stream) => result,
        };
        if let Err(error) = result
            && error.kind() == io::ErrorKind::InvalidData
        {
            tracing::warn!(node = self.node, connection = self.id, %error, "closing a connection");
        }
    }

    /// Like Kafka, reads nothing while a request is in progress. So replies keep their order, and a
    /// request is applied even if its sender has gone.
    async fn answer_requests(&self, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let mut stream = pin!(BufReader::new(stream));
        loop {
            let frame = Frame::read(&mut stream).await?;
            match api::dispatch(self, frame).await? {
                Outcome::Reply(reply) => {
                    stream.write_all(&reply).await?;
                    stream.flush().await?;
                }
                Outcome::Silence => {}
                Outcome::Disconnect => return Ok(()),
            }
        }
    }

    pub(crate) async fn exchange<R: Handler>(&self, mut frame: Frame) -> io::Result<Outcome> {
        let Frame { api, version, .. } = frame;
        let header: RequestHeader = frame.decode(R::header_version(version))?;
        let settings = self.cluster.read().settings;
        if !api::supports(settings, api, version) {
            if api != ApiKey::ApiVersions {
                return Err(frame::violation(format!("unsupported version {version} of {api:?}")));
            }
            let response = api::unsupported_api_versions(settings);
            return frame::encode(header.correlation_id, &response, 0).map(Outcome::Reply);
        }
        let request: R = frame.decode(version)?;
        let client_id = header.client_id.as_deref().unwrap_or_default();
        let call = Call { cluster: &self.cluster, node: self.node, version, client_id };

        let action = self.cluster.hooks().decide(|| RequestInfo {
            api,
            version,
            node: self.node,
            connection: self.id,
            client_id: client_id.to_owned(),
            topics: request.topics(&self.cluster.read().topics),
        });
        tracing::trace!(node = self.node, connection = self.id, ?api, version, ?action, "request");
        Ok(match carry_out(action, &request, &call).await {
            Some(response) if request.expects_reply() => {
                Outcome::Reply(frame::encode(header.correlation_id, &response, version)?)
            }
            Some(_) => Outcome::Silence,
            None => Outcome::Disconnect,
        })
    }
}

/// Returns the response, or nothing if the connection is to be dropped.
async fn carry_out<R: Handler>(
    action: Action,
    request: &R,
    call: &Call<'_>,
) -> Option<R::Response> {
    let refuse = |error| request.refuse(error, call.version);
    match &action {
        Action::Fail(error) => return Some(refuse(*error)),
        Action::Disconnect => return None,
        Action::DelayRequest(delay) => sleep(*delay).await,
        Action::HoldRequest(gate) => gate.pass().await,
        _ => {}
    }
    let response = request.handle(call).await.unwrap_or_else(refuse);
    match &action {
        Action::ApplyThenFail(error) => return Some(refuse(*error)),
        Action::ApplyThenDisconnect => return None,
        Action::DelayReply(delay) => sleep(*delay).await,
        Action::HoldRequest(gate) => gate.note_applied(),
        Action::HoldReply(gate) => {
            gate.note_applied();
            gate.pass().await;
        }
        _ => {}
    }
    Some(response)
}
