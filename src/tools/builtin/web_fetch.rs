//! `web_fetch`: downloads a page, and turns it into Markdown.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use reqwest::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::domain::{Reach, ToolResult, ToolSchema};
use crate::net::client_for;
use crate::policy::ToolRule;
use crate::tools::action::{Action, Meaning, ReadContext, Reading, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};
use crate::tools::web::{REQUEST_TIMEOUT, may_reach, parse_url};

pub const TOOL: Description = Description {
    name: "web_fetch",
    aliases: &["webfetch"],
    replaces: None,
    kind: ToolKind::Web,
    rules: RuleUse::OwnCalls,
    availability: Availability::Everyone,
    offer,
    parse,
};

const PAGE_BYTES_MAX: usize = 2 << 20;
const REDIRECTS_MAX: usize = 5;
/// A content type that holds one of these is text.
const TEXT_TYPES: &[&str] = &["text/", "json", "xml", "javascript", "yaml"];
const SKIPPED_TAGS: &[&str] = &[
    "script", "style", "noscript", "nav", "footer", "svg", "img", "form",
];
const NESTING_TAGS: &[&str] = &["div", "span", "ul", "table", "blockquote"];
const OPEN_TAGS_MAX: usize = 5000;
/// Converting recurses, and a page chooses its own depth.
const CONVERTER_STACK_BYTES: usize = 512 << 20;

/// Get a web page as text.
#[derive(Debug, Deserialize, JsonSchema)]
struct WebFetch {
    url: String,
}

#[derive(Debug)]
struct PageAt(Url);

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || !run.may_use_web {
        return None;
    }
    Some(schema::<WebFetch>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: WebFetch = arguments.read()?;
    let url = parse_url(&call.url)?;
    let subject = url.to_string();
    let access = by_rule(ToolRule::Web, host_of(&url), Reach::Reads);
    let action = Action::Read(Box::new(PageAt(url)));
    Ok(Meaning::pathless(subject, access, action))
}

impl Reading for PageAt {
    fn run(&self, context: &ReadContext) -> Result<ToolResult> {
        let request = fetch(&self.0, context.private_hosts);
        context.download(request, context.files.read_bytes)
    }
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

fn site_of(url: &Url) -> &str {
    host_of(url).trim_start_matches("www.")
}

/// Redirects are followed here, one by one, because only the first site was approved.
async fn fetch(approved: &Url, private_hosts: &[String]) -> Result<String> {
    let mut url = approved.clone();
    for _ in 0..=REDIRECTS_MAX {
        if site_of(&url) != site_of(approved) {
            return Ok(format!(
                "The page redirects to another site. To follow, fetch {url}"
            ));
        }
        let response = get(&url, private_hosts).await?;
        if response.status().is_redirection()
            && let Some(location) = response.headers().get("location")
        {
            let next = url.join(location.to_str()?)?;
            url = parse_url(next.as_str()).map_err(anyhow::Error::msg)?;
        } else {
            return readable(response.error_for_status()?).await;
        }
    }
    bail!("more than {REDIRECTS_MAX} redirects")
}

async fn get(url: &Url, private_hosts: &[String]) -> Result<Response> {
    let host = host_of(url);
    let port = url.port_or_known_default().unwrap_or(80);
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
    let addresses: Vec<_> = found
        .with_context(|| format!("cannot find {host}"))?
        .collect();
    ensure!(
        may_reach(url, &addresses, private_hosts),
        "{host} has a private or local address. The user can allow it with web.private_hosts"
    );
    // The addresses that were judged are the ones that are used: no second lookup.
    let client = client_for(url.as_str())
        .resolve_to_addrs(host, &addresses)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_TIMEOUT)
        .build()?;
    let request = client
        .get(url.clone())
        .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.5");
    Ok(request.send().await?)
}

async fn readable(mut response: Response) -> Result<String> {
    let header = response.headers().get("content-type");
    let content_type = header.and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or("text/plain").to_lowercase();
    let is_text = TEXT_TYPES.iter().any(|part| content_type.contains(part));
    ensure!(is_text, "it is {content_type}, not text");
    // Read by hand, because reqwest's `text` would take a page of any size.
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?
        && body.len() < PAGE_BYTES_MAX
    {
        body.extend_from_slice(&chunk);
    }
    let encoding = declared_encoding(&content_type).unwrap_or(UTF_8);
    let (text, _, _) = encoding.decode(&body);
    if content_type.contains("html") {
        html_to_markdown(text.into_owned())
    } else {
        Ok(text.into_owned())
    }
}

fn declared_encoding(content_type: &str) -> Option<&'static Encoding> {
    let (_, label) = content_type.split_once("charset=")?;
    Encoding::for_label(label.trim_matches('"').as_bytes())
}

fn html_to_markdown(html: String) -> Result<String> {
    let mut open_tags = 0;
    for tag in NESTING_TAGS {
        let opened = html.matches(&format!("<{tag}")).count();
        let closed = html.matches(&format!("</{tag}")).count();
        open_tags += opened.saturating_sub(closed);
    }
    ensure!(
        open_tags <= OPEN_TAGS_MAX,
        "the page nests too deeply to be read"
    );
    let convert = move || {
        let builder = htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.to_vec());
        builder.build().convert(html.as_str())
    };
    let thread = std::thread::Builder::new().stack_size(CONVERTER_STACK_BYTES);
    match thread.spawn(convert)?.join() {
        Ok(markdown) => Ok(markdown?),
        Err(_) => bail!("the page cannot be read"),
    }
}
