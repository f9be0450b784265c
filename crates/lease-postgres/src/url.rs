//! libpq's URLs, which may have several hosts and so are not URLs to other parsers.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// The URL's settings under libpq's keywords, less the empty ones. `None` if it is malformed.
pub(crate) fn settings(url: &str) -> Option<BTreeMap<String, String>> {
    let (scheme, rest) = url.split_once("://")?;
    ["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str()).then_some(())?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    // A stray `@` is the end of a password with a `/` or `?` in it, which must not pass for a host.
    if database.contains('@')
        || query
            .split('&')
            .any(|pair| pair.split('=').next().is_some_and(|name| name.contains('@')))
    {
        return None;
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        addresses.split(',').map(host_and_port).collect::<Option<_>>()?;
    let (hosts, ports) =
        (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });

    let positional = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let parameters =
        query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let mut settings = BTreeMap::new();
    for pair in positional.into_iter().map(Some).chain(parameters) {
        let (name, value) = pair?;
        settings
            .insert(name.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into_owned());
    }
    settings.retain(|_, value| !value.is_empty());
    Some(settings)
}

fn host_and_port(address: &str) -> Option<(&str, &str)> {
    match address.strip_prefix('[') {
        Some(ipv6) => ipv6.split_once(']').map(|(host, port)| (host, port.trim_start_matches(':'))),
        None => Some(address.split_once(':').unwrap_or((address, ""))),
    }
}
