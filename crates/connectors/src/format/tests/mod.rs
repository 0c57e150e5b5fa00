//! What holds for every format.

#[cfg(feature = "parquet")]
mod peers;
mod round_trip;
mod spellings;

use proptest::prelude::*;
use yarnflow_dataflow::Decimal;

/// Values of every length, and the two extremes.
fn decimal<const P: u8, const S: u8>() -> impl Strategy<Value = Decimal<P, S>> {
    let most = Decimal::<P, S>::MAX.as_units();
    let units = (-most..=most, 0..u32::from(P)).prop_map(|(units, cut)| units / 10_i128.pow(cut));
    prop_oneof![8 => units, 1 => Just(most), 1 => Just(-most)]
        .prop_map(|units| Decimal::from_units(units).unwrap())
}
