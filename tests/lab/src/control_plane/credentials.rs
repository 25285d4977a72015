//! One lab's certificates and tokens.

use std::{fs, path::Path, sync::Arc};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::{TlsAcceptor, rustls};

use crate::names::{ADMIN_USER, API_SERVICE_ADDRESS, CANARY_USER, STAND_IN_USER};

pub const CONTROL_PLANE_USER: &str = "lab-control-plane";
/// The API server reads its tokens once, so users without rights are made in advance.
const SPARE_USERS: usize = 1000;

pub struct Credentials {
    pub ca_der: Vec<u8>,
    pub ca_base64: String,
    /// Serves 127.0.0.1 under the lab's CA.
    pub tls: TlsAcceptor,
    secret: String,
}

impl Credentials {
    pub fn create(folder: &Path) -> Result<Self> {
        let ca_key = KeyPair::generate()?;
        let mut ca_params = CertificateParams::default();
        ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca_params.distinguished_name.push(DnType::CommonName, "spaces-lab");
        let ca = ca_params.self_signed(&ca_key)?;
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["127.0.0.1", "localhost", API_SERVICE_ADDRESS].map(String::from))?
            .signed_by(&key, &Issuer::from_params(&ca_params, &ca_key))?;
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        let credentials = Self {
            ca_der: ca.der().to_vec(),
            ca_base64: BASE64_STANDARD.encode(ca.pem()),
            tls: Arc::new(tls).into(),
            secret: format!("{:032x}", fastrand::u128(..)),
        };
        fs::write(folder.join("ca.crt"), ca.pem())?;
        fs::write(folder.join("server.crt"), certificate.pem())?;
        fs::write(folder.join("server.key"), key.serialize_pem())?;
        let accounts = KeyPair::generate()?;
        fs::write(folder.join("accounts.key"), accounts.serialize_pem())?;
        fs::write(folder.join("accounts.pub"), accounts.public_key_pem())?;
        fs::write(folder.join("tokens.csv"), credentials.token_file())?;
        Ok(credentials)
    }

    pub fn token(&self, user: &str) -> String {
        format!("{user}.{}", self.secret)
    }

    fn token_file(&self) -> String {
        let line = |user: &str, group| format!("{},{user},{user},{group}\n", self.token(user));
        let masters =
            [CONTROL_PLANE_USER, STAND_IN_USER, ADMIN_USER, CANARY_USER].map(|user| line(user, "system:masters"));
        masters.into_iter().chain((0..SPARE_USERS).map(|n| line(&spare_user(n), "users"))).collect()
    }

    /// `user` is the kubeconfig's entry of that name.
    pub fn write_kubeconfig(&self, file: &Path, server: &str, user: Value) -> Result<()> {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": self.ca_base64}}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        Ok(fs::write(file, format!("{config:#}\n"))?)
    }
}

pub fn spare_user(n: usize) -> String {
    format!("user-{}", n % SPARE_USERS)
}
