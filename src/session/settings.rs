//! SET, RESET and SHOW. A setting takes only the values that Lakewire really honours.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::role::NO_ROLE;
use super::{Session, Status};
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql;
use crate::types::Zone;

struct Setting {
    name: &'static str,
    default: &'static str,
    accepts: Accepts,
    /// Clients are told whenever it changes.
    reported: bool,
}

enum Accepts {
    Nothing,
    /// Only to be reset, which changes nothing.
    Reset,
    Text,
    Boolean,
    OneOf(&'static [&'static str]),
    /// Other spellings of the default.
    Only(&'static [&'static str]),
    Schemas,
    Zone,
    Milliseconds,
}

const fn setting(name: &'static str, default: &'static str, accepts: Accepts) -> Setting {
    Setting { name, default, accepts, reported: false }
}

const fn reported(name: &'static str, default: &'static str, accepts: Accepts) -> Setting {
    Setting { name, default, accepts, reported: true }
}

/// Every transaction reads one snapshot, which gives at least what these promise.
const ISOLATION_LEVELS: &[&str] = &["read uncommitted", "read committed", "repeatable read"];

/// In a search path, the schema that is named after the user.
const USER_SCHEMA: &str = "$user";

const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const RESULT_CACHE: &str = "lakewire.result_cache";

