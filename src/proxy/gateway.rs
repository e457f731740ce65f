//! Decides whether a host may be reached, and fetches from it with the user's credentials.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::{Method, Request};
use reqwest::Response;
use tokio::time::timeout;
use url::Url;

use super::file_hosts::{FileHostBook, RegistryPage};
use super::hosts::{AddressScope, host_label, listed_scope};
use super::messages::{Download, is_download, location_of};
use super::refusal::NotServed;
use super::registries::KnownRegistries;
use super::setup::ProxySetup;
use super::target::is_below;
use super::upstream::Upstream;
use super::visits::{OpenVisit, VisitLog};
use crate::domain::{Network, VisitOutcome};
use crate::ecosystem::RegistryQuery;

const REDIRECTS_MAX: usize = 10;
const PAGE_BYTES_MAX: usize = 8 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Gateway {
    pub visits: VisitLog,
    setup: Arc<ProxySetup>,
    queries: Vec<&'static RegistryQuery>,
    registries: OnceLock<KnownRegistries>,
    network: Mutex<Network>,
    file_hosts: Mutex<FileHostBook>,
    /// Held while pages are read, so that requests for one unknown host share the work.
    search: tokio::sync::Mutex<()>,
    upstream: Upstream,
}

impl Gateway {
    pub fn new(setup: ProxySetup, queries: Vec<&'static RegistryQuery>) -> Self {
        let setup = Arc::new(setup);
        Self {
            visits: VisitLog::default(),
            upstream: Upstream::new(Arc::clone(&setup)),
            setup,
            queries,
            registries: OnceLock::new(),
            network: Mutex::new(Network {
                allow: Vec::new(),
                approved: Vec::new(),
            }),
            file_hosts: Mutex::default(),
            search: tokio::sync::Mutex::new(()),
        }
    }

    pub fn allow(&self, network: &Network) {
        *lock(&self.network) = network.clone();
    }

    /// Admits a host if any of `origins`, which differ only by scheme, may be reached. Its name is
    /// not resolved, since a lookup is a message too.
    pub async fn admit(&self, origins: &[Url]) -> Result<(), NotServed> {
        let Some(first) = origins.first() else {
            return Err(NotServed::NoTarget);
        };
        let registries = self.registries();
        if !self.may_reach(origins) {
            let is_wanted = |known: &Url| origins.iter().any(|url| url.origin() == known.origin());
            registries.wait_for(&is_wanted).await;
        }
        if !self.may_reach(origins) {
            self.search_file_hosts(origins).await;
        }
        if self.may_reach(origins) {
            return Ok(());
        }
        // An approval would not help a private address, so it is not called unlisted.
        if AddressScope::by_spelling(first) == AddressScope::Public {
            self.visits.record(first, VisitOutcome::Unlisted);
            return Err(NotServed::Unlisted(host_label(first)));
        }
        self.visits.record(first, VisitOutcome::Private);
        Err(NotServed::Private(host_label(first)))
    }

    pub async fn forward(
        &self,
        url: &Url,
        request: Request<Incoming>,
    ) -> Result<Response, NotServed> {
        let Some(download) = Download::read(url, request).await else {
            self.visits.record(url, VisitOutcome::Upload);
            return Err(NotServed::Upload(host_label(url)));
        };
        self.admit(std::slice::from_ref(url)).await?;
        // The credential for this path may come from a manager that has not answered yet.
        let is_wanted = |known: &Url| is_below(url, known);
        self.registries().wait_for(&is_wanted).await;
        let registries = self.registries().all();
        lock(&self.file_hosts).note_request(url, &registries);
        self.fetch(download, &self.visits).await
    }

    fn registries(&self) -> &KnownRegistries {
        let ask = || KnownRegistries::ask(&self.setup, &self.queries);
        self.registries.get_or_init(ask)
    }

