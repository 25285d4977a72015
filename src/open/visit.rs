//! One walk from a link to the IDE's first page: where each reply leads, and which cookies go there.

use std::collections::BTreeMap;

use canary_core::startup::{OpenFailure, OpenStep};
use http::header::{LOCATION, SET_COOKIE};
use http::{HeaderMap, StatusCode};
use url::Url;

/// The sign-in sends a browser on once, and an IDE once or twice.
const MOST_REDIRECTS: usize = 10;

/// A shorter value, such as a flag's, is no secret and would match by chance.
const SHORTEST_SECRET: usize = 8;

pub struct Visit {
    link: Url,
    /// Always of the link's own scheme, host and port.
    url: Url,
    /// The values, by path and name.
    cookies: BTreeMap<(String, String), String>,
    redirects: usize,
}

impl Visit {
    pub fn new(link: Url) -> Self {
        Self { url: link.clone(), link, cookies: BTreeMap::new(), redirects: 0 }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn step(&self) -> OpenStep {
        if self.url.path() == self.link.path() { OpenStep::SignIn } else { OpenStep::Ide }
    }

    /// The `Cookie` header for [`Self::url`].
    pub fn cookies(&self) -> Option<String> {
        let covers = |path: &str| {
            let rest = self.url.path().strip_prefix(path);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || path.ends_with('/'))
        };
        let sent = self.cookies.iter().rev().filter(|((path, _), _)| covers(path));
        let pairs: Vec<_> = sent.map(|((_, name), value)| format!("{name}={value}")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }

    /// Returns whether this was the IDE's page. If not, [`Self::url`] is where to go next.
    pub fn take_reply(&mut self, status: StatusCode, headers: &HeaderMap) -> Result<bool, OpenFailure> {
        headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()).for_each(|line| self.keep(line));
        let step = self.step();
        let answered = format!("answered HTTP {status}");
        let next = match (status.as_u16(), step) {
            (300..400, _) => headers.get(LOCATION).and_then(|to| self.url.join(to.to_str().ok()?).ok()),
            // The auth middleware alone only sets the cookie. The IDE is at the link's path, less its last part.
            (200..300, OpenStep::SignIn) => self.url.join(".").ok(),
            (200..300, _) if self.url.path().ends_with("/login") => {
                return Err(self.failure(OpenStep::SignIn, "led to a login page, and not to the IDE", true));
            }
            (200..300, _) => return Ok(true),
            (400 | 401 | 403, OpenStep::SignIn) => {
                return Err(self.failure(step, &format!("{answered} to the token"), true));
            }
            (401 | 403, _) => return Err(self.failure(OpenStep::SignIn, &format!("{answered} to the cookie"), true)),
            (404, OpenStep::SignIn) => return Err(self.failure(OpenStep::Route, &answered, false)),
            _ => return Err(self.failure(step, &answered, false)),
        };
        let next = next.ok_or_else(|| self.failure(step, &format!("{answered}, and named no page to go to"), true))?;
        if next.origin() != self.link.origin() {
            let problem = format!("redirected to {}, which was not followed", next.origin().ascii_serialization());
            return Err(self.failure(step, &problem, true));
        }
        self.redirects += 1;
        if self.redirects > MOST_REDIRECTS {
            return Err(self.failure(step, &format!("redirected more than {MOST_REDIRECTS} times"), true));
        }
        self.url = next;
        Ok(false)
    }

    /// `what` is what the host did. It is left out if the host got a secret into it.
    pub fn failure(&self, step: OpenStep, what: &str, is_final: bool) -> OpenFailure {
        let tokens = self.link.query_pairs().map(|(_, value)| value.into_owned());
        let (secrets, lowered) = (Vec::from_iter(tokens.chain(self.cookies.values().cloned())), what.to_lowercase());
        let mut parts = secrets.iter().flat_map(|secret| secret.split('.').chain([secret.as_str()]));
        let tells = parts.any(|part| part.len() >= SHORTEST_SECRET && lowered.contains(&part.to_lowercase()));
        let what = if tells { "gave a reply that repeats a secret" } else { what };
        OpenFailure { step, problem: format!("{} {what}", self.link.host_str().unwrap_or_default()), is_final }
    }

