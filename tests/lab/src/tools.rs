//! Finds the programs that the lab runs, and installs them when they are absent.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const HELM: &str = "4.2.0";
const PROMETHEUS: &str = "2.42.0";
const SKOPEO: &str = "1.22.0";
const JUPYTERLAB: &str = "4.6.4";
const ACTIONLINT: &str = "1.7.12";
const SHELLCHECK: &str = "0.11.0";
const PROMETHEUS_PROGRAMS: [&str; 2] = ["prometheus", "promtool"];
const KUBERNETES_PROGRAMS: [&str; 4] = ["kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];

/// The folder that holds etcd, Kubernetes' programs and helm.
pub fn find_or_install() -> Result<PathBuf> {
    installed(&format!("kubernetes-{KUBERNETES}-etcd-{ETCD}-helm-{HELM}"), |work, staged| match conda() {
        Some(conda) => from_conda_forge(conda, &work.join("env"), staged),
        None => from_makers(work, staged),
    })
}

/// The folder that holds prometheus and promtool. conda-forge's package lacks promtool, so these are the system's.
pub fn find_or_install_prometheus() -> Result<PathBuf> {
    installed("prometheus", |work, staged| {
        if runs("apt-get") { prometheus_from_apt(work, staged) } else { prometheus_from_makers(work, staged) }
    })
}

/// The folders that hold what the real node runs. Debian's packages are only unpacked, so no service starts.
pub fn node_programs() -> Result<Vec<PathBuf>> {
    let debian = installed("container-runtime", |work, staged| {
        let packages = ["containerd", "runc", "containernetworking-plugins", "docker-registry", "busybox-static"];
        apt(work, &["update"])?;
        packages.into_iter().try_for_each(|package| unpack_from_apt(work, package, staged))
    })?;
    let mut folders = Vec::from(["usr/bin", "usr/sbin", "bin", "usr/lib/cni"].map(|folder| debian.join(folder)));
    folders.push(environment(&[("kubernetes-node", KUBERNETES), ("skopeo", SKOPEO)])?);
    Ok(folders)
}

/// An environment that works once an image holds it at `/opt/conda`.
pub fn jupyterlab() -> Result<PathBuf> {
    installed(&format!("jupyterlab-{JUPYTERLAB}"), |_, staged| {
        fs::remove_dir(staged)?;
        let mut create = conda_create("micromamba", staged, &[("jupyterlab", JUPYTERLAB)]);
        output(create.args(["--relocate-prefix", "/opt/conda"])).map(drop)
    })
}

/// The folder that holds actionlint and shellcheck.
pub fn workflow_linters() -> Result<PathBuf> {
    environment(&[("actionlint", ACTIONLINT), ("shellcheck", SHELLCHECK)])
}

/// The programs of a whole environment. They find its libraries by a relative path, so it can be moved.
fn environment(packages: &[(&str, &str)]) -> Result<PathBuf> {
    let name = Vec::from_iter(packages.iter().map(|(name, version)| format!("{name}-{version}"))).join("-");
    let prefix = installed(&name, |_, staged| {
        fs::remove_dir(staged)?;
        output(&mut conda_create(conda().context("install micromamba or conda")?, staged, packages)).map(drop)
    })?;
    Ok(prefix.join("bin"))
}

fn conda() -> Option<&'static str> {
    ["micromamba", "conda"].into_iter().find(|name| runs(name))
}

fn conda_create(conda: &str, prefix: &Path, packages: &[(&str, &str)]) -> Command {
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    create.arg(prefix).args(packages.iter().map(|(name, version)| format!("{name}={version}")));
    create
}

fn runs(program: &str) -> bool {
    output(Command::new(program).arg("--version")).is_ok()
}

