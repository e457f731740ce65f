//! The proxy's own certificate authority. Its keys never leave memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SerialNumber,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Apple's verifier refuses a server's certificate that lasts much longer.
const DAYS_VALID: u32 = 365;
const LEAVES_MAX: usize = 256;

pub struct CertificateAuthority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    leaves: Mutex<IssuedLeaves>,
}

#[derive(Default)]
struct IssuedLeaves {
    /// One for every host.
    key: Option<KeyPair>,
    by_names: HashMap<Vec<String>, TlsAcceptor>,
}

impl CertificateAuthority {
    pub fn new() -> Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = parameters("codeagent proxy authority", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let pem = params.self_signed(&key)?.pem();
        Ok(Self {
            issuer: Issuer::new(params, key),
            pem,
            leaves: Mutex::default(),
        })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// Ends TLS as the server with these names or IP addresses.
    pub fn acceptor(&self, names: &[String]) -> Result<TlsAcceptor> {
        let mut leaves = self.leaves.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(acceptor) = leaves.by_names.get(names) {
            return Ok(acceptor.clone());
        }
        let key = match leaves.key.take() {
            Some(key) => key,
            None => KeyPair::generate()?,
        };
        let acceptor = self.issue(names, leaves.key.insert(key))?;
        if leaves.by_names.len() >= LEAVES_MAX {
            leaves.by_names.clear();
        }
        leaves.by_names.insert(names.to_vec(), acceptor.clone());
        Ok(acceptor)
    }

    fn issue(&self, names: &[String], key: &KeyPair) -> Result<TlsAcceptor> {
        // A host's name may be too long for a common name, and verifiers read only the other names.
        let mut params = parameters("codeagent proxy", names)?;
        // Strict verifiers want both key identifiers, and rcgen writes the subject's only with this.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(key, &self.issuer)?;
        let private_key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(Arc::new(crate::net::cryptography()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], private_key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}

fn parameters(common_name: &str, names: &[String]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names.to_vec())?;
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, common_name);
    params.distinguished_name = subject;
    // The default is derived from the key, which the leaves share.
    params.serial_number = Some(SerialNumber::from(fastrand::u64(1..)));
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
    // A container's clock may lag.
    params.not_before = now - DAY;
    params.not_after = now + DAY * DAYS_VALID;
    Ok(params)
}
