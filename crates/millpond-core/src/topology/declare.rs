//! Topics and stores as typed values: a name, two codecs and some options.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use millpond_codec::{Codec, CodecError, Encoded, HasCodec, Headers, Part, Site};

use super::StoreOptions;
use crate::Partitioner;

/// A topic with keys `K` and values `V`.
///
/// ```
/// # use millpond_core::*;
/// # use millpond_codec::Json;
/// const PRICES: Topic<String, f64> = Topic::new("prices");
/// let as_json = Topic::<String, f64>::named(format!("prices-v{}", 2)).value_codec(Json);
/// # assert_eq!((PRICES.name(), as_json.name()), ("prices", "prices-v2"));
/// ```
pub struct Topic<K, V> {
    pub(crate) name: Cow<'static, str>,
    pub(crate) codecs: Codecs<K, V>,
    pub(crate) event_time: Option<EventTime<K, V>>,
    pub(crate) start: Option<StartAt>,
    pub(crate) partitioner: Option<Partitioner>,
}

/// Where a stream begins, in a partition for which the application has no offset yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// At the oldest record.
    Earliest,
    /// After the newest record.
    Latest,
    /// At the first record stamped at or after this time, in milliseconds since the Unix epoch.
    Time(i64),
    /// The same, for so long before the task first opens.
    Ago(Duration),
}

pub(crate) type EventTime<K, V> = Arc<dyn Fn(&K, &V) -> Option<i64> + Send + Sync>;

/// The internal topic, `APPLICATION-NAME-repartition`, that moves records to their key's partition.
///
/// ```
/// # use millpond_core::*;
/// # let orders = Topology::new().stream(Topic::<String, String>::new("orders"));
/// orders.repartition(Repartition::new("wide").partitions(48)).to("out");
/// ```
pub struct Repartition<K, V> {
    pub(crate) name: Cow<'static, str>,
    pub(crate) codecs: Codecs<K, V>,
    pub(crate) partitions: Option<i32>,
    pub(crate) partitioner: Option<Partitioner>,
}

/// Where a table keeps its rows.
///
/// By default it is on disk, and every change also goes to the topic `APPLICATION-NAME-changelog`,
/// from which it is restored after a crash or a move.
///
/// ```
/// # use millpond_core::*;
/// # let clicks = Topology::new().stream(Topic::<String, String>::new("clicks"));
/// clicks.group_by_key().count(Store::new("clicks-by-page").in_memory());
/// ```
pub struct Store<K, V> {
    pub(crate) name: Cow<'static, str>,
    pub(crate) codecs: Codecs<K, V>,
    pub(crate) options: StoreOptions,
}

impl<K, V> Topic<K, V> {
    /// Says where a stream of it begins on the application's first run, whatever `auto.offset.reset`
    /// says. Partitions and topics that appear while an instance runs are read from their start.
    ///
    /// ```
    /// # use millpond_core::*;
    /// const CLICKS: Topic<String, String> = Topic::new("clicks").start_at(StartAt::Ago(hours(1)));
    /// ```
    #[must_use]
    pub const fn start_at(mut self, start: StartAt) -> Self {
        self.start = Some(start);
        self
    }

    /// Says how keys are placed in its partitions, if not as Java does.
    #[must_use]
    pub fn partitioner(self, partitioner: Partitioner) -> Self {
        Self { partitioner: Some(partitioner), ..self }
    }

    /// Takes each record's time from the record, in milliseconds since the Unix epoch, in place of
    /// its Kafka timestamp. Its results are stamped with that time too.
    ///
    /// `None`, a negative time, and one more than an hour ahead make it a bad record.
    ///
    /// ```
    /// # use millpond_core::*;
    /// let readings = Topic::<String, String>::new("readings")
    ///     .event_time(|_, line| line.split(',').next()?.parse::<i64>().ok());
    /// ```
    #[must_use]
    pub fn event_time<Time: Into<Option<i64>>>(
        self,
        time_of: impl Fn(&K, &V) -> Time + Send + Sync + 'static,
    ) -> Self {
        Self { event_time: Some(Arc::new(move |key, value| time_of(key, value).into())), ..self }
    }
}

