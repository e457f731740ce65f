//! Recognizes commands that only download, from addresses that they spell out.

use super::arguments::is_flag;
use super::host_names::{normalize_host, without_port};
use super::simple_command::{Word, texts_of};
use super::special_cases::LOCAL_HOSTS;

/// The flags with which a program still only downloads, and only from the addresses given. Any
/// other flag makes the command more than a plain download.
struct DownloadFlags {
    /// Short flags without a value.
    letters: &'static str,
    /// Short flags with one.
    valued_letters: &'static str,
    /// Long flags without a value, separated by spaces.
    switches: &'static str,
    valued: &'static str,
}

const CURL: DownloadFlags = DownloadFlags {
    letters: "sSfLOJIivkgNRq#46",
    valued_letters: "omAHwrC",
    switches: "silent show-error fail fail-with-body location remote-name remote-header-name head \
               include verbose insecure globoff compressed create-dirs progress-bar \
               no-progress-meter retry-all-errors retry-connrefused tlsv1.2 tlsv1.3 http1.1 http2",
    valued: "output max-time connect-timeout retry retry-delay retry-max-time max-redirs \
             user-agent header write-out range continue-at proto",
};
const WGET: DownloadFlags = DownloadFlags {
    letters: "qcvNS46",
    valued_letters: "OPTtU",
    switches: "quiet continue verbose no-verbose no-clobber timestamping server-response spider \
               show-progress content-disposition no-check-certificate https-only",
    valued: "output-document directory-prefix timeout tries user-agent header progress",
};
const GIT_CLONE: DownloadFlags = DownloadFlags {
    letters: "qvn",
    valued_letters: "bo",
    switches: "quiet verbose progress no-checkout bare single-branch no-single-branch no-tags sparse",
    valued: "depth branch origin filter shallow-since",
};

/// The normalized hosts of a plain download. `None` for any other command.
pub fn plain_download(program: &str, words: &[Word]) -> Option<Vec<String>> {
    if words.iter().any(|word| word.dynamic) {
        return None;
    }
    let arguments = texts_of(words);
    let addresses = match (program, arguments.as_slice()) {
        ("curl", all) => CURL.operands(all)?,
        ("wget", all) => WGET.operands(all)?,
        ("git", ["clone", rest @ ..]) => match GIT_CLONE.operands(rest)?.as_slice() {
            [address] | [address, _] if address.starts_with("https://") => vec![*address],
            _ => return None,
        },
        _ => return None,
    };
    let mut hosts = Vec::new();
    for address in addresses {
        let host = if address.contains("://") {
            normalize_host(address)?
        } else {
            normalize_host(&format!("http://{address}"))?
        };
        // In the sandbox, these name its own loopback, which the proxy does not serve.
        if LOCAL_HOSTS.contains(&without_port(&host)) {
            return None;
        }
        hosts.push(host);
    }
    if hosts.is_empty() { None } else { Some(hosts) }
}

impl DownloadFlags {
    /// The arguments that are neither flags nor their values. `None` if some flag is not listed.
    fn operands<'a>(&self, arguments: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut operands = Vec::new();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if !is_flag(word) {
                operands.push(*word);
            } else if self.takes_the_next_word(word)? {
                words.next()?;
            }
        }
        Some(operands)
    }

    /// `None` if the flag is not listed.
    fn takes_the_next_word(&self, flag: &str) -> Option<bool> {
        let is_in = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
        if let Some(long) = flag.strip_prefix("--") {
            return match long.split_once('=') {
                Some((name, _)) if is_in(self.valued, name) => Some(false),
                None if is_in(self.valued, long) => Some(true),
                None if is_in(self.switches, long) => Some(false),
                _ => None,
            };
        }
        for (index, letter) in flag.char_indices().skip(1) {
            if self.valued_letters.contains(letter) {
                // The rest of the word, if there is any, is the value.
                return Some(index + 1 == flag.len());
            }
            if !self.letters.contains(letter) {
                return None;
            }
        }
        Some(false)
    }
}
