//! What to make of a create or a resume that was refused, or got no answer.

use std::time::Duration;

use crate::cluster::ApiError;

/// The operator's passing 409 clears at the first retry; this is for a burst on a busy server.
const MAX_CREATES: u32 = 10;

/// About how long a create is retried for when the server asks for pauses.
const MAX_THROTTLED: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub enum Reply {
    Rejected(String),
    /// Nothing was stored and another try may work. That try is timed afresh.
    Retry,
    /// It may or may not have been stored.
    Lost,
    /// Our own trouble, which says nothing of Spaces.
    Fatal,
}

pub fn classify(error: &ApiError) -> Reply {
    let Some(status) = error.status() else {
        return if error.is_transient() { Reply::Lost } else { Reply::Fatal };
    };
    match status.code {
        409 if status.reason == "AlreadyExists" => Reply::Lost,
        409 | 429 | 503 => Reply::Retry,
        403 if status.message.contains("cannot patch resource") => Reply::Fatal,
        400 | 403 | 422 if !error.is_create_denied_by_rbac() => Reply::Rejected(status.message.clone()),
        _ if status.message.contains("webhook") => Reply::Rejected(status.message.clone()),
        500.. => Reply::Lost,
        _ => Reply::Fatal,
    }
}

/// How long to wait after this many refused creates; `None` to give up. The jitter spreads a drill's retries.
pub fn retry_pause(creates: u32, asked: Option<Duration>) -> Option<Duration> {
    let asked = asked.unwrap_or_default();
    let jitter = Duration::from_millis(fastrand::u64(50..150)) * creates;
    (creates < MAX_CREATES && asked * creates <= MAX_THROTTLED).then_some(asked + jitter)
}

/// The server's words, if it refused the Workspace itself as it would a user's.
pub fn rejection(error: &ApiError) -> Option<String> {
    match classify(error) {
        Reply::Rejected(message) => Some(message),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;
    use canary_core::objects::Workspace;
    use http::{StatusCode, header};
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::Api;

    async fn refused(code: u16, reason: &'static str, message: &'static str) -> ApiError {
        let (api, _) = Api::scripted(move |_, _| {
            let status = json!({"kind": "Status", "code": code, "reason": reason, "message": message});
            (StatusCode::from_u16(code).unwrap(), [(header::RETRY_AFTER, "4")], status.to_string()).into_response()
        })
        .await;
        api.create::<Workspace>("a", &Value::Null).await.unwrap_err()
    }

    #[tokio::test]
    async fn only_what_a_user_would_meet_too_is_a_rejection() {
        let rejected = |message: &str| Reply::Rejected(message.into());
        let cases = [
            (409, "Conflict", "the template has been modified", Reply::Retry),
            (409, "AlreadyExists", "exists", Reply::Lost),
            (429, "TooManyRequests", "slow down", Reply::Retry),
            (504, "Timeout", "timed out", Reply::Lost),
            (403, "Forbidden", "over the template's bounds", rejected("over the template's bounds")),
            (500, "InternalError", "failed calling webhook", rejected("failed calling webhook")),
            (403, "Forbidden", "User a cannot create resource workspaces", Reply::Fatal),
        ];
        for (code, reason, message, expected) in cases {
            assert_eq!(classify(&refused(code, reason, message).await), expected, "{code} {message}");
        }
    }

    #[tokio::test]
    async fn a_throttled_create_is_sent_again_when_the_server_says() {
        let pause = retry_pause(1, refused(429, "TooManyRequests", "").await.retry_after()).unwrap();
        assert_eq!(pause.as_secs(), 4);
    }

    #[test]
    fn long_pauses_leave_fewer_tries() {
        let creates = |asked| (1..100).find(|creates| retry_pause(*creates, asked).is_none());
        let asked = [None, Some(Duration::from_secs(1)), Some(Duration::from_secs(10))];
        assert_eq!(asked.map(creates), [Some(10), Some(10), Some(4)]);
    }
}
