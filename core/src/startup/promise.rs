//! What each kind of Space is promised.

use std::time::Duration;

use super::{Limits, Path};
use crate::objects::Resources;
use crate::pool::space_pod::SpacePod;

/// How metrics and reports name the promise of the starts that match no other.
pub const USUAL_PROMISE: &str = "default";

#[derive(Clone, Debug, PartialEq)]
pub struct UserPromise {
    /// `None` for the usual one.
    pub name: Option<String>,
    /// Whatever path a start takes.
    pub good_within: Duration,
    pub objective: Option<f64>,
    /// A Space must match each of these that is set.
    pub template: Option<String>,
    pub namespace: Option<String>,
    pub has_accelerator: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Promises {
    pub usual: UserPromise,
    /// The first that matches counts.
    pub named: Vec<UserPromise>,
}

/// All that a promise goes by.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpaceKind<'a> {
    pub namespace: Option<&'a str>,
    pub template: Option<&'a str>,
    pub has_accelerator: bool,
}

impl<'a> SpaceKind<'a> {
    pub fn of_pod(namespace: &'a str, pod: &'a SpacePod) -> Self {
        Self::new(namespace, pod.space.template_ref.as_ref().map(|template| template.name.as_str()), &pod.requests())
    }

    pub fn new(namespace: &'a str, template: Option<&'a str>, requests: &Resources) -> Self {
        Self { namespace: Some(namespace), template, has_accelerator: requests.has_accelerator() }
    }
}

impl Default for UserPromise {
    fn default() -> Self {
        let good_within = Limits::default_for(Path::Coexist).good_within;
        Self { name: None, good_within, objective: None, template: None, namespace: None, has_accelerator: None }
    }
}

impl UserPromise {
    pub fn is_for(&self, space: SpaceKind) -> bool {
        let allows = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_deref() == found;
        allows(&self.template, space.template)
            && allows(&self.namespace, space.namespace)
            && self.has_accelerator.is_none_or(|wanted| wanted == space.has_accelerator)
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(USUAL_PROMISE)
    }
}

impl Promises {
    /// The default time, for every Space.
    pub fn with_objective(objective: Option<f64>) -> Self {
        Self { usual: UserPromise { objective, ..UserPromise::default() }, named: Vec::new() }
    }

    pub fn of(&self, space: SpaceKind) -> &UserPromise {
        self.named.iter().find(|promise| promise.is_for(space)).unwrap_or(&self.usual)
    }

    /// The usual one, if none has that name any more.
    pub fn called(&self, name: Option<&str>) -> &UserPromise {
        self.named.iter().find(|promise| promise.name.as_deref() == name).unwrap_or(&self.usual)
    }

    pub fn iter(&self) -> impl Iterator<Item = &UserPromise> {
        std::iter::once(&self.usual).chain(&self.named)
    }
}
