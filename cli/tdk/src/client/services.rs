//! The generated clients, over a channel that shows the token.

use tabletide_common::limits::MESSAGE_BYTES;
use tabletide_common::{Code, Result};
use tabletide_proto::api;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

/// The default shows no token.
#[derive(Clone, Default)]
pub(crate) struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    pub(crate) fn new(token: &str) -> Result<Self> {
        let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(|_| {
            Code::InvalidArgument.because("the token holds characters that no token has")
        })?;
        value.set_sensitive(true);
        Ok(Self(Some(value)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

pub(crate) type Transport = InterceptedService<Channel, Bearer>;

/// A generated client.
pub(crate) trait Service {
    fn on(transport: Transport) -> Self;
}

macro_rules! services {
    ($($name:ident = $module:ident::$generated:ident,)*) => {$(
        pub(crate) type $name = api::$module::$generated<Transport>;

        impl Service for $name {
            fn on(transport: Transport) -> Self {
                Self::new(transport).max_decoding_message_size(MESSAGE_BYTES)
            }
        }
    )*};
}

services! {
    Collections = collection_service_client::CollectionServiceClient,
    Console = console_service_client::ConsoleServiceClient,
    Functions = function_service_client::FunctionServiceClient,
    Plans = plan_service_client::PlanServiceClient,
    Queries = query_service_client::QueryServiceClient,
    Server = server_service_client::ServerServiceClient,
    Streams = stream_service_client::StreamServiceClient,
    Tables = table_service_client::TableServiceClient,
    Tokens = token_service_client::TokenServiceClient,
}
