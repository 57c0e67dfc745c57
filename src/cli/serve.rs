//! `lakewire serve`: start-up and shutdown.
//!
//! A start that cannot have its ports or its certificate creates nothing, and the addresses are printed only once they answer.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::Handle;

use super::args::ServeArgs;
use super::link::Link;
use super::{ADMIN, certificate, interruption, open_warehouse, password, print};
use crate::console::{self, Console};
use crate::error::{Error, Result, SqlState};
use crate::session::{Config, DATABASE};
use crate::wire;

const DEMO: &str = include_str!("demo.sql");
const DEMO_QUERY: &str = "SELECT * FROM gold.demo_sales_by_region ORDER BY revenue DESC;";

pub async fn serve(args: ServeArgs, queries: &Handle) -> Result<()> {
    let postgres = bind(&args.host, args.port, "--port").await?;
    let http = bind(&args.host, args.http_port, "--http-port").await?;
    let (postgres_address, http_address) = (postgres.local_addr()?, http.local_addr()?);
    let requires_tls = args.require_tls || certificate::is_exposed(postgres_address.ip());
    let given = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
    let given = given.map(|(certificate, key)| certificate::load(certificate, key, requires_tls)).transpose()?;

    let interrupted = interruption()?;
    let config = Config::from(args.engine);
    let folder = config.warehouse.clone();
    let warehouse = open_warehouse(config, queries).await?;
    let server = wire::Server::with_limits(Arc::clone(&warehouse), queries.clone(), args.limits.into());
    let mut started_console = None;
    let serving = async {
        let (tls, https) = match given {
            None if requires_tls => Some(certificate::self_signed(&folder, &args.host)?),
            given => given,
        }
        .unzip();
        password::ensure(&warehouse).await?;
        if args.demo {
            load_demo(&server).await.map_err(|error| error.within("could not load the demo"))?;
        }
        {
            let _on_query_runtime = queries.enter();
            warehouse.start_maintenance();
            warehouse.start_schedules();
        }
        print::announce(&greeting(postgres_address, http_address, https.is_some(), args.demo));
        let names = args.http_name.iter().chain([&args.host]).cloned().collect();
        let settings =
            console::Settings { https, names, http_port: http_address.port(), postgres_port: postgres_address.port() };
        let console = started_console.insert(Console::new(Arc::clone(&warehouse), queries.clone(), settings));
        tokio::join!(server.listen(postgres, tls), console.listen(http)).1
    };
    let result = tokio::select! {
        result = serving => result,
        () = interrupted => Ok(()),
    };
    tracing::info!("shutting down");
    if let Some(console) = started_console {
        console.shut_down().await;
    }
    server.shut_down().await;
    result
}

async fn bind(host: &str, port: u16, flag: &str) -> Result<TcpListener> {
    TcpListener::bind((host, port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => Error::new(SqlState::OBJECT_IN_USE, format!("port {port} on {host} is already in use"))
            .hint(format!("Stop the program that has it, or choose another with {flag}.")),
        _ => Error::from(error).within(format!("could not listen on port {port} of {host}")),
    })
}

async fn load_demo(server: &Arc<wire::Server>) -> Result<()> {
    let mut link = Link::local(server).await?;
    link.send(DEMO).await?;
    link.wait_until_ready().await
}

fn greeting(postgres: SocketAddr, http: SocketAddr, tls: bool, demo: bool) -> String {
    let (version, postgres, http) = (env!("CARGO_PKG_VERSION"), reachable(postgres), reachable(http));
    let suggestion = if demo { format!("  Try:      {DEMO_QUERY}\n") } else { String::new() };
    let scheme = if tls { "https" } else { "http" };
    format!(
        "Lakewire {version} is ready.\n  Connect:  psql postgresql://{ADMIN}@{postgres}/{DATABASE}\n  \
         Console:  {scheme}://{http}/\n  Health:   http://{http}/health\n{suggestion}"
    )
}

/// An address to connect to, which "every interface" is not.
fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}
