//! `init`: print settings for the teams, templates and pools of this cluster.

use canary_core::survey::teams::model_probe;

use crate::cli::exit::{Exit, Failure};
use crate::cluster::{self, Api};
use crate::config::{self, Connection, Flags, SpaceFlags, values};
use crate::init::draft::DraftedProbe;
use crate::init::read::draft;
use crate::init::write;
use crate::render;

/// The name that deploy/image/build.sh gives the image.
const LOCAL_IMAGE: &str = "spaces-canary";

/// Print a config, or chart values, for the teams and templates of this cluster; changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary init > canary.toml
  spaces-canary init -n hyperpod-ns-team-a --template jupyter-cpu
  spaces-canary init --helm --cluster research-prod --image-repository \"$REPOSITORY\" > canary.yaml")]
pub struct Args {
    /// Print values for the Helm chart
    #[arg(long)]
    helm: bool,
    /// Where you pushed the canary's own image
    #[arg(long, requires = "helm", value_name = "REPOSITORY")]
    image_repository: Option<String>,
    /// Only this team; may be repeated [default: every team]
    #[arg(long, short = 'n', value_name = "NS", value_delimiter = ',', value_parser = values::name)]
    namespace: Vec<String>,
    /// Only this WorkspaceTemplate [default: each that a team may use]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    template: Option<String>,
    /// Kueue's WorkloadPriorityClass [default: the one that most of a team's Spaces have]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    priority_class: Option<String>,
    /// The StorageClass of a probe's volume [default: the template's]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    storage_class: Option<String>,
    /// A label for the Workspaces, such as one that a template requires; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    label: Vec<(String, String)>,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let Args { helm, image_repository, namespace, template, priority_class, storage_class, label } = args;
    let space = SpaceFlags { priority_class, storage_class, label, ..SpaceFlags::default() };
    let mut config = config::load(Flags { space, ..connection.into() })?;
    let api = Api::connect(&config.connection).await?;
    config.cluster = config.cluster.or_else(|| name_of_context(&config.connection)).or(Some("hyperpod".into()));
    let model = model_probe(&config, template)?;
    let draft = Box::pin(draft(&api, config, &model, &namespace)).await.map_err(Failure::unable)?;

    render::print(&match helm {
        true => write::values(&draft, image_repository.as_deref().unwrap_or(LOCAL_IMAGE)),
        false => write::config(&draft),
    });
    for probe in &draft.probes {
        if let DraftedProbe::LeftOut(error) = &probe.standing {
            tracing::warn!("left out probe {}: {error}", probe.name);
        }
    }
    if draft.running().next().is_none() {
        tracing::error!("no probe can run. `spaces-canary doctor -A` prints the fixes");
        return Ok(Exit::Unhealthy);
    }
    if helm && image_repository.is_none() {
        tracing::warn!("set image.repository to where you pushed the image, or give --image-repository");
    }
    let lacks = [
        (draft.place.is_none(), "no node or NodePool would take the canary's pod: add one, then run this again"),
        (
            draft.storage_class.is_none(),
            "there is no StorageClass for the canary's journal: set persistence.storageClass",
        ),
    ];
    if let Some((_, lack)) = lacks.iter().find(|(is_lacking, _)| helm && *is_lacking) {
        tracing::error!("these values cannot run yet, as {lack}");
        return Ok(Exit::Unhealthy);
    }
    tracing::info!("drafted {}", draft.summary());
    Ok(Exit::Fine)
}

/// EKS names a context by the cluster's ARN, and eksctl as USER@CLUSTER.
fn name_of_context(connection: &Connection) -> Option<String> {
    values::dimension(cluster::context_name(connection)?.rsplit(['/', '@']).next()?).ok()
}
