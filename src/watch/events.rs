//! Puts a Warning on a Space that is late or has failed. The writes wait in a queue, so no reading waits for them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use canary_core::objects::{Event, Kind, Meta, Workspace};
use canary_core::startup::{Ending, Notice, SLOW_START};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::cluster::{Api, ApiError};
use crate::follow::Followed;

/// Five a second, which is what Kubernetes' own clients allow themselves.
const PACE: Duration = Duration::from_millis(200);

const RETRY: Duration = Duration::from_secs(2);
const TRIES: u32 = 5;

pub struct SlowStartEvents {
    api: Api,
    /// By the id of each start under way: the last thing that its user is to be told.
    told: RefCell<BTreeMap<String, Notice>>,
    /// At most one for each start.
    unwritten: RefCell<VecDeque<UnwrittenEvent>>,
    has_news: Notify,
}

struct UnwrittenEvent {
    start_id: String,
    space: Meta,
    notice: Notice,
    tries: u32,
}

impl SlowStartEvents {
    pub fn new(api: Api) -> Self {
        Self { api, told: RefCell::default(), unwritten: RefCell::default(), has_news: Notify::new() }
    }

    /// For each step of a start, and its end.
    pub fn consider(&self, start_id: &str, followed: &Followed) {
        let (start, analysis) = (&followed.tracker.start, &followed.tracker.analysis);
        let (mut told, mut unwritten) = (self.told.borrow_mut(), self.unwritten.borrow_mut());
        let notice = Notice::due(start, analysis, told.get(start_id));
        let place = unwritten.iter().position(|event| event.start_id == start_id);
        match (notice, place) {
            (Some(notice), place) => {
                told.insert(start_id.into(), notice.clone());
                let space = start.request().metadata.clone();
                let event = UnwrittenEvent { start_id: start_id.into(), space, notice, tries: 0 };
                match place {
                    Some(place) => unwritten[place] = event,
                    None => unwritten.push_back(event),
                }
                self.has_news.notify_one();
            }
            // Nobody waits for it any more.
            (None, Some(place)) if matches!(analysis.ending, Ending::Available | Ending::Withdrawn) => {
                unwritten.remove(place);
            }
            (None, _) => {}
        }
        if followed.ended.is_some() {
            told.remove(start_id);
        }
    }

    /// Never returns. `failed` hears of each Event that is given up.
    pub async fn write_each(&self, failed: impl Fn()) {
        let mut refused_in = BTreeSet::new();
        loop {
            let next = self.unwritten.borrow_mut().pop_front();
            let Some(event) = next else {
                self.has_news.notified().await;
                continue;
            };
            match self.write(&event).await {
                Ok(()) => {}
                Err(error) if error.is_transient() && event.tries + 1 < TRIES => {
                    self.try_again(event);
                    sleep(error.retry_after().unwrap_or(RETRY)).await;
                }
                Err(error) => {
                    failed();
                    if !error.is_forbidden() || refused_in.insert(event.space.namespace) {
                        tracing::warn!("{error}. The user of {} is not told why they wait", event.space.name);
                    }
                }
            }
            sleep(PACE).await;
        }
    }

    /// Unless the start has come up, or has newer words, meanwhile.
    fn try_again(&self, event: UnwrittenEvent) {
        if event.notice.has_failed || self.told.borrow().get(&event.start_id) == Some(&event.notice) {
            self.unwritten.borrow_mut().push_back(UnwrittenEvent { tries: event.tries + 1, ..event });
        }
    }

    /// Named after the start, so that a retry, an update and the next watcher all write the same Event.
    async fn write(&self, UnwrittenEvent { start_id, space, notice, .. }: &UnwrittenEvent) -> Result<(), ApiError> {
        let (name, now) = (format!("slow-start.{start_id}"), self.api.server_now().strftime("%FT%TZ").to_string());
        let event = json!({
            "metadata": {"name": name, "namespace": space.namespace},
            "involvedObject": {
                "apiVersion": Workspace::API_VERSION, "kind": Workspace::KIND,
                "namespace": space.namespace, "name": space.name, "uid": space.uid,
            },
            "type": "Warning", "reason": SLOW_START, "message": notice.message,
            "source": {"component": "spaces-canary"}, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        self.api.apply::<Event>(&space.namespace, &name, &event).await.map(drop)
    }
}
