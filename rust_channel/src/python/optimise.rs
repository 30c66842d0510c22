//! Bindings of the centralised optimisers.

use pyo3::prelude::*;

use super::arguments::{validate_integer, validate_non_negative};
use super::arrays::Object;
use super::call::{KernelCall, ResultAxes, dispatch_float_type};
use crate::link::{Access, Shannon};
use crate::optimise::{LinkScheduler, Optimiser, StoppingCriteria};

const MAX_START_COUNT: u64 = 100_000;

fn run_optimiser<'py>(
    optimiser: Optimiser,
    call: KernelCall<'_, 'py>,
    access: Access,
) -> PyResult<Object<'py>> {
    let pass_count = match optimiser {
        Optimiser::Fp(criteria) => criteria.max_iter + 1,
        Optimiser::LinkScheduler(_) => 100,
        _ => usize::MAX,
    };
    dispatch_float_type!(call, T => call.run::<T, f64>(ResultAxes::POWERS, pass_count, |batch, out| {
        optimiser.solve(batch, access, out)
    }))
}

/// Define Python functions of `(gains, p_max_w, noise_w, weights, options..., serving, access)`, each from
/// the `Optimiser` that its options select.
macro_rules! define_optimisers {
    ($($(#[$attribute:meta])* fn $name:ident($($option:ident: $type:ty),*) $optimiser:block)*) => {$(
        #[pyfunction]
        $(#[$attribute])*
        #[allow(clippy::too_many_arguments)]
        pub fn $name<'py>(
            gains: &Object<'py>,
            p_max_w: &Object<'py>,
            noise_w: &Object<'py>,
            weights: Option<&Object<'py>>,
            $($option: $type,)*
            serving: Option<&Object<'py>>,
            access: &str,
        ) -> PyResult<Object<'py>> {
            let call = KernelCall::with_power_limits(gains, p_max_w, noise_w, weights, serving)?;
            run_optimiser($optimiser, call, access.parse()?)
        }
    )*};
}

define_optimisers! {
    /// Return the powers [..., link] in watts that locally maximise the weighted sum rate, by closed-form
    /// fractional programming (FP).
    ///
    /// gains are [..., tx, rx], and p_max_w, noise_w and weights broadcast to [..., link]. A link of weight 0
    /// has no data, and stays silent. FP starts from full power. It stops after max_iter iterations, or when
    /// one adds less than tol bit/s/Hz to the weighted sum, with weights scaled to a mean of 1. tol=0 runs
    /// exactly max_iter iterations.
    ///
    /// With serving[..., user], gains are [..., band, station, user], p_max_w is [..., station] and the
    /// result is [..., band, user]. access="scheduled" then keeps only each station's largest power on each
    /// band, and access="one-band" only each link's largest.
    #[pyo3(
        signature = (gains, p_max_w, noise_w, weights=None, max_iter=StoppingCriteria::DEFAULT.max_iter as i128, tol=StoppingCriteria::DEFAULT.tolerance, *, serving=None, access="simultaneous"),
        text_signature = "(gains, p_max_w, noise_w, weights=None, max_iter=100, tol=0.001, *, serving=None, access='simultaneous')"
    )]
    fn fp(max_iter: i128, tol: f64) {
        let max_iter = validate_integer("max_iter", max_iter, 0, 1_000_000_000)?;
        Optimiser::Fp(StoppingCriteria { max_iter, tolerance: validate_non_negative("tol", tol)? })
    }

    /// Return the best powers [..., link] in watts that FP reaches from full power, from single links and
    /// from `starts` random start points.
    ///
    /// The best is chosen by the weighted sum rate with the SINR capped at sinr_cap_db. The result is
    /// deterministic, and never worse than that of fp. The other arguments are those of fp.
    #[pyo3(signature = (gains, p_max_w, noise_w, weights=None, *, starts=127, sinr_cap_db=None, serving=None, access="simultaneous"))]
    fn multistart(starts: i128, sinr_cap_db: Option<f64>) {
        let start_count = validate_integer("starts", starts, 0, MAX_START_COUNT)?;
        Optimiser::Multistart { start_count, shannon: Shannon::from_cap_db(sinr_cap_db)? }
    }

    /// Return powers [..., link] in watts that heuristically maximise the weighted sum rate, with the SINR
    /// capped at sinr_cap_db.
    ///
    /// It runs simulated annealing on each station's users, bands and powers, and then refines the powers.
    /// The effort is proportional to starts, and the result is deterministic. The other arguments are those
    /// of fp.
    #[pyo3(signature = (gains, p_max_w, noise_w, weights=None, *, starts=127, sinr_cap_db=None, serving=None, access="simultaneous"))]
    fn search(starts: i128, sinr_cap_db: Option<f64>) {
        let start_count = validate_integer("starts", starts, 0, MAX_START_COUNT)?;
        Optimiser::Search { start_count, shannon: Shannon::from_cap_db(sinr_cap_db)? }
    }

    /// Return the powers [..., link] of FPLinQ in watts: full where 100 iterations of FP leave more than a
    /// quarter of full power, and zero elsewhere.
    ///
    /// Full power is p_max_w, split equally over the bands unless access is "one-band". The arguments are
    /// those of fp.
    #[pyo3(signature = (gains, p_max_w, noise_w, weights=None, *, serving=None, access="simultaneous"))]
    fn fplinq() {
        Optimiser::LinkScheduler(LinkScheduler::FpLinq)
    }

    /// Return the powers [..., link] of ITLinQ in watts, each zero or full.
    ///
    /// Links are taken by decreasing weighted rate without interference. A link is admitted if the access
    /// rule allows it, and every interference-to-noise ratio to and from the admitted links is at most 10^2.5
    /// SNR^0.7. The arguments are those of fp.
    #[pyo3(signature = (gains, p_max_w, noise_w, weights=None, *, serving=None, access="simultaneous"))]
    fn itlinq() {
        Optimiser::LinkScheduler(LinkScheduler::ItLinq)
    }

    /// Return the powers [..., link] of greedy link scheduling in watts, each zero or full.
    ///
    /// Links are taken by decreasing weighted rate without interference. A link is admitted if the access
    /// rule allows it, and it increases the weighted sum rate with the SINR capped at sinr_cap_db. The other
    /// arguments are those of fp.
    #[pyo3(signature = (gains, p_max_w, noise_w, weights=None, *, sinr_cap_db=None, serving=None, access="simultaneous"))]
    fn greedy(sinr_cap_db: Option<f64>) {
        Optimiser::LinkScheduler(LinkScheduler::Greedy(Shannon::from_cap_db(sinr_cap_db)?))
    }
}