    /// How far inward `url` may lead, by what is known so far.
    fn scope_of(&self, url: &Url) -> Option<AddressScope> {
        if self.registries().has_origin_of(url) {
            return Some(AddressScope::Loopback);
        }
        let listed = listed_scope(&lock(&self.network), url);
        let learned = lock(&self.file_hosts).scope_of(url);
        listed.max(learned)
    }

    fn may_reach(&self, origins: &[Url]) -> bool {
        let is_within = |url: &Url| self.scope_of(url) >= Some(AddressScope::by_spelling(url));
        origins.iter().any(is_within)
    }

    /// A registry's redirects are followed here, since they lead to hosts that no list names.
    async fn fetch(&self, mut download: Download, log: &VisitLog) -> Result<Response, NotServed> {
        if !self.registries().has_origin_of(&download.url) {
            return self.send(download, log).await;
        }
        let host = host_label(&download.url);
        let asked_as_folder = format!("{}/", download.url);
        for _ in 0..=REDIRECTS_MAX {
            let response = self.send(download.clone(), log).await?;
            let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 303 | 307 | 308);
            let next = match location_of(&response) {
                Some(next) if is_redirect => next,
                _ => return Ok(response),
            };
            // The client has to hear of an added slash, or it misreads the page's relative links.
            if next.as_str() == asked_as_folder
                || !["http", "https"].contains(&next.scheme())
                || !is_download(&download.method, &next, &download.headers)
            {
                return Ok(response);
            }
            if next.origin() != download.url.origin() {
                download.headers.remove(AUTHORIZATION);
            }
            download.url = next;
        }
        let cause = "it redirects too often".to_owned();
        Err(NotServed::Failed { host, cause })
    }

    async fn send(&self, mut download: Download, log: &VisitLog) -> Result<Response, NotServed> {
        let url = download.url.clone();
        if let Some(value) = self.registries().authorization_for(&url) {
            download.headers.insert(AUTHORIZATION, value);
        }
        let scope = self.scope_of(&url).unwrap_or(AddressScope::Public);
        let mut visit = OpenVisit {
            log,
            url: &url,
            outcome: Some(VisitOutcome::Contacted),
        };
        let sent = self.upstream.send(download, scope).await;
        if matches!(sent, Err(NotServed::Private(_))) {
            visit.outcome = Some(VisitOutcome::Private);
        }
        drop(visit);
        sent
    }

    /// Reads registries' pages until one names the host.
    async fn search_file_hosts(&self, origins: &[Url]) {
        let _turn = self.search.lock().await;
        let registries = self.registries().all();
        let pages = lock(&self.file_hosts).pages_due(&registries);
        let mut reads = FuturesUnordered::new();
        for page in pages {
            reads.push(self.learn_from(page));
        }
        while !self.may_reach(origins) && reads.next().await.is_some() {}
    }

    async fn learn_from(&self, page: RegistryPage) {
        let fetched = timeout(PAGE_TIMEOUT, self.text_of(&page)).await;
        let mut book = lock(&self.file_hosts);
        match fetched {
            Ok(Some((text, source))) => book.note_page(&page, &text, source),
            _ => book.note_failure(&page),
        }
    }

    async fn text_of(&self, page: &RegistryPage) -> Option<(String, AddressScope)> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_str(page.accept).ok()?);
        let download = Download {
            method: Method::GET,
            url: page.url.clone(),
            headers,
            body: None,
        };
        // No command asked for this page.
        let unreported = VisitLog::default();
        let mut response = self.fetch(download, &unreported).await.ok()?;
        if !response.status().is_success() {
            return None;
        }
        let source = self.upstream.source_of(&response);
        let mut bytes = Vec::new();
        while bytes.len() < PAGE_BYTES_MAX {
            let Some(chunk) = response.chunk().await.ok()? else {
                break;
            };
            bytes.extend_from_slice(&chunk);
        }
        Some((String::from_utf8_lossy(&bytes).into_owned(), source))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
