//! Where bytes live: object stores, and the one local folder that SQL may reach.
//!
//! Everything above reads and writes through [`object_store::ObjectStore`]. A write to a durable
//! [`Location`] has reached the disk when it returns, and a reader sees all of it or none.

mod fence;
mod files;
mod local;
mod location;
mod staged;

pub use files::{Files, Listed, Listing};
pub use location::Location;
