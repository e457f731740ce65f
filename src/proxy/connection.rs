//! Accepts clients, and unwraps their tunnels and TLS down to single requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use reqwest::Body;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use url::Url;

use super::authority::CertificateAuthority;
use super::gateway::Gateway;
use super::messages::relayed;
use super::refusal::NotServed;
use super::target::{Addressing, origin_of};

/// More have to wait, so that commands cannot use up the keeper's file descriptors.
const CONNECTIONS_MAX: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

/// What all listeners share.
pub struct Entrance {
    pub gateway: Gateway,
    pub authority: CertificateAuthority,
    slots: Arc<Semaphore>,
}

impl Entrance {
    pub fn new(gateway: Gateway, authority: CertificateAuthority) -> Self {
        Self {
            gateway,
            authority,
            slots: Arc::new(Semaphore::new(CONNECTIONS_MAX)),
        }
    }

    pub async fn listen(self: Arc<Self>, listener: std::net::TcpListener) -> Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let port = listener.local_addr()?.port();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let slot = Arc::clone(&self.slots).acquire_owned().await?;
            let client = Arc::new(ProxyClient {
                entrance: Arc::clone(&self),
                port,
                _slot: slot,
            });
            // An error ends only this connection, and its client reports that.
            tokio::spawn(client.serve(stream));
        }
    }
}

/// One connection from the sandbox.
struct ProxyClient {
    entrance: Arc<Entrance>,
    /// The listener's.
    port: u16,
    _slot: OwnedSemaphorePermit,
}

impl ProxyClient {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let own_address = stream.local_addr()?.ip().to_canonical();
        let mut stream = BufReader::new(stream);
        if opens_with_tls(&mut stream).await? {
            let names = ["localhost".to_owned(), own_address.to_string()];
            let addressing = Addressing::SecureMirror(self.port);
            return self.serve_tls(stream, &names, addressing).await;
        }
        let service = service_fn(move |request| Arc::clone(&self).answer_outermost(request));
        let connection = server().serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await?;
        Ok(())
    }

    async fn answer_outermost(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        if *request.method() != Method::CONNECT {
            let addressing = Addressing::Plain(self.port);
            return self.answer(addressing, request).await;
        }
        let Some(origins) = tunnel_origins(request.uri()) else {
            return Ok(NotServed::NoTarget.response());
        };
        if let Err(reason) = self.entrance.gateway.admit(&origins).await {
            return Ok(reason.response());
        }
        let upgrade = hyper::upgrade::on(&mut request);
        tokio::spawn(self.serve_tunnel(upgrade, origins));
        Ok(Response::new(Body::default()))
    }

    async fn serve_tunnel(self: Arc<Self>, upgrade: OnUpgrade, origins: [Url; 2]) -> Result<()> {
        let [secure, plain] = origins;
        let mut stream = BufReader::new(TokioIo::new(upgrade.await?));
        if !opens_with_tls(&mut stream).await? {
            return self.serve_requests(stream, Addressing::Tunnel(plain)).await;
        }
        let host = secure.host_str().unwrap_or_default();
        let names = [host.trim_matches(['[', ']']).to_owned()];
        self.serve_tls(stream, &names, Addressing::Tunnel(secure))
            .await
    }

    async fn serve_tls<S>(
        self: Arc<Self>,
        stream: S,
        names: &[String],
        addressing: Addressing,
    ) -> Result<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let acceptor = self.entrance.authority.acceptor(names)?;
        let stream = timeout(IDLE_TIMEOUT, acceptor.accept(stream)).await??;
        self.serve_requests(stream, addressing).await
    }

    async fn serve_requests<S>(self: Arc<Self>, stream: S, addressing: Addressing) -> Result<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let service =
            service_fn(move |request| Arc::clone(&self).answer(addressing.clone(), request));
        let connection = server().serve_connection(TokioIo::new(stream), service);
        connection.await?;
        Ok(())
    }

    async fn answer(
        self: Arc<Self>,
        addressing: Addressing,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let Some(url) = addressing.target(request.uri(), request.headers()) else {
            return Ok(NotServed::NoTarget.response());
        };
        let forwarded = self.entrance.gateway.forward(&url, request).await;
        match forwarded {
            Ok(response) => Ok(relayed(response)),
            Err(reason) => Ok(reason.response()),
        }
    }
}

/// A tunnel's scheme shows only once it is open, so this gives both: HTTPS, then HTTP.
fn tunnel_origins(uri: &Uri) -> Option<[Url; 2]> {
    let authority = uri.authority()?;
    authority.port_u16()?;
    Some([
        origin_of("https", authority)?,
        origin_of("http", authority)?,
    ])
}

async fn opens_with_tls<S: AsyncRead + Unpin>(stream: &mut BufReader<S>) -> Result<bool> {
    let opening = timeout(IDLE_TIMEOUT, stream.fill_buf()).await??;
    Ok(opening.first() == Some(&TLS_HANDSHAKE_RECORD))
}

fn server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new());
    builder.header_read_timeout(IDLE_TIMEOUT);
    builder
}
