//! The options that open a store: those of the connection that fits an address, or those in the environment.

use std::collections::BTreeMap;
use std::env;
use std::str::FromStr;

use lakewire_catalog::{Catalog, Connection, Setting};
use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use url::Url;

use super::address::{Account, Address, Place, Provider, holds_secret, parse_url, redact};
use super::outbound::{MAIL_OPTIONS, SMTP};
use super::sealing::unseal;
use super::transport;
use crate::error::{Error, Result, SqlState};

/// The keys of a cloud store are in `object_store`'s longest spelling.
pub type Settings = BTreeMap<String, String>;

pub const MACHINE_IDENTITY: &str = "use_machine_identity";
pub const AZURE_ACCOUNT: &str = "azure_storage_account_name";
pub const AZURE_SAS: &str = "azure_storage_sas_key";
/// `header_x_api_key` sets the header `X-Api-Key`.
pub const HEADER_PREFIX: &str = "header_";
pub const QUERY: &str = "query";

const SECRET_PREFIX: &str = "LAKEWIRE_SECRET_";
const STORAGE_PREFIX: &str = "LAKEWIRE_STORAGE_";

/// These reach the server's own files, programs or metadata service, so SQL may not set them.
const MACHINE_KEYS: [&str; 14] = [
    "aws_container_authorization_token_file",
    "aws_container_credentials_full_uri",
    "aws_container_credentials_relative_uri",
    "aws_endpoint_url_sts",
    "aws_imdsv1_fallback",
    "aws_metadata_endpoint",
    "aws_role_arn",
    "aws_role_session_name",
    "aws_web_identity_token_file",
    "azure_federated_token_file",
    "azure_msi_endpoint",
    "azure_use_azure_cli",
    "google_application_credentials",
    "google_service_account",
];

/// Settings, and where they come from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    pub settings: Settings,
    /// What to tell a user whom the store turns away.
    pub advice: String,
}

impl Access {
    /// From the connection with the longest `FOR` that holds the address.
    pub fn for_store(catalog: &Catalog, address: &Address) -> Result<Self> {
        let mut fitting: Vec<(Address, &Connection)> = Vec::new();
        for connection in catalog.connections() {
            if let Ok(Place::Cloud(scope)) = Place::of(&connection.url)
                && scope.contains(address)
            {
                fitting.push((scope, connection.as_ref()));
            }
        }
        fitting.sort_by_key(|(scope, _)| (scope.path().parts_count(), scope.bucket.len(), scope.account.is_some()));
        for (scope, connection) in fitting.into_iter().rev() {
            let mut settings = Settings::new();
            for (key, value) in resolve(connection)? {
                settings.insert(address.provider.key(&key)?, value);
            }
            if let Some(account) = &scope.account {
                set_account(&mut settings, account);
            }
            // Another account may have a container of the same name.
            let accounts = settings.get(AZURE_ACCOUNT).zip(address.account.as_ref());
            if accounts.is_none_or(|(given, wanted)| *given == wanted.name) {
                return Ok(Self::of_connection(connection, settings));
            }
        }
        let example = match address.provider {
            Provider::Azure => "account_name = '...', account_key = '...'",
            Provider::S3 => "region = '...', access_key_id = '...', secret_access_key = '...'",
            Provider::Google => "service_account_key = '...'",
        };
        Ok(Self::anonymous(&address.origin, example))
    }

    pub fn for_web(catalog: &Catalog, url: &Url) -> Result<Self> {
        let depth = |connection: &Connection| {
            let scope = Url::parse(&connection.url).ok().filter(|scope| scope.origin() == url.origin())?;
            let prefix = scope.path().trim_end_matches('/');
            let rest = url.path().strip_prefix(prefix)?;
            (rest.is_empty() || rest.starts_with('/')).then_some(prefix.len())
        };
        let fitting = catalog.connections().filter_map(|connection| Some((depth(connection)?, connection)));
        Ok(match fitting.max_by_key(|(depth, _)| *depth) {
            Some((_, connection)) => Self::of_connection(connection, resolve(connection)?),
            None => Self::anonymous(&url.origin().ascii_serialization(), "header_authorization = 'Bearer ...'"),
        })
    }

    /// For the warehouse's own storage: the provider's usual variables, and over them `LAKEWIRE_STORAGE_*`.
    pub fn from_environment(provider: Provider, use_machine_identity: bool) -> Result<Self> {
        let prefix = match provider {
            Provider::Azure => "AZURE_",
            Provider::S3 => "AWS_",
            Provider::Google => "GOOGLE_",
        };
        let (mut settings, mut own) = (Settings::new(), Settings::new());
        for (name, value) in env::vars_os().filter(|(_, value)| !value.is_empty()) {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            if let Some(key) = name.strip_prefix(STORAGE_PREFIX) {
                own.insert(provider.key(key).map_err(|error| error.within(name))?, value.into());
            } else if name.starts_with(prefix)
                && let Ok(key) = provider.key(name)
            {
                settings.insert(key, value.into());
            }
        }
        settings.extend(own);
        if use_machine_identity {
            settings.insert(MACHINE_IDENTITY.into(), "true".into());
        }
        let advice = format!(
            "The storage's endpoint and credentials come from the {prefix}* or {STORAGE_PREFIX}* variables, \
             or from --use-machine-identity."
        );
        Ok(Self { settings, advice })
    }

    fn of_connection(connection: &Connection, settings: Settings) -> Self {
        Self { settings, advice: format!("Check the options of connection \"{}\".", connection.name) }
    }

    fn anonymous(origin: &str, example: &str) -> Self {
        let advice = format!(
            "No connection is for this address. If it needs credentials, run \
             CREATE CONNECTION name FOR '{origin}' WITH ({example})."
        );
        Self { settings: Settings::new(), advice }
    }
}

