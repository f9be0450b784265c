use std::path::PathBuf;

use redis::io::tcp::TcpSettings;
use redis::{Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, TlsCertificates};
use soloist_lease::{Password, StoreError, StoreErrorKind};
use url::Url;

/// How to reach a Redis server.
#[derive(Clone)]
pub struct RedisOptions {
    pub(crate) info: ConnectionInfo,
    password: Option<Password>,
    authority: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
    pub(crate) allow_eviction: bool,
}

fn invalid(cause: impl std::fmt::Display) -> StoreError {
    StoreError::new(StoreErrorKind::Other, format!("the Redis URL cannot be used: {cause}"))
}

impl RedisOptions {
    /// Reads `redis[s]://[USER[:PASSWORD]@]HOST[:PORT][/DATABASE]`, with the parameters `cacert`,
    /// `cert` and `key`, which name PEM files, and `allow-eviction=true`. No error quotes the URL.
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let form = || {
            invalid(
                "write redis://[USER@]HOST[:PORT][/DATABASE], and percent-encode any punctuation in a password",
            )
        };
        let url = Url::parse(url)
            .ok()
            .filter(|url| url.fragment().is_none() && matches!(url.scheme(), "redis" | "rediss"))
            .ok_or_else(form)?;
        let (mut authority, mut certificate, mut key, mut allow_eviction) =
            (None, None, None, false);
        for (name, value) in url.query_pairs() {
            match (name.as_ref(), value.as_ref()) {
                ("cacert" | "cert" | "key", _) if url.scheme() == "redis" => {
                    return Err(invalid("certificates need rediss://"));
                }
                ("cacert", file) => authority = Some(file.into()),
                ("cert", file) => certificate = Some(file.into()),
                ("key", file) => key = Some(file.into()),
                ("allow-eviction", "true" | "false") => allow_eviction = value == "true",
                _ => {
                    return Err(invalid(
                        "its parameters can be cacert, cert, key and allow-eviction=true",
                    ));
                }
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(invalid("give both `cert` and `key`, or neither"));
        }
        let info = url.into_connection_info().map_err(|_| form())?;
        let password = info.redis_settings().password().map(Password::text);
        Ok(Self { info, password, authority, identity: certificate.zip(key), allow_eviction })
    }

    /// Sets the password, in place of any in the URL.
    #[must_use]
    pub fn password(self, password: Password) -> Self {
        Self { password: Some(password), ..self }
    }

    /// Reads the files anew, so that they can be replaced.
    pub(crate) fn client(&self) -> Result<Client, StoreError> {
        let mut settings = self.info.redis_settings().clone().set_skip_set_lib_name();
        match &self.password {
            Some(password) => settings = settings.set_password(password.reveal()?),
            // The client logs in only if it has a password, and would stay the default user.
            None if settings.username().is_some() => settings = settings.set_password(""),
            None => {}
        }
        let info = self
            .info
            .clone()
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let unusable = |cause: String| {
            StoreError::new(
                StoreErrorKind::Certificate,
                format!("the certificates for Redis cannot be used: {cause}"),
            )
        };
        if self.authority.is_none() && self.identity.is_none() {
            return Client::open(info).map_err(invalid);
        }
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| unusable(format!("{}: {error}", path.display())))
        };
        let identity = |(certificate, key): &(_, _)| {
            Ok(ClientTlsConfig { client_cert: read(certificate)?, client_key: read(key)? })
        };
        let certificates = TlsCertificates {
            client_tls: self.identity.as_ref().map(identity).transpose()?,
            root_cert: self.authority.as_ref().map(read).transpose()?,
        };
        Client::build_with_tls(info, certificates).map_err(|error| unusable(error.to_string()))
    }
}
