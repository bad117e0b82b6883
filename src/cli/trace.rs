//! The `trace` command, which follows addresses through a fragment reuse index.

use std::{
    fmt::Write,
    io::{self, IsTerminal, Read},
};

use anyhow::{Context, Result, ensure};
use audit::history::Tracer;
use engine::{address::Address, exit::Exit, log_status};

use super::{addresses, args, print};

const CSV_HEADER: &str = "old_addr,new_addr";

pub fn run_trace(args: &args::TraceArgs) -> Result<Exit> {
    let tracer = Tracer::open(&args.source).with_context(|| args.source.display().to_string())?;
    let addresses =
        if args.addresses.is_empty() { read_addresses()? } else { args.addresses.clone() };
    let mut text = if args.csv { format!("{CSV_HEADER}\n") } else { String::new() };
    for address in addresses {
        if !args.csv {
            text += &tracer.format_trace(address)?;
        } else if let Some(end) = tracer.follow_address(address, |_, _, _| {})? {
            writeln!(text, "{},{}", address.0, end.0)?;
        } else {
            writeln!(text, "{},", address.0)?;
        }
    }
    print(&text, false).map(|()| Exit::NothingNew)
}

fn read_addresses() -> Result<Vec<Address>> {
    if io::stdin().is_terminal() {
        log_status!("Type addresses, one per line, and end with Ctrl-D.");
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let addresses = addresses::parse_addresses(&bytes).context("standard input")?;
    ensure!(
        !addresses.is_empty(),
        "pass addresses as arguments, or one per line on standard input"
    );
    Ok(addresses)
}
