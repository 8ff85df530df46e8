//! The price of a European call, by Monte Carlo, in the model of Black and Scholes.

use ferrokern_std::prelude::*;

/// Gives each element an estimate of its own, from `4 * rounds` random prices at expiry.
#[kernel]
#[allow(clippy::too_many_arguments)]
pub fn estimate(
    seed: u64,
    rounds: u32,
    spot: f32,
    strike: f32,
    rate: f32,
    volatility: f32,
    years: f32,
    estimates: Output<f32>,
) {
    let (drift, spread) =
        ((rate - 0.5 * volatility * volatility) * years, volatility * years.sqrt());
    let discount = (-rate * years).exp() / (4.0 * rounds as f32);
    for (i, slot) in estimates {
        let (mut generator, mut payoffs) = (random::Philox::new(seed, i as u64), 0.0);
        for _ in 0..rounds {
            for shock in generator.normal::<[f32; 4]>() {
                let price = spot * spread.mul_add(shock, drift).fast_exp();
                payoffs += (price - strike).max(0.0);
            }
        }
        *slot = discount * payoffs;
    }
}