impl<K, V> Repartition<K, V> {
    /// Chooses how keys are placed. Before a join, the other side decides.
    #[must_use]
    pub fn partitioner(self, partitioner: Partitioner) -> Self {
        Self { partitioner: Some(partitioner), ..self }
    }

    /// The one that takes records to a store, under its name.
    pub(super) fn for_store<A>(store: &Store<K, A>, value: CodecChoice<V>) -> Self {
        let codecs = Codecs { key: store.codecs.key.clone(), value };
        Self { name: store.name.clone(), codecs, partitions: None, partitioner: None }
    }

    /// Fixes the number of partitions.
    ///
    /// By default a new topic gets as many as the widest topic that feeds it, and keeps them.
    #[must_use]
    pub const fn partitions(mut self, count: i32) -> Self {
        self.partitions = Some(count);
        self
    }
}

/// A [`Topic`], [`Repartition`] or [`Store`], or just its name if the default codecs will do.
///
/// `Tags` is always inferred.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a name nor a `{T}`")]
pub trait NameOr<T, Tags> {
    /// The full declaration.
    fn declare(self) -> T;
}

/// Writes what the three kinds have in common.
macro_rules! declaration {
    ($kind:ident $(, $field:ident: $default:expr)*) => {
        impl<K, V> $kind<K, V> {
            /// Declares it with the default codecs of its types. It can be a constant.
            pub const fn new<KeyTag, ValueTag>(name: &'static str) -> Self
            where
                K: HasCodec<KeyTag>,
                V: HasCodec<ValueTag>,
            {
                Self { name: Cow::Borrowed(name), codecs: Codecs::defaults() $(, $field: $default)* }
            }

            /// Like [`new`](Self::new), for a name that is made at run time.
            pub fn named<KeyTag, ValueTag>(name: impl Into<String>) -> Self
            where
                K: HasCodec<KeyTag>,
                V: HasCodec<ValueTag>,
            {
                Self { name: Cow::Owned(name.into()), ..Self::new("") }
            }

            /// Declares it with both codecs given, for types that have no default.
            pub fn with_codecs(
                name: impl Into<String>,
                key: impl Codec<K>,
                value: impl Codec<V>,
            ) -> Self {
                let codecs = Codecs { key: CodecChoice::given(key), value: CodecChoice::given(value) };
                Self { name: Cow::Owned(name.into()), codecs $(, $field: $default)* }
            }

            /// Replaces the codec of its keys.
            #[must_use]
            pub fn key_codec(mut self, codec: impl Codec<K>) -> Self {
                self.codecs.key = CodecChoice::given(codec);
                self
            }

            /// Replaces the codec of its values.
            #[must_use]
            pub fn value_codec(mut self, codec: impl Codec<V>) -> Self {
                self.codecs.value = CodecChoice::given(codec);
                self
            }

            /// The name that it was given.
            pub fn name(&self) -> &str {
                &self.name
            }
        }

        impl<K, V> Clone for $kind<K, V> {
            fn clone(&self) -> Self {
                Self { name: self.name.clone(), codecs: self.codecs.clone() $(, $field: Clone::clone(&self.$field))* }
            }
        }

        impl<K, V> fmt::Debug for $kind<K, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($kind)).field(&self.name).finish()
            }
        }

        impl<K, V> NameOr<Self, ()> for $kind<K, V> {
            fn declare(self) -> Self {
                self
            }
        }

        declaration!(@name $kind for &str);
        declaration!(@name $kind for &String);
        declaration!(@name $kind for String);
    };
    (@name $kind:ident for $name:ty) => {
        impl<K, V, KeyTag, ValueTag> NameOr<$kind<K, V>, (KeyTag, ValueTag)> for $name
        where
            K: HasCodec<KeyTag>,
            V: HasCodec<ValueTag>,
        {
            fn declare(self) -> $kind<K, V> {
                $kind::named(self)
            }
        }
    };
}

