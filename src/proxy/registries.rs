//! The user's registries, which become known one package manager at a time.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::authorization::RegistryLogins;
use super::queries::registries_of;
use super::setup::ProxySetup;
use super::target::without_userinfo;
use crate::ecosystem::{Registry, RegistryQuery, credentials};

/// Less than the 15 seconds after which pip gives up. An answer that comes later still counts.
const PATIENCE: Duration = Duration::from_secs(12);

pub struct KnownRegistries {
    answers: watch::Receiver<QueryAnswers>,
    deadline: Instant,
}

#[derive(Default)]
struct QueryAnswers {
    /// Their URLs end in a slash, and hold no user or password.
    registries: Vec<Arc<Registry>>,
    logins: RegistryLogins,
}

impl KnownRegistries {
    /// Starts every query. The channel closes when the last one has ended.
    pub fn ask(setup: &Arc<ProxySetup>, queries: &[&'static RegistryQuery]) -> Self {
        let (sender, answers) = watch::channel(QueryAnswers::default());
        let sender = Arc::new(sender);
        for &query in queries {
            let setup = Arc::clone(setup);
            let sender = Arc::clone(&sender);
            let thread = std::thread::Builder::new();
            if let Err(error) = thread.spawn(move || answer(query, &setup, &sender)) {
                tracing::warn!("cannot ask {} for its registries: {error}", query.program);
            }
        }
        Self {
            answers,
            deadline: Instant::now() + PATIENCE,
        }
    }

    /// Returns once the URL of a registry is wanted, or no more are to be expected.
    pub async fn wait_for(&self, is_wanted: &(dyn Fn(&Url) -> bool + Sync)) {
        let mut changes = self.answers.clone();
        while !self.has(is_wanted) {
            let change = timeout_at(self.deadline, changes.changed()).await;
            if !matches!(change, Ok(Ok(()))) {
                return;
            }
        }
    }

    fn has(&self, is_wanted: &dyn Fn(&Url) -> bool) -> bool {
        let answers = self.answers.borrow();
        answers.registries.iter().any(|known| is_wanted(&known.url))
    }

    pub fn has_origin_of(&self, url: &Url) -> bool {
        let origin = url.origin();
        self.has(&|registry: &Url| registry.origin() == origin)
    }

    pub fn all(&self) -> Vec<Arc<Registry>> {
        self.answers.borrow().registries.clone()
    }

    pub fn authorization_for(&self, url: &Url) -> Option<HeaderValue> {
        if !self.has_origin_of(url) {
            return None;
        }
        self.answers.borrow().logins.header_for(url)
    }
}

fn answer(query: &RegistryQuery, setup: &ProxySetup, sender: &watch::Sender<QueryAnswers>) {
    let found = registries_of(query, setup);
    if found.is_empty() {
        return;
    }
    let urls: Vec<Url> = found.iter().map(|registry| registry.url.clone()).collect();
    let stored = setup.as_user(|user| credentials(user, &urls));
    sender.send_modify(|answers| {
        answers.logins.add(&urls, stored);
        for mut registry in found {
            let folder = format!("{}/", registry.url.path().trim_end_matches('/'));
            registry.url = without_userinfo(&registry.url);
            registry.url.set_path(&folder);
            answers.registries.push(Arc::new(registry));
        }
    });
}
