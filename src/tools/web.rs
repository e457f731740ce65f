//! `web_fetch` and `web_search`.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use url::Url;

use crate::net::client_for;

pub const SEARCH_ADDRESS: &str = "https://google.serper.dev/search";
const PAGE_BYTES_MAX: usize = 2 << 20;
const REDIRECTS_MAX: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Converting recurses, and a page chooses its own depth.
const CONVERTER_STACK_BYTES: usize = 512 << 20;
const OPEN_TAGS_MAX: usize = 5000;

pub fn parse_url(text: &str) -> Result<Url, String> {
    let url =
        Url::parse(text.trim()).map_err(|error| format!("`{text}` is not an address: {error}."))?;
    if ["http", "https"].contains(&url.scheme()) {
        Ok(url)
    } else {
        Err("Only http and https addresses can be fetched.".into())
    }
}

/// Whether an address belongs to the internet at large.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let [first, second, third, _] = v4.octets();
            let shared = first == 100 && second & 0xc0 == 64;
            let reserved = first == 0
                || first >= 224
                || (first, second, third) == (192, 0, 0)
                || first == 198 && second & 0xfe == 18;
            !(v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || v4.is_documentation()
                || shared
                || reserved)
        }
        IpAddr::V6(v6) => {
            let inner = |high: u16, low: u16| {
                is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            };
            // Several forms carry an IPv4 address inside.
            match v6.segments() {
                [0, 0, 0, 0, 0, 0xffff, high, low]
                | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
                | [0x2002, high, low, ..] => inner(high, low),
                [0x2001, 0 | 0xdb8, ..] => false,
                [first, ..] => first & 0xe000 == 0x2000,
            }
        }
    }
}

/// `private_hosts` holds `host` or `host:port` entries.
pub fn may_reach(url: &Url, addresses: &[SocketAddr], private_hosts: &[String]) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    private_hosts
        .iter()
        .any(|allowed| allowed == host || *allowed == with_port)
        || addresses.iter().all(|address| is_public(address.ip()))
}

pub async fn fetch(mut url: Url, private_hosts: &[String]) -> Result<String> {
    let approved = url.host_str().unwrap_or_default().to_owned();
    for _ in 0..=REDIRECTS_MAX {
        let host = url.host_str().unwrap_or_default().to_owned();
        if host.trim_start_matches("www.") != approved.trim_start_matches("www.") {
            return Ok(format!(
                "The page redirects to another site. To follow, fetch {url}"
            ));
        }
        let port = url.port_or_known_default().unwrap_or(80);
        let addresses: Vec<_> = tokio::net::lookup_host((host.trim_matches(['[', ']']), port))
            .await
            .with_context(|| format!("cannot find {host}"))?
            .collect();
        ensure!(
            may_reach(&url, &addresses, private_hosts),
            "{host} has a private or local address. The user can allow it with web.private_hosts"
        );
        // The addresses that were judged are the ones that are used: no second lookup.
        let client = client_for(url.as_str())
            .resolve_to_addrs(&host, &addresses)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .build()?;
        let response = client
            .get(url.clone())
            .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.5")
            .send()
            .await?;
        let location = if response.status().is_redirection() {
            response.headers().get("location")
        } else {
            None
        };
        match location {
            Some(next) => {
                url = parse_url(url.join(next.to_str()?)?.as_str()).map_err(anyhow::Error::msg)?;
            }
            None => return readable(response.error_for_status()?).await,
        }
    }
    bail!("more than {REDIRECTS_MAX} redirects")
}

async fn readable(mut response: reqwest::Response) -> Result<String> {
    let kind = response
        .headers()
        .get("content-type")
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or("text/plain")
        .to_lowercase();
    ensure!(
        ["text/", "json", "xml", "javascript", "yaml"]
            .iter()
            .any(|textual| kind.contains(textual)),
        "it is {kind}, not text"
    );
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?
        && body.len() < PAGE_BYTES_MAX
    {
        body.extend_from_slice(&chunk);
    }
    let charset = kind.split_once("charset=").and_then(|(_, label)| {
        encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes())
    });
    let text = charset
        .unwrap_or(encoding_rs::UTF_8)
        .decode(&body)
        .0
        .into_owned();
    if !kind.contains("html") {
        return Ok(text);
    }
    let open_tags = ["div", "span", "ul", "table", "blockquote"].map(|tag| {
        text.matches(&format!("<{tag}"))
            .count()
            .saturating_sub(text.matches(&format!("</{tag}")).count())
    });
    ensure!(
        open_tags.iter().sum::<usize>() <= OPEN_TAGS_MAX,
        "the page nests too deeply to be read"
    );
    let convert = move || {
        htmd::HtmlToMarkdown::builder()
            .skip_tags(vec![
                "script", "style", "noscript", "nav", "footer", "svg", "img", "form",
            ])
            .build()
            .convert(text.as_str())
    };
    let converted = std::thread::Builder::new()
        .stack_size(CONVERTER_STACK_BYTES)
        .spawn(convert)?
        .join();
    Ok(converted.map_err(|_| anyhow::anyhow!("the page cannot be read"))??)
}

pub async fn search(address: &str, key: &str, query: &str) -> Result<String> {
    let request = client_for(address)
        .timeout(TIMEOUT)
        .build()?
        .post(address)
        .header("x-api-key", key)
        .header("content-type", "application/json");
    let response = request
        .body(json!({"q": query, "num": 8}).to_string())
        .send()
        .await?
        .error_for_status()?;
    let found: Value = serde_json::from_slice(&response.bytes().await?)?;
    let mut text = String::new();
    for hit in found["organic"].as_array().into_iter().flatten() {
        let [title, link, snippet] =
            ["title", "link", "snippet"].map(|field| hit[field].as_str().unwrap_or_default());
        _ = writeln!(text, "{title}\n{link}\n{snippet}\n");
    }
    Ok(if text.is_empty() {
        "No results.".into()
    } else {
        text
    })
}
