//! Starts the proxy's thread, and is the keeper's handle on it.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::authority::CertificateAuthority;
use super::connection::Entrance;
use super::gateway::Gateway;
use super::setup::ProxySetup;
use crate::domain::{HostVisit, Network};
use crate::ecosystem::{RegistryQuery, registry_queries};

/// The proxy stops when its last clone is dropped.
#[derive(Clone)]
pub struct Proxy {
    entrance: Arc<Entrance>,
    runtime: Handle,
    _stop: Arc<oneshot::Sender<()>>,
}

impl Proxy {
    /// Makes a key and a thread. All else waits for the first request.
    pub fn start(setup: ProxySetup) -> Result<Self> {
        Self::with_queries(setup, registry_queries().collect())
    }

    pub(super) fn with_queries(
        setup: ProxySetup,
        queries: Vec<&'static RegistryQuery>,
    ) -> Result<Self> {
        let gateway = Gateway::new(setup, queries);
        let entrance = Entrance::new(gateway, CertificateAuthority::new()?);
        let runtime = crate::net::runtime()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().name("proxy".into());
        thread.spawn(move || {
            let _dropped = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self {
            entrance: Arc::new(entrance),
            runtime: handle,
            _stop: Arc::new(stop),
        })
    }

    /// The certificate that clients have to trust.
    pub fn authority_pem(&self) -> &str {
        self.entrance.authority.pem()
    }

    /// Answers on the proxy's own port, or on one that mirrors a registry on the user's loopback.
    pub fn serve(&self, listener: TcpListener) {
        let entrance = Arc::clone(&self.entrance);
        self.runtime.spawn(async move {
            if let Err(error) = entrance.listen(listener).await {
                tracing::warn!("the proxy cannot listen: {error}");
            }
        });
    }

    /// Replaces the lists. They bind the next request, on open connections too.
    pub fn allow(&self, network: &Network) {
        self.entrance.gateway.allow(network);
    }

    /// Each distinct host and outcome since the last call.
    pub fn take_visits(&self) -> Vec<HostVisit> {
        self.entrance.gateway.visits.take()
    }
}