/// `fetch` gets a folder to work in, and one to put the programs in.
fn installed(name: &str, fetch: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache()?;
    let bin = cache.join(name);
    if bin.is_dir() {
        return Ok(bin);
    }
    fs::create_dir_all(&cache).with_context(|| format!("create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !bin.is_dir() {
        eprintln!("lab: installing {name} in {}", cache.display());
        install(&cache.join("partial"), &bin, fetch).with_context(|| format!("install {name}"))?;
    }
    Ok(bin)
}

fn cache() -> Result<PathBuf> {
    let var = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let standard = || var("XDG_CACHE_HOME").or_else(|| Some(var("HOME")?.join(".cache")));
    let cache = var("SPACES_LAB_CACHE").or_else(|| Some(standard()?.join("spaces-canary-lab")));
    Ok(std::path::absolute(cache.context("set SPACES_LAB_CACHE: there is no HOME to keep a cache in")?)?)
}

/// `bin` appears in one rename, so an install that was killed is never mistaken for a whole one.
fn install(work: &Path, bin: &Path, fetch: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<()> {
    if work.exists() {
        fs::remove_dir_all(work)?;
    }
    let staged = work.join("bin");
    fs::create_dir_all(&staged)?;
    fetch(work, &staged)?;
    fs::rename(&staged, bin)?;
    Ok(fs::remove_dir_all(work)?)
}

/// These Go programs need nothing else from their environment, so they can be copied out of it.
fn from_conda_forge(conda: &str, prefix: &Path, staged: &Path) -> Result<()> {
    let packages = [
        ("kubernetes-server", KUBERNETES),
        ("kubernetes-client", KUBERNETES),
        ("etcd", ETCD),
        ("kubernetes-helm", HELM),
    ];
    output(&mut conda_create(conda, prefix, &packages))?;
    for program in KUBERNETES_PROGRAMS.into_iter().chain(["etcd", "helm"]) {
        fs::copy(prefix.join("bin").join(program), staged.join(program)).with_context(|| format!("copy {program}"))?;
    }
    Ok(())
}

/// Keeps its own lists, so it needs no root.
fn apt(work: &Path, args: &[&str]) -> Result<String> {
    fs::create_dir_all(work.join("lists/partial"))?;
    let folders = [format!("Dir::State::Lists={}/lists", work.display()), format!("Dir::Cache={}", work.display())];
    output(Command::new("apt-get").args(["-o", &folders[0], "-o", &folders[1]]).args(args).current_dir(work))
}

fn unpack_from_apt(work: &Path, package: &str, root: &Path) -> Result<()> {
    apt(work, &["download", package])?;
    let unpack = format!("dpkg-deb --extract {package}_*.deb \"$0\"");
    output(Command::new("sh").args(["-c", &unpack]).arg(root).current_dir(work)).map(drop)
}

fn prometheus_from_apt(work: &Path, staged: &Path) -> Result<()> {
    apt(work, &["update"])?;
    for program in PROMETHEUS_PROGRAMS {
        let unpacked = work.join("root/usr/bin").join(program);
        // Only from Debian 13 on is promtool a package of its own.
        if !unpacked.exists() {
            unpack_from_apt(work, program, &work.join("root"))?;
        }
        fs::copy(unpacked, staged.join(program)).with_context(|| format!("copy {program}"))?;
    }
    Ok(())
}

fn prometheus_from_makers(work: &Path, staged: &Path) -> Result<()> {
    let release = format!("https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS}");
    let name = format!("prometheus-{PROMETHEUS}.linux-{}", linux_arch()?);
    let archive = download(&format!("{release}/{name}.tar.gz"), &format!("{release}/sha256sums.txt"), work)?;
    PROMETHEUS_PROGRAMS.into_iter().try_for_each(|program| unpack(&archive, &format!("{name}/{program}"), staged))
}

fn from_makers(work: &Path, staged: &Path) -> Result<()> {
    let arch = linux_arch().context("install micromamba or conda")?;
    for program in KUBERNETES_PROGRAMS {
        let url = format!("https://dl.k8s.io/release/v{KUBERNETES}/bin/linux/{arch}/{program}");
        let file = download(&url, &format!("{url}.sha256"), staged)?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o755))?;
    }
    let release = format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD}");
    let etcd = format!("etcd-v{ETCD}-linux-{arch}");
    let archive = download(&format!("{release}/{etcd}.tar.gz"), &format!("{release}/SHA256SUMS"), work)?;
    unpack(&archive, &format!("{etcd}/etcd"), staged)?;
    let helm = format!("https://get.helm.sh/helm-v{HELM}-linux-{arch}.tar.gz");
    unpack(&download(&helm, &format!("{helm}.sha256sum"), work)?, &format!("linux-{arch}/helm"), staged)
}

fn linux_arch() -> Result<&'static str> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        _ => bail!("the lab downloads the makers' releases for Linux only"),
    }
}

fn unpack(archive: &Path, member: &str, folder: &Path) -> Result<()> {
    output(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(folder).args(["--strip-components=1", member]))?;
    Ok(())
}

fn download(url: &str, checksums_url: &str, folder: &Path) -> Result<PathBuf> {
    let curl = |url: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--silent", "--show-error", "--location", "--max-time", "900", url]);
        curl
    };
    let name = url.rsplit('/').next().unwrap_or(url);
    let file = folder.join(name);
    let checksums = output(&mut curl(checksums_url))?;
    let published = checksum_of(name, &checksums).with_context(|| format!("{checksums_url} does not list {name}"))?;
    output(curl(url).arg("--output").arg(&file))?;
    let actual = output(Command::new("sha256sum").arg(&file))?;
    ensure!(actual.split_whitespace().next() == Some(published), "{url} does not match its published checksum");
    Ok(file)
}

/// A checksum file holds `HASH  NAME` lines, or one bare hash.
fn checksum_of<'a>(name: &str, checksums: &'a str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let hash = words.next()?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then_some(hash)
    })
}

pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[test]
fn a_checksum_is_found_bare_or_by_name() {
    assert_eq!(checksum_of("kubectl", "abc\n"), Some("abc"));
    assert_eq!(checksum_of("b.tar.gz", "abc  a.tar.gz\ndef  b.tar.gz\n"), Some("def"));
    assert_eq!(checksum_of("c.tar.gz", "abc  a.tar.gz\n"), None);
}
