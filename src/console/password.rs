//! Checks a password against a role's SCRAM verifier, and takes as long when there is no such role.

use std::net::IpAddr;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};

use super::Console;
use crate::error::Result;

/// A verifier that no password fits.
const DECOY: &str = "SCRAM-SHA-256$4096:AAAAAAAAAAAAAAAAAAAAAA==$AAAA:AAAA";

impl Console {
    /// Every password that comes over HTTP is checked here. Returns the verifier that it fits.
    pub(super) async fn check_password(&self, peer: IpAddr, role: &str, password: String) -> Result<String> {
        let verifier = self.warehouse.password_verifier(role);
        let tried = verifier.clone().unwrap_or_else(|| DECOY.to_owned());
        let fits = tokio::task::spawn_blocking(move || prove(&password, &tried).is_some()).await?;
        self.warehouse.judge_login(peer, role, verifier.filter(|_| fits)).await
    }
}

/// Plays the server to a SCRAM client that has the password. The client prepares it as those of the SQL port do, and
/// accepts the server's signature only if the verifier was made from it.
fn prove(password: &str, verifier: &str) -> Option<()> {
    let parts: Vec<&str> = verifier.strip_prefix("SCRAM-SHA-256$")?.split(['$', ':']).collect();
    let [iterations, salt, _, server_key] = parts[..] else { return None };
    let mut client = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
    let first = str::from_utf8(client.message()).ok()?.strip_prefix("n,,")?.to_owned();
    let challenge = format!("r={},s={salt},i={iterations}", first.strip_prefix("n=,r=")?);
    client.update(challenge.as_bytes()).ok()?;
    let (last, _proof) = str::from_utf8(client.message()).ok()?.rsplit_once(",p=")?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(server_key).ok()?);
    let signature = hmac::sign(&key, format!("{first},{challenge},{last}").as_bytes());
    client.finish(format!("v={}", BASE64_STANDARD.encode(signature.as_ref())).as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use postgres_protocol::password::scram_sha_256;

    use super::*;

    #[test]
    fn only_the_password_fits_however_its_accents_are_composed() {
        let verifier = scram_sha_256("caf\u{e9}".as_bytes());
        assert!(prove("cafe\u{301}", &verifier).is_some());
        assert!(prove("cafe", &verifier).is_none());
        assert!(prove("", DECOY).is_none());
    }
}
