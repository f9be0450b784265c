//! TLS settings that follow their files. A half-written pair keeps the old one.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};

use crate::Error;
use crate::reloading::{Content, Reloading};

/// A listener's certificate, and the authorities whose client certificates it accepts.
#[derive(Clone, Debug)]
pub struct ServerTls {
    files: Vec<PathBuf>,
    protocol: &'static [u8],
}

pub(crate) struct Accepting {
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) clients: Option<Arc<dyn ClientCertVerifier>>,
}

impl ServerTls {
    /// The PEM files of a certificate chain and its key.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { files: vec![certificate.into(), key.into()], protocol: b"h2" }
    }

    /// Offers HTTP/1.1 in place of HTTP/2, for [`Listener::serve_raw`](crate::Listener::serve_raw).
    #[must_use]
    pub fn for_http1(self) -> Self {
        Self { protocol: b"http/1.1", ..self }
    }

    /// Admits callers whose certificates are from an authority in this PEM file: mutual TLS.
    #[must_use]
    pub fn client_authority(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.truncate(2);
        self.files.push(file.into());
        self
    }

    pub(crate) fn load(self) -> Result<Reloading<Accepting>, Error> {
        Reloading::new(self.files, move |files| {
            // One with no certificate gets as far as a call, where it can be told so plainly.
            let verifier = |file| {
                let builder = WebPkiClientVerifier::builder_with_provider(
                    authorities(file)?.into(),
                    provider(),
                );
                builder.allow_unauthenticated().build().map_err(setting)
            };
            let clients = files.get(2).map(verifier).transpose()?;
            let mut config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .map_err(setting)?
                .with_client_cert_verifier(
                    clients.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth),
                )
                .with_cert_resolver(identity(&files[0], &files[1])?);
            config.alpn_protocols = vec![self.protocol.to_vec()];
            Ok(Accepting { config: config.into(), clients })
        })
    }
}

/// How a client checks a server, and proves itself. By default it trusts the system's authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClientTls {
    identity: Option<[PathBuf; 2]>,
    authority: Option<PathBuf>,
    pub(crate) server_name: Option<String>,
    skips_verification: bool,
}

impl ClientTls {
    /// Trusts only the authorities in this PEM file.
    #[must_use]
    pub fn authority(self, file: impl Into<PathBuf>) -> Self {
        Self { authority: Some(file.into()), ..self }
    }

    /// Presents the certificate chain in one PEM file, whose key is in the other.
    #[must_use]
    pub fn identity(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some([certificate.into(), key.into()]), ..self }
    }

    /// Expects this name in the server's certificate, and not the address's host.
    #[must_use]
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// With `true`, accepts any certificate, and so hands its credentials to whoever answers.
    #[must_use]
    pub fn insecure_skip_verify(self, skips_verification: bool) -> Self {
        Self { skips_verification, ..self }
    }

    /// Checks the files that it names, before any server is known.
    pub fn check(&self) -> Result<(), Error> {
        if *self == Self::default() { Ok(()) } else { self.clone().load().map(drop) }
    }

    pub(crate) fn load(self) -> Result<Reloading<ClientConfig>, Error> {
        let files = self.identity.iter().flatten().chain(&self.authority).cloned().collect();
        Reloading::new(files, move |files| {
            let builder = ClientConfig::builder_with_provider(provider());
            let builder = builder.with_safe_default_protocol_versions().map_err(setting)?;
            let builder = match files.last().filter(|_| self.authority.is_some()) {
                _ if self.skips_verification => builder
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(AnyCertificate(provider()))),
                Some(file) => builder.with_root_certificates(authorities(file)?),
                None => builder.with_root_certificates(system_authorities()),
            };
            let mut config = match files {
                [certificate, key, ..] => {
                    builder.with_client_cert_resolver(identity(certificate, key)?)
                }
                _ => builder.with_no_client_auth(),
            };
            config.alpn_protocols = vec![b"h2".to_vec()];
            Ok(config)
        })
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn setting(error: impl ToString) -> Error {
    Error::Setting(error.to_string())
}

fn certificates(file: &Content) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(&file.bytes).collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| file.refusal("is not a whole PEM file of certificates"))
}

fn authorities(file: &Content) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots
            .add(certificate)
            .map_err(|error| file.refusal(format!("cannot be trusted: {error}")))?;
    }
    Ok(roots)
}

fn system_authorities() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn identity(certificate: &Content, key: &Content) -> Result<Arc<SingleCertAndKey>, Error> {
    let private = PrivateKeyDer::from_pem_slice(&key.bytes)
        .map_err(|_| key.refusal("has no unencrypted PEM private key"))?;
    let pair = CertifiedKey::from_der(certificates(certificate)?, private, &provider());
    let pair =
        pair.map_err(|error| certificate.refusal(format!("does not go with its key: {error}")))?;
    Ok(Arc::new(pair.into()))
}

#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(
            message,
            leaf,
            signed,
            &self.0.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(
            message,
            leaf,
            signed,
            &self.0.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