    /// A cookie that a browser would not send is not sent, or a sign-in that fails users would pass:
    /// <https://www.rfc-editor.org/rfc/rfc6265#section-5.3>.
    fn keep(&mut self, line: &str) {
        let mut pairs = line.split(';').filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.trim(), b.trim()));
        let Some((name, value)) = pairs.next() else { return };
        let attribute = |key: &str| pairs.clone().rfind(|(name, _)| name.eq_ignore_ascii_case(key)).map(|pair| pair.1);
        let host = format!(".{}", self.url.host_str().unwrap_or_default());
        let is_ours = |domain: &str| host.ends_with(&format!(".{}", domain.trim_start_matches('.').to_lowercase()));
        let folder = self.url.path().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
        let path = attribute("path").filter(|path| path.starts_with('/')).or(folder).unwrap_or("/");
        let key = (path.to_owned(), name.to_owned());
        if attribute("max-age").and_then(|age| age.parse::<i64>().ok()).is_some_and(|age| age <= 0) {
            self.cookies.remove(&key);
        } else if attribute("domain").is_none_or(is_ours) {
            self.cookies.insert(key, value.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOKEN: &str = "eyJhbGciOi.eyJzdWIiOiJ4.SflKxwRJSM";

    fn visit() -> Visit {
        Visit::new(format!("https://spaces.test/workspaces/a/b/bearer-auth?token={TOKEN}").parse().unwrap())
    }

    fn reply(visit: &mut Visit, status: u16, headers: &[(&'static str, &str)]) -> Result<bool, OpenFailure> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        visit.take_reply(status.try_into().unwrap(), &headers.collect())
    }

    #[test]
    fn a_sign_in_that_only_sets_its_cookie_is_followed_to_the_ide() {
        let mut visit = visit();
        let cookies = [
            ("set-cookie", "auth=session; Path=/workspaces/a/b; Domain=Spaces.test; Secure"),
            ("set-cookie", "elsewhere=1; Path=/workspaces/a/bb"),
            ("set-cookie", "foreign=1; Domain=aces.test"),
            ("set-cookie", "cleared=1; Max-Age=0"),
        ];
        assert_eq!(reply(&mut visit, 200, &cookies), Ok(false));
        assert_eq!(visit.url().as_str(), "https://spaces.test/workspaces/a/b/");
        assert_eq!(reply(&mut visit, 302, &[("location", "lab?")]), Ok(false));
        assert_eq!(visit.cookies().as_deref(), Some("auth=session"));
        assert_eq!(reply(&mut visit, 200, &[]), Ok(true));
    }

    #[test]
    fn each_reply_that_is_no_page_names_its_step() {
        let after = |location: Option<&str>, status| {
            let mut visit = visit();
            location.iter().for_each(|to| assert_eq!(reply(&mut visit, 302, &[("location", to)]), Ok(false)));
            reply(&mut visit, status, &[]).map_err(|failure| (failure.step, failure.is_final))
        };
        assert_eq!(after(None, 401), Err((OpenStep::SignIn, true)));
        assert_eq!(after(None, 404), Err((OpenStep::Route, false)));
        assert_eq!(after(None, 500), Err((OpenStep::SignIn, false)));
        assert_eq!(after(Some("/"), 401), Err((OpenStep::SignIn, true)));
        assert_eq!(after(Some("/"), 503), Err((OpenStep::Ide, false)));
        assert_eq!(after(Some("/"), 302), Err((OpenStep::Ide, true)));
        assert_eq!(after(Some("/login?next=%2Flab"), 200), Err((OpenStep::SignIn, true)));
        let mut circling = visit();
        assert!((0..=MOST_REDIRECTS).any(|_| reply(&mut circling, 302, &[("location", "/")]).is_err()));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn no_redirect_leaves_the_host_or_gets_a_secret_named(
            parts in prop::collection::vec(prop::sample::select(vec![
                "https:", "http:", "//", "/", "\\", "@", ":8443", "spaces.test", "other.test", ".", "?", "#", TOKEN,
                "a-session-cookie",
            ]), 0..7),
        ) {
            let mut visit = visit();
            let headers = [("set-cookie", "auth=a-session-cookie"), ("location", &parts.concat())];
            if let Err(failure) = reply(&mut visit, 302, &headers) {
                let said = failure.problem.to_lowercase();
                prop_assert!(!said.contains("sflkxwrjsm") && !said.contains("a-session-cookie"), "{said}");
            }
            prop_assert_eq!(visit.url().origin().ascii_serialization(), "https://spaces.test");
        }
    }
}