impl Provider {
    /// The one spelling of an option that has several.
    fn key(self, written: &str) -> Result<String> {
        fn spelled<K: FromStr + AsRef<str>>(key: &str) -> Option<String> {
            key.parse::<K>().ok().map(|key| key.as_ref().to_owned())
        }
        let written = written.to_ascii_lowercase();
        let (key, usual) = match self {
            _ if written == MACHINE_IDENTITY => return Ok(written),
            Self::Azure => (
                spelled::<AzureConfigKey>(&written),
                "account_name, account_key, sas_token, tenant_id, client_id, client_secret, endpoint",
            ),
            Self::S3 => (
                spelled::<AmazonS3ConfigKey>(&written),
                "region, access_key_id, secret_access_key, session_token, endpoint",
            ),
            Self::Google => (spelled::<GoogleConfigKey>(&written), "service_account_key"),
        };
        key.filter(|key| key.parse::<ClientConfigKey>().is_err() || transport::OPTIONS.contains(&key.as_str()))
            .ok_or_else(|| unknown_option(&written, &format!("{usual} and {MACHINE_IDENTITY}")))
    }
}

/// Checks what can be checked of a new connection without its secrets, which may be set later.
pub fn check_connection(url: &str, options: &BTreeMap<String, Setting>) -> Result<()> {
    for setting in options.values() {
        if let Setting::Environment(variable) = setting {
            check_variable(variable)?;
        }
    }
    if url.starts_with("postgresql://") || url.starts_with("postgres://") {
        let parsed = parse_url(url)?;
        let has_password = parsed.password().is_some() || parsed.query_pairs().any(|(key, _)| key == "password");
        return if has_password { Err(holds_secret(url.split('?').next().unwrap_or(url))) } else { Ok(()) };
    }
    if url.starts_with(SMTP) {
        let parsed = parse_url(url)?;
        if parsed.password().is_some() || parsed.query().is_some() {
            return Err(holds_secret(url.split('?').next().unwrap_or(url)));
        }
        if let Some(key) = options.keys().find(|key| !MAIL_OPTIONS.contains(&key.as_str())) {
            return Err(unknown_option(key, "from, user and password"));
        }
        return options
            .contains_key("from")
            .then_some(())
            .ok_or_else(|| invalid_value("from", "the sender's e-mail address"));
    }
    let usage = "A connection is FOR an address that starts with az://, abfss://, s3://, gs://, https://, smtp:// or \
                 postgresql://.";
    match Place::of(url)? {
        Place::Local => Err(Error::new(SqlState::INVALID_NAME, "invalid address for a connection").hint(usage)),
        _ if !redact(url).eq_ignore_ascii_case(url) => Err(holds_secret(url)),
        Place::Web(_) => options.keys().try_for_each(|key| {
            if key.starts_with(HEADER_PREFIX) || key == QUERY || transport::OPTIONS.contains(&key.as_str()) {
                return Ok(());
            }
            Err(unknown_option(key, "header_authorization, header_ before any other header's name, query and timeout"))
        }),
        Place::Cloud(address) => options.keys().try_for_each(|key| {
            if !MACHINE_KEYS.contains(&address.provider.key(key)?.as_str()) {
                return Ok(());
            }
            Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("a connection cannot set option \"{key}\""))
                .detail("It would reach the server's own files or identity.")
                .hint(format!("Set it in the server's environment, and give {MACHINE_IDENTITY} = 'true' here.")))
        }),
    }
}

/// The connection's options, with those that name a variable read from it.
pub fn resolve(connection: &Connection) -> Result<Settings> {
    let user = format!("connection \"{}\"", connection.name);
    let value = |key: &str, setting: &Setting| match setting {
        Setting::Sealed(sealed) => unseal(connection, key, sealed),
        other => resolve_setting(other, &user),
    };
    connection.options.iter().map(|(key, setting)| Ok((key.clone(), value(key, setting)?))).collect()
}

/// `user` is what needs it.
pub fn resolve_setting(setting: &Setting, user: &str) -> Result<String> {
    match setting {
        Setting::Text(text) => Ok(text.clone()),
        Setting::Sealed(_) => Err(Error::internal("only a connection has sealed options")),
        Setting::Environment(variable) => env::var(variable).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
            let message = format!("{user} needs the variable {variable}, which is not set");
            Error::new(SqlState::UNDEFINED_OBJECT, message).hint("Set it in the server's environment, and restart.")
        }),
    }
}

/// The name is not repeated, in case a secret was put in its place.
pub fn check_variable(name: &str) -> Result<()> {
    if name.starts_with(SECRET_PREFIX) {
        return Ok(());
    }
    let message = format!("env() reads only variables whose names start with {SECRET_PREFIX}");
    Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message))
}

/// Names the account, and its endpoint unless another is set.
pub fn set_account(settings: &mut Settings, Account { name, domain }: &Account) {
    settings.insert(AZURE_ACCOUNT.into(), name.clone());
    // Data Lake Storage answers at its blob endpoint too.
    settings.entry("azure_storage_endpoint".into()).or_insert_with(|| format!("https://{name}.blob.{domain}"));
}

pub fn flag(settings: &Settings, key: &str) -> Result<Option<bool>> {
    match settings.get(key).map(|value| value.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("true" | "on" | "yes" | "1") => Ok(Some(true)),
        Some("false" | "off" | "no" | "0") => Ok(Some(false)),
        Some(_) => Err(invalid_value(key, "'true' or 'false'")),
    }
}

pub fn invalid_value(key: &str, expected: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("option \"{key}\" must be {expected}"))
}

fn unknown_option(key: &str, usual: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unrecognized option \"{key}\""))
        .hint(format!("The usual options for this address are {usual}."))
}
