//! From the declarations of a processor's stores to the handles that its closure gets.

use std::sync::Arc;

use super::access::Access;
use crate::TopologyError;
use crate::operator::Subscribers;
use crate::plan::{Timing, Wiring};
use crate::store::{Format, TypedStore};
use crate::topology::BoundCodecs;
use crate::topology::graph::StoreUse;

/// The stores of a processor: one of the kinds in [the module's table](super), or a tuple of them.
///
/// It cannot be implemented outside Millpond.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a processor's store",
    note = "give a `Store`, `WindowStore`, `SessionStore` or `Timers`, a tuple of them, or `()`"
)]
pub trait Stores: Send + Sync + 'static {
    /// What the processor's closures get.
    type Open<'a>;

    #[doc(hidden)]
    type Bound: Send + Sync + 'static;

    #[doc(hidden)]
    fn declare(&self, uses: &mut Vec<StoreUse>);

    #[doc(hidden)]
    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError>;

    #[doc(hidden)]
    fn open<'a>(bound: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a>;
}

/// What stores are bound with.
pub struct Binder<'a, 'w> {
    pub(crate) wiring: &'a mut Wiring<'w>,
    /// The clocks that each record moves.
    pub(crate) event_clocks: Vec<usize>,
}

impl Binder<'_, '_> {
    pub(super) fn add<K: 'static, V: 'static>(
        &mut self,
        name: &str,
        shape: (Format, Option<Timing>),
        codecs: BoundCodecs<K, V>,
    ) -> Result<Arc<TypedStore<K, V>>, TopologyError> {
        self.wiring.add_store(name, shape, codecs, Subscribers::of(&[]))
    }
}

macro_rules! tuple_of_stores {
    ($($store:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple has no stores")]
        impl<$($store: Stores),*> Stores for ($($store,)*) {
            type Open<'a> = ($($store::Open<'a>,)*);
            type Bound = ($($store::Bound,)*);

            fn declare(&self, uses: &mut Vec<StoreUse>) {
                $(self.$index.declare(uses);)*
            }

            fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
                Ok(($(self.$index.bind(binder)?,)*))
            }

            fn open<'a>(bound: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
                ($($store::open(&bound.$index, access),)*)
            }
        }
    };
}

tuple_of_stores!();
tuple_of_stores!(A 0);
tuple_of_stores!(A 0, B 1);
tuple_of_stores!(A 0, B 1, C 2);
tuple_of_stores!(A 0, B 1, C 2, D 3);
tuple_of_stores!(A 0, B 1, C 2, D 3, E 4);
tuple_of_stores!(A 0, B 1, C 2, D 3, E 4, F 5);
