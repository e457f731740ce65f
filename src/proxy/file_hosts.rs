//! The other hosts on which registries keep their files, and the pages that may name more.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use url::{Origin, Url};

use super::hosts::AddressScope;
use super::target::is_below;
use crate::ecosystem::Registry;

const LISTINGS_KEPT: usize = 64;
const LISTINGS_READ_AT_ONCE: usize = 8;
const ATTEMPTS_KEPT: usize = 4096;
const FILE_HOSTS_MAX: usize = 256;
const RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct RegistryPage {
    pub url: Url,
    pub accept: &'static str,
    pub read: fn(&str) -> Vec<Url>,
}

enum PageAttempt {
    Read,
    FailedAt(Instant),
}

#[derive(Default)]
pub struct FileHostBook {
    hosts: HashMap<Origin, AddressScope>,
    /// The listings that clients asked for, newest first.
    listings: VecDeque<RegistryPage>,
    attempts: HashMap<Url, PageAttempt>,
}

impl FileHostBook {
    pub fn scope_of(&self, url: &Url) -> Option<AddressScope> {
        self.hosts.get(&url.origin()).copied()
    }

    /// Remembers `url` if it lists a package's files.
    pub fn note_request(&mut self, url: &Url, registries: &[Arc<Registry>]) {
        for registry in registries {
            if let Some(file_hosts) = &registry.file_hosts
                && is_below(url, &registry.url)
                && let Some(path) = url.path().strip_prefix(registry.url.path())
                && (file_hosts.is_listing)(path)
            {
                self.listings.retain(|page| page.url != *url);
                self.listings.push_front(RegistryPage {
                    url: url.clone(),
                    accept: file_hosts.accept,
                    read: file_hosts.read,
                });
                self.listings.truncate(LISTINGS_KEPT);
                return;
            }
        }
    }

    /// The samples and the newest listings that have not been read.
    pub fn pages_due(&self, registries: &[Arc<Registry>]) -> Vec<RegistryPage> {
        let listings = self.listings.iter().filter(|page| self.is_due(&page.url));
        let mut pages: Vec<RegistryPage> = listings.take(LISTINGS_READ_AT_ONCE).cloned().collect();
        for registry in registries {
            if let Some(file_hosts) = &registry.file_hosts
                && let Ok(url) = registry.url.join(file_hosts.sample)
                && self.is_due(&url)
                && pages.iter().all(|page| page.url != url)
            {
                pages.push(RegistryPage {
                    url,
                    accept: file_hosts.accept,
                    read: file_hosts.read,
                });
            }
        }
        pages
    }

    fn is_due(&self, url: &Url) -> bool {
        match self.attempts.get(url) {
            Some(PageAttempt::Read) => false,
            Some(PageAttempt::FailedAt(time)) => time.elapsed() >= RETRY_AFTER,
            None => true,
        }
    }

    /// `source` is where the page came from.
    pub fn note_page(&mut self, page: &RegistryPage, text: &str, source: AddressScope) {
        self.note_attempt(page, PageAttempt::Read);
        for link in (page.read)(text) {
            if self.hosts.len() < FILE_HOSTS_MAX
                && let Some(scope) = inherited_scope(&link, source)
            {
                let known = self.hosts.entry(link.origin()).or_insert(scope);
                *known = scope.max(*known);
            }
        }
    }

    pub fn note_failure(&mut self, page: &RegistryPage) {
        self.note_attempt(page, PageAttempt::FailedAt(Instant::now()));
    }

    fn note_attempt(&mut self, page: &RegistryPage, attempt: PageAttempt) {
        if self.attempts.len() >= ATTEMPTS_KEPT {
            self.attempts.clear();
        }
        self.attempts.insert(page.url.clone(), attempt);
    }
}

/// A page cannot lead further inward than it lies itself, and never to a link-local address, where
/// clouds hand out credentials.
fn inherited_scope(link: &Url, source: AddressScope) -> Option<AddressScope> {
    let spelled = AddressScope::by_spelling(link);
    let is_web = ["http", "https"].contains(&link.scheme());
    if !is_web || spelled > source || spelled == AddressScope::LinkLocal {
        return None;
    }
    Some(spelled.max(source.min(AddressScope::Private)))
}

#[cfg(test)]
mod tests {
    use super::AddressScope::{Loopback, Private, Public};
    use super::*;

    #[test]
    fn a_page_leads_no_further_inward_than_it_lies() {
        for (link, source, expected) in [
            ("https://files.test/a", Public, Some(Public)),
            ("https://10.0.0.1/a", Public, None),
            ("https://files.test/a", Private, Some(Private)),
            ("http://localhost:81/a", Private, None),
            ("http://localhost:81/a", Loopback, Some(Loopback)),
            ("https://files.test/a", Loopback, Some(Private)),
            ("http://169.254.0.1/a", Loopback, None),
            ("ftp://files.test/a", Public, None),
        ] {
            let scope = inherited_scope(&Url::parse(link).unwrap(), source);
            assert_eq!(scope, expected, "{link} from {source:?}");
        }
    }
}