declaration!(Topic, event_time: None, start: None, partitioner: None);
declaration!(Repartition, partitions: None, partitioner: None);
declaration!(Store, options: StoreOptions::DEFAULT);

type Bound<T> = Arc<dyn Codec<T>>;

/// A codec that is not yet bound to the place where it is used.
pub(crate) enum CodecChoice<T> {
    Default(fn(&Site<'_>) -> Result<Bound<T>, CodecError>),
    Given(Bound<T>),
    Wrapped(Arc<BindWrapped<T>>),
}

type BindWrapped<T> = dyn Fn(&str, Part) -> Result<Bound<T>, String> + Send + Sync;

impl<T> CodecChoice<T> {
    pub(crate) fn given(codec: impl Codec<T>) -> Self {
        Self::Given(Arc::new(codec))
    }

    /// The codec that `wrap` makes of another, once that is bound.
    pub(crate) fn wrap<Inner: 'static, C: Codec<T>>(
        inner: CodecChoice<Inner>,
        wrap: fn(Bound<Inner>) -> C,
    ) -> Self {
        Self::Wrapped(Arc::new(move |topic, part| Ok(Arc::new(wrap(inner.bind(topic, part)?)))))
    }

    /// For a topic that is never made.
    pub(crate) fn unused() -> Self {
        Self::Default(|_| Err(CodecError::new("it has none")))
    }

    pub(crate) fn bind(&self, topic: &str, part: Part) -> Result<Bound<T>, String> {
        match self {
            Self::Given(codec) => Ok(Arc::clone(codec)),
            Self::Wrapped(bind) => bind(topic, part),
            Self::Default(bind) => bind(&Site::new(topic, part))
                .map_err(|cause| format!("the {part} codec of `{topic}` cannot start: {cause}")),
        }
    }
}

impl<T> Clone for CodecChoice<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Default(bind) => Self::Default(*bind),
            Self::Given(codec) => Self::Given(Arc::clone(codec)),
            Self::Wrapped(bind) => Self::Wrapped(Arc::clone(bind)),
        }
    }
}

pub(crate) struct Codecs<K, V> {
    pub(crate) key: CodecChoice<K>,
    pub(crate) value: CodecChoice<V>,
}

impl<K, V> Codecs<K, V> {
    pub(crate) const fn defaults<KeyTag, ValueTag>() -> Self
    where
        K: HasCodec<KeyTag>,
        V: HasCodec<ValueTag>,
    {
        Self { key: CodecChoice::Default(K::codec), value: CodecChoice::Default(V::codec) }
    }

    pub(crate) fn bind(&self, topic: &str) -> Result<BoundCodecs<K, V>, String> {
        let key = self.key.bind(topic, Part::Key)?;
        Ok(BoundCodecs { key, value: self.value.bind(topic, Part::Value)? })
    }
}

impl<K, V> Clone for Codecs<K, V> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), value: self.value.clone() }
    }
}

pub(crate) struct BoundCodecs<K, V> {
    pub(crate) key: Bound<K>,
    pub(crate) value: Bound<V>,
}

impl<K, V> BoundCodecs<K, V> {
    /// The same values, under keys that `wrap` makes a codec for.
    pub(crate) fn wrap_key<K2, C: Codec<K2>>(
        &self,
        wrap: impl FnOnce(Bound<K>) -> C,
    ) -> BoundCodecs<K2, V> {
        BoundCodecs { key: Arc::new(wrap(Arc::clone(&self.key))), value: Arc::clone(&self.value) }
    }
}

pub(crate) fn encode_to_vec<T: 'static>(
    codec: &dyn Codec<T>,
    value: &T,
    headers: &mut Headers,
) -> Result<Option<Vec<u8>>, CodecError> {
    let mut bytes = Vec::new();
    Ok((codec.encode(value, &mut bytes, headers)? == Encoded::Bytes).then_some(bytes))
}
