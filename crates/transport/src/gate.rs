//! Decides, for each call, whether its caller may come in.

use std::sync::Arc;

use http::HeaderMap;
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::Address;
use crate::reloading::Reloading;
use crate::tls::Accepting;

/// Checks bearer tokens for a [`Listener`](crate::Listener).
pub trait TokenCheck: Send + Sync {
    /// What the token's bearer may touch, or the reason to give for refusing it.
    fn check(&self, token: &str) -> Result<Scope, String>;
}

/// What a caller may touch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// All that the listener serves.
    Everything,
    /// Only these groups. It is for the service to hold the caller to that.
    Groups(Vec<String>),
}

/// Who calls. A listener puts it in each request's extensions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// What it may touch.
    pub scope: Scope,
    /// Its end of the connection.
    pub address: Address,
}

impl Caller {
    /// Whether it may touch this group, or with `None`, everything.
    pub fn may_touch(&self, group: Option<&str>) -> bool {
        match &self.scope {
            Scope::Everything => true,
            Scope::Groups(groups) => groups.iter().any(|own| Some(own.as_str()) == group),
        }
    }
}

pub(crate) struct Gate {
    /// What errors call the listener.
    pub(crate) name: String,
    pub(crate) tls: Option<Reloading<Accepting>>,
    pub(crate) tokens: Option<Arc<dyn TokenCheck>>,
}

impl Gate {
    pub(crate) fn is_open(&self) -> bool {
        self.tokens.is_none() && self.tls.as_ref().is_none_or(|tls| tls.current().clients.is_none())
    }

    /// Either proof will do, but a token that is shown must be good.
    pub(crate) fn admit(
        &self,
        headers: &HeaderMap,
        chain: &[CertificateDer<'_>],
    ) -> Result<Scope, String> {
        if let Some((tokens, header)) =
            self.tokens.as_ref().zip(headers.get(http::header::AUTHORIZATION))
        {
            let token = header.to_str().ok().and_then(|header| header.split_once(' '));
            let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            return tokens.check(
                token.ok_or("write the metadata as `authorization: Bearer TOKEN`")?.1.trim(),
            );
        }
        let clients = self.tls.as_ref().and_then(|tls| tls.current().clients.clone());
        match (clients, chain.split_first(), self.tokens.is_some()) {
            // Again, as the connection may outlive the certificate, or the trust in its authority.
            (Some(clients), Some((leaf, rest)), _) => clients
                .verify_client_cert(leaf, rest, UnixTime::now())
                .map(|_| Scope::Everything)
                .map_err(|error| error.to_string()),
            (Some(_), None, true) => Err("it needs a client certificate or a token".to_owned()),
            (Some(_), None, false) => Err("it needs a client certificate".to_owned()),
            (None, _, true) => Err("it needs a token".to_owned()),
            (None, _, false) => Ok(Scope::Everything),
        }
    }
}
