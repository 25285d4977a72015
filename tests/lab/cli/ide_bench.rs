//! `cargo lab bench-ide`: the canary and a bare poller time the same starts of a real JupyterLab.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use lab::real_node::ide_of;
use lab::{Lab, NAMESPACE, PRIORITY_CLASS, TEMPLATE, TEMPLATE_NAMESPACE};
use serde_json::{Value, json};

use crate::bench::{median, most};
use crate::binary::Binary;
use crate::table::{Table, ms};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    binary: Binary,
    /// How many starts are timed for each reading
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    probes: u32,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary.find_or_build()?;
    // Nothing can be built in the namespaces.
    crate::node::isolate(|again| again.env(crate::binary::VARIABLE, &binary))?;
    eprintln!("Starting the lab and its real node...");
    let lab = Lab::with_real_node();
    lab.use_jupyterlab();
    // This start pulls the image.
    time(&lab, &binary, &[], "latency_ms")?;

    let mut table = Table::begin();
    let web = lab.web_ui();
    web.forward(ide_of);
    let open = ["--open", "--open-ca", &lab.ca_file().display().to_string()];
    // One that passes at once shows how much of the error is the period of the canary's own.
    let at_once = json!({"exec": {"command": ["true"]}});
    for (name, key, flags, readiness, target) in [
        ("`latency_ms`", "latency_ms", &[][..], Value::Null, 1500.0),
        ("`open_ms`", "open_ms", &open[..], Value::Null, 250.0),
        ("`open_ms`, Available at once", "open_ms", &open[..], at_once, 250.0),
    ] {
        let patch = json!({"spec": {"defaultReadinessProbe": readiness}});
        lab.patch("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE, patch);
        let pairs = (0..args.probes).map(|_| time(&lab, &binary, flags, key)).collect::<Result<Vec<_>>>()?;
        let sorted = |figure: fn(&(f64, f64)) -> f64| {
            let mut values = Vec::from_iter(pairs.iter().map(figure));
            values.sort_by(f64::total_cmp);
            values
        };
        table.note("Median first page: a bare poller", &ms(median(&sorted(|pair| pair.1))));
        table.note(&format!("Median `{key}` of the same starts"), &ms(median(&sorted(|pair| pair.0))));
        let errors = sorted(|(reading, polled)| (reading - polled).abs());
        let measured = format!("{} (worst {:.1})", ms(median(&errors)), most(&errors));
        let wanted = format!("each within {target} ms");
        table.check(&format!("Median error: {name}"), &measured, &wanted, most(&errors) <= target);
    }
    table.end()
}

/// One probe's reading under `key`, and the poller's. The poller counts from the request in the audit log.
fn time(lab: &Lab, binary: &Path, flags: &[&str], key: &str) -> Result<(f64, f64)> {
    let mut probe = lab.command(binary);
    probe.args(["run", "--json", "-n", NAMESPACE, "--template", TEMPLATE, "--priority-class", PRIORITY_CLASS]);
    let probe =
        probe.args(["--good-within", "2m"]).args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let address = lab.wait_within(PATIENCE, "the pod's address", || lab.list("Pod", NAMESPACE).iter().find_map(ide_of));
    let answered = first_page(address);
    let output = probe.wait_with_output()?;
    let result: Value =
        serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    let (space, reading) = (result["space"]["name"].as_str().zip(result[key].as_f64()))
        .with_context(|| format!("the probe gave no `{key}`: {result}"))?;
    let requested = lab.truth(space).requested_at.context("the audit log lacks the request")?;
    lab.wait_until("the pod to go", || lab.list("Pod", NAMESPACE).is_empty());
    Ok((reading, answered?.duration_since(requested).as_millis_f64()))
}

fn first_page(address: SocketAddr) -> Result<Timestamp> {
    let get = || -> std::io::Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect_timeout(&address, Duration::from_secs(1))?, String::new());
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET /lab HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    };
    let began = Instant::now();
    while !get().is_ok_and(|reply| reply.starts_with("HTTP/1.1 200")) {
        ensure!(began.elapsed() < PATIENCE, "JupyterLab never answered the poller");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(Timestamp::now())
}
