//! The first signal ends the work in order; a second exits at once.

use std::io::{IsTerminal, stderr, stdout};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::exit::Failure;
use crate::render::output;

/// Whether the command makes probes, which stopping must remove.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Probing,
    Reading,
}

/// A token that SIGINT, SIGTERM or a closed terminal cancels.
///
/// A command that needs one has work that must go on, so from here its output is shed if nobody reads it.
pub fn on_signal(work: Work) -> Result<CancellationToken, Failure> {
    output::bound();
    // Asked first, since listening replaces what was inherited.
    let obeys_hangup = !is_under_nohup();
    let listen = |kind| signal(kind).map_err(|error| Failure::unable(format!("cannot listen for signals: {error}")));
    let (mut interrupt, mut terminate, mut hangup) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv(), if obeys_hangup => {}
        }
        let doing = if work == Work::Probing { "stopping and cleaning up" } else { "stopping" };
        tracing::info!("{doing}; a second signal exits at once");
        token.cancel();
        output::hurry();
        // `timeout` signals both the process and its group, which is one request to stop.
        let first = tokio::time::Instant::now();
        while first.elapsed() < std::time::Duration::from_millis(200) {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
        if work == Work::Probing {
            tracing::error!("exiting without cleaning up. `spaces-canary cleanup --all` removes what is left");
        }
        std::process::exit(3);
    });
    Ok(stop)
}

/// By hand, since tokio replaces an inherited SIG_IGN without telling, and `sigaction` needs `unsafe`.
///
/// Linux lists the ignored signals, with SIGHUP in the lowest bit. Elsewhere the sign is what `nohup` does besides:
/// it leaves no output on a terminal.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.map_or_else(|| !stdout().is_terminal() && !stderr().is_terminal(), |signals| signals & 1 == 1)
}
