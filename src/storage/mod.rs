//! Where bytes live: cloud stores, the web, and the one local folder that SQL may reach.
//!
//! Everything above reads and writes through [`object_store::ObjectStore`]. A write to a durable
//! [`Location`] has reached the disk when it returns, and a reader sees all of it or none.

mod address;
mod bucket;
mod cloud;
mod disk;
mod fence;
mod files;
mod listing;
mod local;
mod location;
mod outbound;
mod remote;
mod sealing;
mod settings;
mod staged;
mod transport;
mod web;

pub use address::redact;
pub use bucket::CloudFolder;
pub use files::Files;
pub use listing::{Listed, Listing, is_empty_match};
pub use location::Location;
pub use outbound::{Mail, SMTP, post_json, webhook_url};
pub use sealing::{keep_key_in, seal};
pub use settings::{check_connection, check_variable, resolve, resolve_setting};
pub use staged::is_abandoned;
pub use transport::permitted_addresses;
