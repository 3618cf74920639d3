//! ApiVersions.

use std::ops::RangeInclusive;

use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::{APIS, Call, Handler};
use crate::ResponseError;
use crate::state::{Result, Settings};

const TRANSACTION_VERSION: &str = "transaction.version";

pub(super) struct Api {
    pub(super) key: ApiKey,
    pub(super) min: i16,
    pub(super) max_v1: i16,
    pub(super) max_v2: i16,
}

impl Api {
    fn versions(&self, settings: Settings) -> RangeInclusive<i16> {
        self.min..=if settings.transaction_version < 2 { self.max_v1 } else { self.max_v2 }
    }

    fn advertise(&self, settings: Settings) -> ApiVersion {
        let (min, max) = self.versions(settings).into_inner();
        ApiVersion::default()
            .with_api_key(self.key as i16)
            .with_min_version(min)
            .with_max_version(max)
    }
}

pub(crate) fn supports(settings: Settings, key: ApiKey, version: i16) -> bool {
    APIS.iter().any(|api| api.key == key && api.versions(settings).contains(&version))
}

/// Tells a client that is newer than us which version to ask in.
pub(crate) fn unsupported_api_versions(settings: Settings) -> ApiVersionsResponse {
    let own = APIS.iter().filter(|api| api.key == ApiKey::ApiVersions);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own.map(|api| api.advertise(settings)).collect())
}

impl Handler for ApiVersionsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<ApiVersionsResponse> {
        let settings = call.cluster.read().settings;
        let response = ApiVersionsResponse::default()
            .with_api_keys(APIS.iter().map(|api| api.advertise(settings)).collect());
        let level = settings.transaction_version;
        // Kafka 3 has no such feature.
        if level < 2 || call.version < 3 {
            return Ok(response);
        }
        let supported = SupportedFeatureKey::default()
            .with_name(TRANSACTION_VERSION.into())
            .with_min_version(1)
            .with_max_version(level);
        let finalized = FinalizedFeatureKey::default()
            .with_name(TRANSACTION_VERSION.into())
            .with_min_version_level(level)
            .with_max_version_level(level);
        Ok(response
            .with_supported_features(vec![supported])
            .with_finalized_features_epoch(1)
            .with_finalized_features(vec![finalized]))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> ApiVersionsResponse {
        ApiVersionsResponse::default().with_error_code(error.code())
    }
}
