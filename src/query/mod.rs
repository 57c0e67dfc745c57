//! Turns syntax into DataFusion plans that mean what PostgreSQL means, and runs them.
//!
//! `bind` resolves names and builds the plan, `semantics` types its expressions, and `engine` optimizes
//! and executes it. Planning reads the catalog and files, and never writes.

mod bind;
mod client;
mod engine;
mod environment;
pub mod names;
mod optimizer;
pub mod plan;
mod restraint;
mod rows;
mod semantics;
mod spool;
mod unpivot;

pub use bind::{Binder, Edits, Feed, Input, Reads, RowChanges, RowTest, Target};
pub use client::{Activity, Client};
pub use engine::{Engine, rows_read};
pub use environment::{Environment, Parameters, SystemScan, SystemTables};
pub use restraint::{as_refresh, without_unused_text};
pub use rows::Query;
pub use semantics::{Semantics, SystemFunction};
pub use spool::Spool;
pub use unpivot::Unpivot;
