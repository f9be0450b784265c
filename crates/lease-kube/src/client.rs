//! Connecting to the API server.

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::api::DynamicObject;
use kube::client::{AuthError, ConfigExt};
use kube::{Api, Client, Config};
use soloist_lease::{StoreError, StoreErrorKind};
use tower::{BoxError, ServiceBuilder};

use crate::object;

pub(crate) type Leases = Api<DynamicObject>;

pub(crate) async fn connect(config: Config, server: String) -> Result<Leases, StoreError> {
    Ok(Api::default_namespaced_with(open(config, &server).await?, &object::resource()))
}

pub(crate) async fn open(config: Config, server: &str) -> Result<Client, StoreError> {
    // Making a client can run a credential plugin.
    let client = tokio::task::spawn_blocking(|| client(config)).await;
    client
        .map_err(|error| StoreError::in_transit(server, &error))?
        .map_err(|error| failure(server, &error))
}

/// kube's own client leaves Nagle's algorithm on, which stalls a new connection for tens of
/// milliseconds. A dead agent's lease is always released over a new one.
fn client(config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

pub(crate) fn failure(server: &str, error: &kube::Error) -> StoreError {
    let mut causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    // Such an error quotes a plugin's command line, variables and output.
    if causes.any(|cause| cause.is::<AuthError>()) {
        let message = format!(
            "the credentials for {server} cannot be loaded; see what `kubectl auth whoami` says"
        );
        return StoreError::new(StoreErrorKind::Credentials, message);
    }
    StoreError::in_transit(server, error)
}
