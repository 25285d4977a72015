//! Who may read the service's routes.

use lab::Lab;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{HOME, Pod, helm, install, text};
use crate::serve::ask;
use crate::support::{Launch, address_of};

const ROUTES: [&str; 4] = ["/healthz", "/readyz", "/metrics", "/"];
const PORT_FORWARD: &str = "127.0.0.1:0";
/// Any address but localhost's stands for one.
const ANOTHER_POD: &str = "127.0.0.2:0";

fn status(from: &str, address: &str, route: &str) -> u16 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let stream = runtime.block_on(async {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(from.parse().unwrap()).unwrap();
        socket.connect(address.parse().unwrap()).await.unwrap().into_std().unwrap()
    });
    stream.set_nonblocking(false).unwrap();
    ask(stream, route).split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn other_pods_get_only_the_health_routes_and_what_was_asked_for() {
    let lab = Lab::shared();
    install(&lab, json!({"mode": "service"}));
    let cases: [(Value, [u16; 4]); 4] = [
        (json!({}), [200, 200, 403, 403]),
        (json!({"grafanaDashboard": {"enabled": true}}), [200, 200, 200, 403]),
        (json!({"expose": ["page"]}), [200, 200, 403, 200]),
        (json!({"podAnnotations": {"prometheus.io/scrape": "true"}}), [200, 200, 200, 403]),
    ];
    let mut earlier: Option<String> = None;
    for (mut values, expected) in cases {
        values["mode"] = "service".into();
        helm(&lab, "upgrade", HOME, &values).exits(0);
        lab.wait_until("the earlier pod to go", || {
            earlier.as_ref().is_none_or(|name| lab.get("pods", HOME, name).is_none())
        });
        let pod = Pod::labelled(&lab, "app.kubernetes.io/component=service");
        let serving = pod.command().start();
        let address = address_of(&lab, &serving);
        lab.wait_until("readiness", || status(ANOTHER_POD, &address, "/readyz") == 200);
        assert_eq!(ROUTES.map(|route| status(ANOTHER_POD, &address, route)), expected, "{values}");
        assert_eq!(ROUTES.map(|route| status(PORT_FORWARD, &address, route)), [200; 4]);
        earlier = Some(text(&pod.object["metadata"]["name"]).into());
    }
}
