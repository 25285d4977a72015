//! Each test runs in namespaces of its own, and must leave the machine as it found it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use lab::{Lab, Space, real_node};

use crate::support::{Launch, Running};

/// One at a time, or they would see each other's cgroups.
static MACHINE: Mutex<()> = Mutex::new(());

/// A process that outlived the test would still be in one of its cgroups, or have this in its environment.
const MARK: &str = "SPACES_LAB_NODE_TEST";

/// A line for each mount, kernel setting, cgroup, link, route and folder of the machine, and each process of ours.
fn machine() -> BTreeSet<String> {
    let script = format!(
        r#"PATH=$PATH:/usr/sbin:/sbin
        cat /proc/self/mountinfo
        find /proc/sys -type f -perm -644 ! -name ns_last_pid -exec grep -H '' {{}} +
        find /sys/fs/cgroup -maxdepth 2 -type d
        find /sys/fs/cgroup -name 'spaces-lab-*' -o -name k8s.io -o -name 'kubepods*'
        ip -brief address; ip route show table all; ip netns
        find /run /var/lib /var/log /etc /opt /usr/libexec -maxdepth 1 -type d
        grep -l -a '{MARK}={}' /proc/[0-9]*/environ; grep -l spaces-lab- /proc/[0-9]*/cgroup"#,
        std::process::id()
    );
    let lines = Command::new("sh").args(["-c", &script]).finish().stdout;
    for known in ["/proc/sys/kernel/panic:", "/sys/fs/cgroup/memory\n", "127.0.0.1/8", " / / "] {
        assert!(lines.contains(known), "no `{known}` in:\n{lines}");
    }
    lines.lines().map(Into::into).collect()
}

/// Starts the calling test over in the namespaces, and hands it to `watch`.
fn from_outside(grace: Duration, watch: impl FnOnce(Running)) {
    let _alone = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    let mut test = real_node::isolated(std::env::current_exe().unwrap()).unwrap();
    test.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let before = machine();
    watch(test.env(MARK, std::process::id().to_string()).process_group(0).start());
    let ended = Instant::now();
    loop {
        let changes = Vec::from_iter(before.symmetric_difference(&machine()).cloned());
        if changes.is_empty() {
            return;
        }
        assert!(ended.elapsed() < grace, "the machine has changed: {changes:#?}");
    }
}

/// Returns what the test printed, to the caller that is outside.
pub fn on_a_real_node(test: impl FnOnce(&Lab)) -> Option<String> {
    if real_node::is_isolated() {
        test(&Lab::with_real_node());
        return None;
    }
    let mut printed = String::new();
    from_outside(Duration::ZERO, |running| printed = running.wait_up_to(Duration::from_secs(600)).exits(0).stdout);
    assert!(printed.contains(" 1 passed"), "{printed}");
    Some(printed)
}

#[test]
fn a_sigkill_while_a_space_runs_leaves_the_machine_as_it_was() {
    if real_node::is_isolated() {
        let lab = Lab::with_real_node();
        lab.start_space(Space::new("notebook"));
        println!("a Space runs");
        loop {
            std::thread::park();
        }
    }
    from_outside(Duration::from_secs(60), |running| {
        let began = Instant::now();
        while !running.stdout().contains("a Space runs") {
            assert!(!running.stderr().contains("panicked") && began.elapsed() < Duration::from_secs(300));
            std::thread::sleep(Duration::from_millis(100));
        }
        assert!(machine().iter().any(|line| line.ends_with("/k8s.io")), "the comparison would miss a container");
        running.signal("KILL");
    });
}

#[test]
fn nothing_inside_reaches_the_machine_and_a_failure_leaves_it_as_it_was() {
    if real_node::is_isolated() {
        assert_eq!(Command::new("ip").arg("route").finish().exits(0).stdout, "");
        for file in ["/etc", "/proc/sys/vm/swappiness", "/sys/kernel/mm/transparent_hugepage/enabled"] {
            Command::new("test").args(["-w", file]).finish().exits(1);
        }
        fs::create_dir("/var/lib/left-behind").unwrap();
        fs::create_dir("/sys/fs/cgroup/memory/left-behind").unwrap();
        Command::new("sh").args(["-c", "setsid sleep 600 &"]).finish().exits(0);
        panic!("on purpose");
    }
    from_outside(Duration::ZERO, |running| drop(running.wait().exits(101).says("on purpose")));
}
