//! TLS as libpq's `sslmode` describes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use soloist_lease::{StoreError, StoreErrorKind};
use tokio_postgres::config::SslMode as Negotiation;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(match text {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => {
                return Err(
                    "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full",
                );
            }
        })
    }
}

#[derive(Clone)]
pub(crate) struct Tls {
    mode: SslMode,
    /// `None` stands for the system's authorities under `verify-full`, and otherwise for no check.
    authority: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub(crate) fn new(
        mode: SslMode,
        authority: Option<PathBuf>,
        [certificate, key]: [Option<PathBuf>; 2],
    ) -> Result<Self, &'static str> {
        let is_system = authority.as_deref() == Some(Path::new("system"));
        match mode {
            SslMode::Disable => Ok(Self { mode, authority: None, identity: None }),
            _ if is_system && mode != SslMode::VerifyFull => {
                Err("`sslrootcert=system` needs `sslmode=verify-full`")
            }
            SslMode::VerifyCa if authority.is_none() => {
                Err("`sslmode=verify-ca` needs `sslrootcert`")
            }
            _ if certificate.is_some() != key.is_some() => {
                Err("give both `sslcert` and `sslkey`, or neither")
            }
            _ => Ok(Self {
                mode,
                authority: authority.filter(|_| !is_system),
                identity: certificate.zip(key),
            }),
        }
    }

    pub(crate) fn negotiation(&self, host: &str) -> Negotiation {
        match self.mode {
            // A Unix socket never has TLS.
            _ if host.starts_with('/') => Negotiation::Disable,
            SslMode::Disable => Negotiation::Disable,
            SslMode::Prefer => Negotiation::Prefer,
            _ => Negotiation::Require,
        }
    }

    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect, StoreError> {
        let unusable = |cause| {
            StoreError::new(
                StoreErrorKind::Certificate,
                format!("the certificates for PostgreSQL cannot be used: {cause}"),
            )
        };
        self.config().map(MakeRustlsConnect::new).map_err(unusable)
    }

    fn config(&self) -> Result<ClientConfig, String> {
        let checks_name = self.mode == SslMode::VerifyFull;
        let trusted = match &self.authority {
            Some(file) => Some(certificates(file)?),
            None => checks_name.then(|| rustls_native_certs::load_native_certs().certs),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let provider = aws_lc_rs::default_provider();
        let verifier = Verifier {
            trusted,
            roots,
            checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions();
        let builder = builder
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| format!("no private key can be read from {}", key.display()))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, private)
            .map_err(|error| error.to_string())
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(|error| format!("{}: {error}", file.display()))?;
    if found.is_empty() {
        Err(format!("{} has no PEM certificate in it", file.display()))
    } else {
        Ok(found)
    }
}

/// Checks as much as the mode asks for: nothing, the authority, or the name too.
#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(leaf)?;
            // A self-signed certificate is often given as its own authority.
            if !trusted.contains(leaf) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    chain,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
