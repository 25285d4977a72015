//! The placeholders that a plan was worked out for. `pool` sets only their number, so their size may differ.

use super::Dimensions;
use crate::objects::{Deployment, Quantity};
use crate::pool::plan::{Plan, Requests};

pub fn requests(size: Dimensions) -> Requests {
    Requests {
        cpu: Quantity { millis: size.millicpus.into() },
        memory: Quantity::whole(size.bytes),
        gpus: Quantity { millis: size.milligpus.into() },
        extended: size.extended,
    }
}

pub fn placeholder(plan: &Plan) -> Option<Dimensions> {
    let Requests { cpu, memory, gpus, extended } = plan.promise?.placeholder?;
    Some(Dimensions { extended, ..Dimensions::pod(cpu, memory, gpus) })
}

/// Says so if the pool's placeholders are of another size, by over a tenth of any resource that the plan names.
pub fn misfit(plan: &Plan, pool: &Deployment) -> Option<String> {
    let (promised, real) = (placeholder(plan)?, Dimensions::of_pod(&pool.spec.template.spec.requests()));
    let amounts = |size: Dimensions| [size.millicpus, size.bytes, size.milligpus];
    let differs = |(promised, real): (i64, i64)| promised > 0 && (promised - real).abs() * 10 > promised;
    let extended = promised.extended.amounts().map(|(name, amount)| (amount, real.extended.get(name)));
    amounts(promised).into_iter().zip(amounts(real)).chain(extended).any(differs).then(|| {
        format!("The plan is for placeholders of {promised}, and these have {real}, so its promise does not hold.")
    })
}
