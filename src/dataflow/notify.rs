//! `notify`: tells a webhook or a mailbox how a refresh ended. A message that cannot be sent is logged, and harms nothing.

use lakewire_catalog::{Catalog, Refresh, Setting};
use serde_json::json;

use crate::error::{Error, Result, SqlState};
use crate::sql::Policy;
use crate::storage::{self, Mail};

const MAILTO: &str = "mailto:";

pub struct Notifier {
    address: Setting,
    catalog: Catalog,
    pub tells_success: bool,
}

impl Notifier {
    pub fn of(policy: &Policy, catalog: &Catalog) -> Option<Self> {
        let address = policy.notify.clone()?;
        Some(Self { address, catalog: catalog.clone(), tells_success: policy.notifies_completion })
    }

    /// Contacts nobody. A variable may be set later.
    pub fn check(&self) -> Result<()> {
        match &self.address {
            Setting::Environment(variable) => storage::check_variable(variable),
            Setting::Text(address) if let Some(to) = address.strip_prefix(MAILTO) => {
                Mail::new(&self.catalog, to).map(drop)
            }
            Setting::Text(address) if address.starts_with("https://") || address.starts_with("http://") => {
                storage::webhook_url(address).map(drop)
            }
            Setting::Text(_) | Setting::Sealed(_) => {
                Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "invalid address for notify")
                    .hint("Give a webhook's https:// address, or mailto: and e-mail addresses."))
            }
        }
    }

    pub async fn tell(self, refresh: Refresh) {
        if let Err(error) = self.send(&refresh).await {
            tracing::warn!(dataflow = refresh.dataflow, refresh = refresh.id, %error, "could not send a notification");
        }
    }

    async fn send(&self, Refresh { id, dataflow, status, error, .. }: &Refresh) -> Result<()> {
        let address = storage::resolve_setting(&self.address, "notify")?;
        let subject = format!("Refresh {id} of dataflow \"{dataflow}\" {status}");
        let text = error.as_ref().map_or_else(|| format!("{subject}."), |error| format!("{subject}: {error}"));
        match address.strip_prefix(MAILTO) {
            Some(to) => Mail::new(&self.catalog, to)?.send(&subject, text).await,
            None => {
                // Slack and Teams show `text`, and would take `<...>` in it for a link or a mention.
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let body =
                    json!({ "dataflow": dataflow, "refresh_id": id, "status": status, "error": error, "text": text });
                storage::post_json(&address, body.to_string()).await
            }
        }
    }
}