const SETTINGS: &[Setting] = &[
    reported("application_name", "", Accepts::Text),
    setting("bytea_output", "hex", Accepts::Only(&[])),
    reported("client_encoding", "UTF8", Accepts::Only(&["utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    setting("client_min_messages", "notice", Accepts::OneOf(&["debug", "log", "notice", "warning", "error"])),
    reported("DateStyle", "ISO, MDY", Accepts::Only(&["iso", "iso,mdy"])),
    setting("default_table_access_method", "heap", Accepts::Nothing),
    setting("default_transaction_isolation", "repeatable read", Accepts::Only(ISOLATION_LEVELS)),
    reported("default_transaction_read_only", "off", Accepts::Boolean),
    setting("extra_float_digits", "1", Accepts::OneOf(&["1", "2", "3"])),
    setting(IDLE_TIMEOUT, "1h", Accepts::Milliseconds),
    reported("in_hot_standby", "off", Accepts::Nothing),
    reported("integer_datetimes", "on", Accepts::Nothing),
    reported("IntervalStyle", "postgres", Accepts::Only(&[])),
    reported("is_superuser", "on", Accepts::Nothing),
    setting("jit", "off", Accepts::Only(&["false"])),
    setting(RESULT_CACHE, "on", Accepts::Boolean),
    setting("lc_collate", "C", Accepts::Nothing),
    setting("lc_ctype", "C.UTF-8", Accepts::Nothing),
    setting("lock_timeout", "0", Accepts::Only(&[])),
    // Drivers read these two as PostgreSQL's limits, to size their own lists and names.
    setting("max_identifier_length", "63", Accepts::Nothing),
    setting("max_index_keys", "32", Accepts::Nothing),
    setting("password_encryption", "scram-sha-256", Accepts::Only(&[])),
    setting("role", NO_ROLE, Accepts::Text),
    setting("search_path", "\"$user\", public", Accepts::Schemas),
    reported("server_encoding", "UTF8", Accepts::Nothing),
    reported("server_version", concat!("15.0 (Lakewire ", env!("CARGO_PKG_VERSION"), ")"), Accepts::Nothing),
    setting("server_version_num", "150000", Accepts::Nothing),
    reported("session_authorization", "", Accepts::Reset),
    setting("ssl_renegotiation_limit", "0", Accepts::Only(&[])),
    reported("standard_conforming_strings", "on", Accepts::Only(&["true"])),
    setting("statement_timeout", "0", Accepts::Milliseconds),
    reported("TimeZone", "UTC", Accepts::Zone),
    setting("transaction_isolation", "repeatable read", Accepts::Only(ISOLATION_LEVELS)),
    setting("transaction_read_only", "", Accepts::Boolean),
];

/// Cheap to copy, since each transaction keeps copies to roll back to.
#[derive(Clone)]
pub struct Settings {
    now: Arc<Values>,
    at_startup: Arc<Values>,
}

#[derive(Clone)]
struct Values {
    /// Only those that differ from their defaults.
    text: BTreeMap<&'static str, String>,
    zone: Zone,
    /// With the user's name in place of `$user`.
    search_path: Arc<[String]>,
    statement_timeout: Duration,
    idle_timeout: Duration,
}

impl Settings {
    pub fn at_startup(user: &str, is_admin: bool, parameters: &[(String, String)]) -> Result<Self> {
        let is_superuser = if is_admin { "on" } else { "off" };
        let values = Arc::new(Values {
            text: [("session_authorization", user.to_owned()), ("is_superuser", is_superuser.to_owned())].into(),
            zone: Zone::UTC,
            search_path: [user.to_owned(), "public".to_owned()].into(),
            statement_timeout: Duration::ZERO,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        });
        let mut settings = Self { now: values.clone(), at_startup: values };
        for (name, value) in parameters {
            let assignments =
                if name == "options" { command_line(value)? } else { vec![(name.clone(), value.clone())] };
            for (name, value) in assignments {
                settings.set_text(&name, &value)?;
            }
        }
        settings.at_startup = settings.now.clone();
        Ok(settings)
    }

    /// Takes a list as one text, as `set_config` and a connection's options give it.
    pub fn set_text(&mut self, name: &str, text: &str) -> Result<()> {
        match find(name)?.accepts {
            Accepts::Schemas => self.set(name, &split_names(text)),
            _ => self.set(name, &[text.to_owned()]),
        }
    }

    /// No `values` restores the one that the session started with.
    pub fn set(&mut self, name: &str, values: &[String]) -> Result<()> {
        let setting = find(name)?;
        let (name, start, now) = (setting.name, &self.at_startup, Arc::make_mut(&mut self.now));
        let given = if values.is_empty() { start.get(setting).to_owned() } else { values.join(", ") };
        let lower = given.to_lowercase();
        let invalid = || {
            Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("invalid value for parameter \"{name}\": \"{given}\""),
            )
        };
        let text = match setting.accepts {
            Accepts::Reset if values.is_empty() => given,
            Accepts::Nothing | Accepts::Reset => {
                return Err(Error::new(
                    SqlState::CANT_CHANGE_RUNTIME_PARAM,
                    format!("parameter \"{name}\" cannot be changed"),
                ));
            }
            Accepts::Text => given,
            Accepts::Boolean => match lower.as_str() {
                "on" | "true" | "yes" | "1" => "on".into(),
                "off" | "false" | "no" | "0" => "off".into(),
                _ => return Err(invalid()),
            },
            Accepts::OneOf(choices) if choices.contains(&lower.as_str()) => lower,
            Accepts::OneOf(choices) => return Err(invalid().hint(format!("Available values: {}.", choices.join(", ")))),
            Accepts::Only(others) if lower == setting.default.to_lowercase() || others.contains(&lower.as_str()) => {
                setting.default.into()
            }
            Accepts::Only(_) => {
                return Err(
                    Error::unsupported(format!("{name} = {given}")).hint(format!("It is always {}.", setting.default))
                );
            }
            Accepts::Schemas if values.is_empty() => {
                now.search_path = start.search_path.clone();
                given
            }
            Accepts::Schemas => {
                let user = &start.text["session_authorization"];
                let schemas = values.iter().map(|schema| if schema == USER_SCHEMA { user } else { schema });
                now.search_path = schemas.cloned().collect();
                values.iter().map(|schema| sql::quote(schema)).join(", ")
            }
            Accepts::Zone => {
                now.zone = if values.is_empty() { start.zone } else { Zone::parse(&given)? };
                now.zone.to_string()
            }
            Accepts::Milliseconds => {
                let timeout = if name == IDLE_TIMEOUT { &mut now.idle_timeout } else { &mut now.statement_timeout };
                *timeout = duration(&lower).ok_or_else(invalid)?;
                lower
            }
        };
        now.text.insert(name, text);
        Ok(())
    }

    pub fn reset(&mut self, name: Option<&str>) -> Result<()> {
        match name {
            Some(name) => self.set(name, &[])?,
            None => {
                // As in PostgreSQL, this is no way out of a read-only transaction.
                let before = std::mem::replace(&mut self.now, self.at_startup.clone());
                if let Some(read_only) = before.text.get("transaction_read_only") {
                    self.set_text("transaction_read_only", read_only)?;
                }
            }
        }
        Ok(())
    }

    pub fn set_read_only(&mut self, read_only: bool) -> Result<()> {
        self.set("transaction_read_only", &[read_only.to_string()])
    }

    /// The setting's proper name, and its value.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str)> {
        find(name).map(|setting| (setting.name, self.now.get(setting)))
    }

    pub fn all(&self) -> Vec<(&'static str, &str)> {
        SETTINGS.iter().map(|setting| (setting.name, self.now.get(setting))).collect()
    }

    pub fn reportable_since(&self, before: Option<&Self>) -> Vec<(&'static str, String)> {
        if before.is_some_and(|before| Arc::ptr_eq(&before.now, &self.now)) {
            return Vec::new();
        }
        let changed = |setting: &&Setting| before.is_none_or(|before| before.now.get(setting) != self.now.get(setting));
        let settings = SETTINGS.iter().filter(|setting| setting.reported).filter(changed);
        settings.map(|setting| (setting.name, self.now.get(setting).to_owned())).collect()
    }

    pub fn application_name(&self) -> &str {
        self.now.text.get("application_name").map_or("", String::as_str)
    }

    pub fn role(&self) -> &str {
        self.now.text.get("role").map_or(NO_ROLE, String::as_str)
    }

    pub fn zone(&self) -> Zone {
        self.now.zone
    }

    pub fn search_path(&self) -> Arc<[String]> {
        self.now.search_path.clone()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        Some(self.now.statement_timeout).filter(|timeout| !timeout.is_zero())
    }

    pub fn uses_result_cache(&self) -> bool {
        self.now.text.get(RESULT_CACHE).is_none_or(|value| value == "on")
    }

    pub fn is_read_only(&self) -> bool {
        self.now.read_only() == "on"
    }

    pub fn wants_notices(&self) -> bool {
        !matches!(self.now.text.get("client_min_messages").map(String::as_str), Some("warning" | "error"))
    }
}

impl Session {
    /// How long the client may now stay silent. An open transaction keeps old files from being vacuumed.
    pub fn patience(&self) -> Option<Duration> {
        Some(self.settings.now.idle_timeout).filter(|timeout| !timeout.is_zero() && self.status() != Status::Idle)
    }
}

impl Values {
    fn get(&self, setting: &Setting) -> &str {
        match setting.name {
            "transaction_read_only" => self.read_only(),
            name => self.text.get(name).map_or(setting.default, String::as_str),
        }
    }

    fn read_only(&self) -> &str {
        let set = self.text.get("transaction_read_only").or_else(|| self.text.get("default_transaction_read_only"));
        set.map_or("off", String::as_str)
    }
}

fn find(name: &str) -> Result<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized configuration parameter \"{name}\""));
        names::suggest(error, name, SETTINGS.iter().map(|setting| setting.name))
    })
}

