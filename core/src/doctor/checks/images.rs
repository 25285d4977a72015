//! Whether a warm node already has the images that a Space will ask for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{Deployment, Workspace};
use crate::pool::pools;
use crate::seen::{Seen, Unread};
use crate::survey::warm_pool::title;
use crate::survey::{ProbedSpace, Survey, Template};
use crate::text::{count, listed};

/// Each image takes a node's disk and delays its warming, so a fix adds only those that most Spaces have.
const MOST_OF_USERS: usize = 5;

pub fn prewarm(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let (own, serving) = (subject.pod()?.images(), survey.serving(subject)?);
    let Ok(Template::Found { other_images, .. }) = &subject.template else { return Ok(()) };
    let others = other_images.iter().flatten().filter(|image| !own.contains(image));
    let images: Vec<&String> = own.iter().chain(others).collect();
    if serving.is_empty() || images.is_empty() {
        return Err(Unread(format!("there is no image, or no warm pool, for {}", subject.title())));
    }
    for deployment in serving {
        let (name, pod) = (title(deployment), &deployment.spec.template.spec);
        let pulled: Vec<String> =
            pod.init_containers.iter().chain(&pod.containers).map(|container| canonical(&container.image)).collect();
        let missing: Vec<&String> =
            images.iter().copied().filter(|image| !pulled.contains(&canonical(image))).collect();
        if !missing.is_empty() {
            out.warning(format!(
                "{name} does not pull {}. The first Space on each warm node waits for the whole pull.",
                listed(&missing)
            ))
            .run(pull(deployment, &missing));
        }
        let known: Vec<String> = images.iter().map(|image| canonical(image)).chain(pulled).collect();
        of_existing_spaces(survey, deployment, &known, out).unwrap_or_else(|unread| out.unknown(&unread));
        for node in survey.nodes_of(deployment)?.iter().filter(|node| node.status.conditions.holds("DiskPressure")) {
            out.warning(format!(
                "Warm node {} is short of disk, so the kubelet removes pulled images.",
                node.metadata.name
            ))
            .advise("Give the nodes a larger disk, or pull fewer images.");
        }
        out.ok(format!("{name} pulls {}.", listed(&images)));
    }
    other_images.as_ref()?;
    Ok(())
}

/// A Space keeps its image when its template moves on, and may have one of its owner's choice.
fn of_existing_spaces(survey: &Survey, deployment: &Deployment, known: &[String], out: &mut Findings) -> Seen<()> {
    let nodes = survey.nodes_of(deployment)?;
    let is_served = |space: &&Workspace| {
        let (placement, requests) = ((&space.spec).into(), space.spec.resources.effective());
        match nodes.as_slice() {
            [] => pools::placement(deployment).could_meet(&placement),
            nodes => nodes.iter().any(|node| pools::suits(placement, &requests, node)),
        }
    };
    let mut by_image: BTreeMap<String, (&String, Vec<&Workspace>)> = BTreeMap::new();
    for space in survey.spaces.as_ref()?.iter().filter(is_served) {
        if let Some(image) = space.spec.image.as_ref().filter(|image| !known.contains(&canonical(image))) {
            by_image.entry(canonical(image)).or_insert((image, Vec::new())).1.push(space);
        }
    }
    let mut missing: Vec<_> = by_image.into_values().collect();
    missing.sort_by_key(|(_, spaces)| Reverse(spaces.len()));
    if missing.is_empty() {
        return Ok(());
    }
    let uses = missing.iter().map(|(image, spaces)| format!("{image} ({})", count(spaces.len(), "Space")));
    out.warning(format!(
        "{} does not pull what existing Spaces use: {}. Each waits for the whole pull when it resumes on another node.",
        title(deployment),
        listed(uses)
    ))
    .advise(
        "Move them to an image that is pulled, or pull those that most use. An image that the placeholders may not \
         pull, or that has no `sh`, keeps them from becoming ready.",
    );
    // A Space that does not come up may name an image that does not exist.
    let is_sound = |space: &&Workspace| space.is_available() || space.is_asked_to_stop();
    let sound = missing.iter().filter(|(_, spaces)| spaces.iter().any(is_sound));
    let images: Vec<&String> = sound.map(|(image, _)| *image).take(MOST_OF_USERS).collect();
    if !images.is_empty() {
        out.run(pull(deployment, &images));
    }
    Ok(())
}

/// Each container is named after its image, so that the fixes for several templates add up.
fn pull(deployment: &Deployment, images: &[&String]) -> FixCommand {
    let containers = images.iter().map(|image| {
        let mut checksum = flate2::Crc::new();
        checksum.update(canonical(image).as_bytes());
        json!({"name": format!("pull-image-{:08x}", checksum.sum()), "image": image, "command": ["sh", "-c", "true"]})
    });
    FixCommand::patch_pods(deployment, json!({"spec": {"initContainers": containers.collect::<Vec<_>>()}}))
}

/// One spelling for each image: a digest outranks a tag, no tag is `latest`, and Docker Hub goes unsaid.
fn canonical(image: &str) -> String {
    let image = image.trim_start_matches("docker.io/").trim_start_matches("library/");
    let (named, digest) = image.split_once('@').map_or((image, None), |(named, digest)| (named, Some(digest)));
    let (repository, tag) = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, "latest"));
    digest.map_or_else(|| format!("{repository}:{tag}"), |digest| format!("{repository}@{digest}"))
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn spellings_of_one_image_are_equal() {
        assert_eq!(canonical("docker.io/library/python"), canonical("python:latest"));
        assert_eq!(canonical("host:5000/lab"), "host:5000/lab:latest");
        assert_eq!(canonical("lab:1@sha256:ab"), canonical("lab@sha256:ab"));
        assert_ne!(canonical("lab:latest-cpu"), canonical("lab:latest-gpu"));
    }
}
