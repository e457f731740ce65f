//! Finds URLs in text, and takes the logins out of them.

use url::Url;

/// A user name or a query's value of this length is taken for a token.
const TOKEN_LENGTH_MIN: usize = 16;
/// What ends a URL in a list or in a tool's output.
const ENDS: &[char] = &[
    ' ', '\t', '\r', '\n', '"', '\'', '`', '\\', '<', '>', ',', '|', ')',
];

/// The HTTP and HTTPS URLs in the text, with their logins.
pub fn urls_in(text: &str) -> Vec<Url> {
    let mut urls = Vec::new();
    let pieces: Vec<&str> = text.split("://").collect();
    for pair in pieces.windows(2) {
        let Some(scheme) = web_scheme(pair[0]) else {
            continue;
        };
        let (login, rest) = split_login(pair[1]);
        let rest = rest.split(ENDS).next().unwrap_or_default();
        if let Ok(url) = Url::parse(&format!("{scheme}://{login}@{rest}")) {
            urls.push(url);
        }
    }
    urls
}

/// The text without the logins and queries of its URLs. What was secret in them goes to `secrets`.
pub fn without_logins(text: &str, secrets: &mut Vec<String>) -> String {
    let mut pieces = text.split("://");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_web = web_scheme(&result).is_some();
        let (login, rest) = split_login(piece);
        result.push_str("://");
        // The user of `ssh://git@host` is no secret, and is needed.
        if !is_web && !login.contains(':') {
            result.push_str(piece);
            continue;
        }
        note_login(login, secrets);
        let (address, after) = rest.split_at(rest.find(ENDS).unwrap_or(rest.len()));
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        for part in query.split('&') {
            if let Some((_, value)) = part.split_once('=')
                && value.len() >= TOKEN_LENGTH_MIN
            {
                secrets.push(value.to_owned());
            }
        }
        result.push_str(address);
        result.push_str(after);
    }
    result
}

/// Adds the secret parts of `user:password`, or of a lone token.
pub fn note_login(login: &str, secrets: &mut Vec<String>) {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let user_is_token = user.len() >= TOKEN_LENGTH_MIN && !decoded(user).contains('@');
    if user_is_token {
        secrets.push(user.to_owned());
    }
    if !password.is_empty() {
        secrets.push(password.to_owned());
        secrets.push(decoded(password));
    }
}

/// The URL without a user and a password.
pub fn anonymous(url: &Url) -> Url {
    let mut url = url.clone();
    _ = url.set_password(None);
    _ = url.set_username("");
    url
}

/// The text with its `%XX` escapes undone.
pub fn decoded(text: &str) -> String {
    let escaped = text.replace('+', "%2B").replace('&', "%26");
    let escaped = escaped.replace('=', "%3D");
    match url::form_urlencoded::parse(escaped.as_bytes()).next() {
        Some((plain, _)) => plain.into_owned(),
        None => String::new(),
    }
}

/// The scheme at the end of the text.
fn web_scheme(before: &str) -> Option<&'static str> {
    if before.ends_with("https") || before.ends_with("HTTPS") {
        Some("https")
    } else if before.ends_with("http") || before.ends_with("HTTP") {
        Some("http")
    } else {
        None
    }
}

/// Splits what follows `://` into the login, which may be empty, and the rest.
fn split_login(piece: &str) -> (&str, &str) {
    let word = piece.split([' ', '\t', '\r', '\n', '"']).next();
    let word = word.unwrap_or_default();
    let authority = word.split('/').next().unwrap_or_default();
    let mut at = authority.rfind('@');
    // What follows the colon is no port, so it is a password with a slash in it.
    if at.is_none()
        && !authority.starts_with('[')
        && let Some((_, port)) = authority.split_once(':')
        && port.parse::<u16>().is_err()
    {
        at = word.find('@');
    }
    match at {
        Some(at) => (&piece[..at], &piece[at + 1..]),
        None => ("", piece),
    }
}