/// The names in a list such as `gold, "My, Schema"`.
fn split_names(list: &str) -> Vec<String> {
    let mut is_quoted = false;
    let items = list.split(|character: char| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    });
    let name = |item: &str| match item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => item.to_ascii_lowercase(),
    };
    items.map(str::trim).map(name).collect()
}

/// The settings in a connection's `options`, as in `-c search_path=gold`.
fn command_line(options: &str) -> Result<Vec<(String, String)>> {
    let words = options.replace("\\ ", "\0");
    let assignment = |word: &str| {
        let word = word.replace('\0', " ");
        let (name, value) = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(&word).split_once('=')?;
        Some((name.replace('-', "_"), value.to_owned()))
    };
    let assignments: Option<Vec<_>> = words.split_whitespace().filter(|word| *word != "-c").map(assignment).collect();
    assignments.ok_or_else(|| {
        Error::syntax(format!("invalid connection options \"{options}\"")).hint("Write them as -c name=value.")
    })
}

fn duration(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let milliseconds = match unit {
        "" | "ms" => 1.0,
        "s" => 1e3,
        "min" => 6e4,
        "h" => 3.6e6,
        "d" => 8.64e7,
        _ => return None,
    };
    let milliseconds = count.trim().parse::<f64>().ok()? * milliseconds;
    (0.0..=f64::from(i32::MAX)).contains(&milliseconds).then(|| Duration::from_secs_f64(milliseconds / 1e3))
}
