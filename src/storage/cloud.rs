//! Opens a bucket on Azure, S3 or Google Cloud Storage.
//!
//! Left to itself, `object_store` asks the machine's metadata service whenever it has no credentials. Here such
//! requests go unsigned instead, unless the machine's identity was asked for.

use std::str::FromStr;
use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};
use url::Url;

use super::address::{Address, Provider};
use super::remote::RemoteStore;
use super::settings::{AZURE_ACCOUNT, AZURE_SAS, Access, MACHINE_IDENTITY, Settings, flag, invalid_value, set_account};
use super::transport::{RETRIES, Transport};
use crate::error::{Error, Result, SqlState};

/// Any one of these signs a request.
const CREDENTIALS: [&str; 9] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "azure_storage_account_key",
    "azure_storage_client_secret",
    AZURE_SAS,
    "azure_storage_token",
    "google_application_credentials",
    "google_service_account",
    "google_service_account_key",
];

/// `object_store` panics if one of these does not fit in a URL or a header.
const ENDPOINTS: [&str; 5] = [
    "aws_endpoint",
    "aws_endpoint_url_s3",
    "azure_storage_authority_host",
    "azure_storage_endpoint",
    "google_base_url",
];
const WORDS: [&str; 7] = [
    "aws_access_key_id",
    "aws_default_region",
    "aws_region",
    "aws_session_token",
    AZURE_ACCOUNT,
    "azure_storage_tenant_id",
    "azure_storage_token",
];

const AZURE_EMULATOR: &str = "azure_storage_use_emulator";

/// Does no I/O, beyond reading certificates and the key files that the environment names.
pub fn open(address: &Address, access: &Access) -> Result<Arc<dyn ObjectStore>> {
    let store = build(address, access.settings.clone())
        .map_err(|error| error.within(format_args!("could not open \"{}\"", address.origin)).hint(&access.advice))?;
    Ok(Arc::new(RemoteStore::new(store, address.origin.clone(), access.advice.clone())))
}

fn build(address: &Address, mut settings: Settings) -> Result<Arc<dyn ObjectStore>> {
    if let Some(account) = &address.account {
        set_account(&mut settings, account);
    }
    if let Some(sas) = &address.sas {
        settings.retain(|key, _| !CREDENTIALS.contains(&key.as_str()));
        settings.insert(AZURE_SAS.into(), sas.clone());
    }
    check(address.provider, &settings)?;

    let (machine, unsigned) = (flag(&settings, MACHINE_IDENTITY)? == Some(true), is_unsigned(&settings)?);
    let (transport, bucket) = (Transport::new(&settings)?, address.bucket.as_str());
    let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
    let built = match address.provider {
        Provider::Azure => {
            let start = if machine { MicrosoftAzureBuilder::from_env() } else { MicrosoftAzureBuilder::new() };
            let builder = configure(start, &settings, |builder, key, value| builder.with_config(key, value));
            let builder = if unsigned { builder.with_skip_signature(true) } else { builder };
            builder.with_container_name(bucket).with_retry(retry).with_http_connector(transport).build().map(shared)
        }
        Provider::S3 => {
            let start = if machine { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
            let builder = configure(start, &settings, |builder, key, value| builder.with_config(key, value));
            let builder = if unsigned { builder.with_skip_signature(true) } else { builder };
            builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(transport).build().map(shared)
        }
        Provider::Google => {
            let start = if machine { GoogleCloudStorageBuilder::from_env() } else { GoogleCloudStorageBuilder::new() };
            let mut builder = configure(start, &settings, |builder, key, value| builder.with_config(key, value));
            if unsigned {
                // Its uploads look for credentials even when told not to sign.
                let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
                builder = builder.with_skip_signature(true).with_credentials(Arc::new(nobody));
            }
            builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(transport).build().map(shared)
        }
    };
    built.map_err(|error| {
        // It quotes the values that it cannot parse.
        let values = settings.values().filter(|value| value.len() > "false".len());
        let text = values.fold(error.to_string(), |text, value| text.replace(value.as_str(), "..."));
        let reason = text.split_once(" error: ").map_or(text.as_str(), |(_, reason)| reason);
        Error::new(SqlState::INVALID_PARAMETER_VALUE, reason)
    })
}

fn is_unsigned(settings: &Settings) -> Result<bool> {
    let brings_its_own =
        flag(settings, MACHINE_IDENTITY)? == Some(true) || flag(settings, AZURE_EMULATOR)? == Some(true);
    Ok(!brings_its_own && !CREDENTIALS.iter().any(|key| settings.contains_key(*key)))
}

fn check(provider: Provider, settings: &Settings) -> Result<()> {
    let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&byte));
    let is_url = |text: &str| Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    for (key, value) in settings {
        if ENDPOINTS.contains(&key.as_str()) && !(is_word(value) && is_url(value)) {
            return Err(invalid_value(key, "a URL that starts with https:// or http://"));
        }
        if WORDS.contains(&key.as_str()) && !is_word(value) {
            return Err(invalid_value(key, "ASCII text without spaces, quotes or brackets"));
        }
    }
    let has = |key: &str| settings.contains_key(key);
    let missing = |what: &str| Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, what));
    if provider == Provider::Azure && !has(AZURE_ACCOUNT) && flag(settings, AZURE_EMULATOR)? != Some(true) {
        return missing("its storage account is not known: account_name is missing");
    }
    if has("azure_storage_client_secret") && !(has("azure_storage_client_id") && has("azure_storage_tenant_id")) {
        return missing("a service principal needs tenant_id, client_id and client_secret");
    }
    Ok(())
}

/// Gives a builder the settings that are `object_store`'s.
fn configure<B, K: FromStr>(builder: B, settings: &Settings, set: impl Fn(B, K, String) -> B) -> B {
    settings.iter().fold(builder, |builder, (key, value)| match key.parse() {
        Ok(key) => set(builder, key, value.clone()),
        Err(_) => builder,
    })
}

fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(keys: &[&str]) -> Settings {
        keys.iter().map(|key| (key.to_string(), "true".to_owned())).collect()
    }

    #[test]
    fn only_asking_for_it_leads_to_the_identity_of_the_machine() {
        for key in ["aws_region", "aws_session_token", "aws_role_arn", "azure_storage_client_id", "azure_object_id"] {
            assert!(is_unsigned(&settings(&[key])).unwrap(), "{key}");
        }
        assert!(!is_unsigned(&settings(&[MACHINE_IDENTITY])).unwrap());
        assert!(check(Provider::Azure, &settings(&[AZURE_ACCOUNT, "azure_storage_client_secret"])).is_err());
    }
}
