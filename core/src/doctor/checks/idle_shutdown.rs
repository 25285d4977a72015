//! Whether anything stops a Space that its user has left running.

use serde_json::json;

use super::canary::change_template;
use crate::doctor::finding::Findings;
use crate::objects::IDE_PORT;
use crate::seen::Seen;
use crate::survey::{ProbedSpace, Survey};

/// Long enough for a lunch and a meeting.
const MINUTES: u32 = 240;

pub fn idle_shutdown(_: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let (space, title) = (subject.space()?, subject.title());
    if space.has_idle_shutdown() {
        out.ok(format!("There is an idle shutdown on {title}."));
        return Ok(());
    }
    out.warning(format!(
        "There is no idle shutdown on {title}, so one that is left running keeps its node up through nights and \
         weekends. `spaces-canary size --stop-after 12h` says what that costs. The fix is for new Spaces, so those that \
         `spaces-canary report` lists as left running need their own `idleShutdown`."
    ));
    // SageMaker Distribution has a route for this. Any other Jupyter server tells of its last activity in its status.
    let detection = match space.image.as_ref().is_some_and(|image| image.contains("sagemaker-distribution")) {
        true => json!({"path": "/api/idle", "port": IDE_PORT}),
        false => {
            json!({"path": "/api/status", "port": IDE_PORT, "lastActivityTimestamp": {"responseBodyPath": "last_activity"}})
        }
    };
    let shutdown = json!({"enabled": true, "idleTimeoutInMinutes": MINUTES, "detection": {"httpGet": detection}});
    change_template(subject, "defaultIdleShutdown", shutdown, out)
}
