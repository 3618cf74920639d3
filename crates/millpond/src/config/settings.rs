//! The one table of settings, which gives the fields, the setters, the parser and the reference.

use std::path::PathBuf;
use std::time::Duration;

use millpond_batch::Compression;
use millpond_core::ErrorPolicy;

use super::parse::Parse;
use super::{Guarantee, OffsetReset};

/// Each row is the names, the field with its type and default, what the setter takes, the default
/// in words, and the meaning.
macro_rules! settings {
    ($(
        [$name:literal $(, $alias:literal)?] $field:ident: $type:ty = $default:expr,
        $argument:ty => $parsed:ty, $shown:literal, $meaning:literal;
    )*) => {
        /// An application's settings.
        ///
        /// ```
        /// # use std::time::Duration;
        /// let config = millpond::Config::new("localhost:9092")
        ///     .workers(4)
        ///     .commit_interval(Duration::from_millis(500));
        /// ```
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct Config {
            $(pub(crate) $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Config {
            $(
                #[doc = concat!($meaning, "\n\n`", $name, "`. Default: ", $shown, ".")]
                pub fn $field(mut self, value: $argument) -> Self {
                    self.$field = Into::<$parsed>::into(value).into();
                    self
                }
            )*

            /// The settings as a Markdown table.
            #[doc(hidden)]
            pub const REFERENCE: &str = concat!(
                "| Name | Method | Default | Meaning |\n|---|---|---|---|\n",
                $("| `", $name, "`", $(" or `", $alias, "`",)? " | `", stringify!($field), "` | ",
                    $shown, " | ", $meaning, " |\n",)*
            );

            pub(super) const NAMES: &[&str] = &[$($name, $($alias,)?)*];

            /// Gives `None` for an unknown name.
            pub(super) fn parse_setting(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
                Some(match name {
                    $($name $(| $alias)? => <$parsed>::parse(text).map(|value| self.$field = value.into()),)*
                    _ => return None,
                })
            }

            /// Kafka holds a duration in 32 bits, and a zero period would spin.
            pub(super) fn first_bad_duration(&self) -> Option<&'static str> {
                const MAY_BE_ZERO: [&str; 3] =
                    ["commit.interval.ms", "handover.timeout.ms", "state.cleanup.delay.ms"];
                let fields: &[(&str, &dyn std::any::Any)] = &[$(($name, &self.$field),)*];
                let is_bad = |name, duration: &Duration| match duration.as_millis() {
                    0 => !MAY_BE_ZERO.contains(&name),
                    millis => millis > i32::MAX as u128,
                };
                let mut fields = fields.iter();
                let bad = fields.find(|(name, any)| {
                    let optional = || any.downcast_ref::<Option<Duration>>()?.as_ref();
                    any.downcast_ref().or_else(optional).is_some_and(|it| is_bad(*name, it))
                });
                bad.map(|&(name, _)| name)
            }
        }
    };
}

settings! {
    ["bootstrap.servers"] bootstrap_servers: String = String::new(),
    impl Into<String> => String, "required",
    "The `host:port` of one or more brokers, between commas.";

    ["application.id"] application_id: Option<String> = None,
    impl Into<String> => String, "the name given to `App::new`",
    "Names the consumer group, and begins the names of internal topics.";

    ["processing.guarantee"] guarantee: Guarantee = Guarantee::ExactlyOnce,
    Guarantee => Guarantee, "`exactly_once_v2`",
    "`at_least_once` uses no transactions; after a failure, outputs can repeat and counts can be too high.";

    ["num.stream.threads"] workers: usize = 1,
    usize => usize, "1",
    "The threads that process records. Tasks are shared among instances in proportion to it.";

    ["commit.interval.ms"] commit_interval: Duration = Duration::from_millis(100),
    Duration => Duration, "100",
    "The time between commits. A longer one merges more updates, and delays results. A full epoch commits sooner.";

    ["statestore.cache.max.bytes", "cache.max.bytes.buffering"] cache_max_bytes: Option<usize> = None,
    usize => usize, "10 MiB, or 4% of a smaller budget",
    "What the workers together hold decoded between commits. Past it, rows are written early. At most a quarter of the budget.";

    ["memory.max.bytes"] memory_max_bytes: Option<usize> = None,
    usize => usize, "256 MiB, or half the container's limit if that is less",
    "The one budget for fetched records, output, write buffers and caches. At least 16 MiB.";

    ["state.dir"] state_dir: Option<PathBuf> = None,
    impl Into<PathBuf> => PathBuf, "`$XDG_STATE_HOME/millpond`, or `~/.local/state/millpond`",
    "Where state is kept, in a folder named after the application. Each instance needs its own.";

    ["state.cleanup.delay.ms"] state_cleanup_delay: Duration = Duration::from_mins(10),
    Duration => Duration, "600000",
    "How long the stores of a task that has left stay on disk.";

    ["error.policy"] error_policy: ErrorPolicy = ErrorPolicy::Stop,
    ErrorPolicy => ErrorPolicy, "`stop`",
    "`skip` leaves out and counts a record that cannot be decoded, and a result that cannot be written.";

    ["idle.timeout.ms"] idle_timeout: Option<Duration> = None,
    Duration => Duration, "unset",
    "How long an event clock waits for a record, with nothing left to read upstream, before it goes on at the pace of the wall clock. If unset, it waits for ever.";

    ["auto.offset.reset"] offset_reset: Option<OffsetReset> = None,
    OffsetReset => OffsetReset, "unset",
    "Where to read an input with no usable offset: `earliest`, `latest` or `none`. If unset, a new input is read from its start, and deleted records that were never read stop the application. A partition that is added while an instance runs is read from its start.";

    ["compression.type"] compression: Compression = Compression::None,
    Compression => Compression, "`none`",
    "How output is compressed: `none`, `gzip`, `snappy`, `lz4` or `zstd`. All are read.";

    ["replication.factor"] replication_factor: Option<i16> = None,
    i16 => i16, "that of the best-replicated input",
    "The replicas of internal topics. -1 is the cluster's default.";

    ["repartition.purge.interval.ms"] purge_interval: Duration = Duration::from_secs(30),
    Duration => Duration, "30000",
    "How often the committed part of each repartition topic is deleted.";

    ["num.standby.replicas"] standbys: usize = 0,
    usize => usize, "0",
    "How many other instances keep a current copy of each task's state.";

    ["acceptable.recovery.lag"] acceptable_recovery_lag: usize = 10_000,
    usize => usize, "10000",
    "How many changelog records a copy may lack, and still be given its task.";

    ["group.instance.id"] instance_id: Option<String> = None,
    impl Into<String> => String, "random, and kept in the state directory",
    "Names this instance across restarts, so that it takes its tasks back with no timeout. Must be unique.";

    ["client.rack"] zone: Option<String> = None,
    impl Into<String> => String, "unset",
    "This instance's zone. Standbys go to other zones where there are any.";

    ["application.server"] advertised_address: Option<String> = None,
    impl Into<String> => String, "unset",
    "The address that `Handle::locate` and `Handle::placements` give for this instance.";

    ["session.timeout.ms"] session_timeout: Duration = Duration::from_secs(10),
    Duration => Duration, "10000",
    "How long a silent instance keeps its tasks.";

    ["heartbeat.interval.ms"] heartbeat_interval: Duration = Duration::from_millis(100),
    Duration => Duration, "100",
    "The time between heartbeats, which is also how soon an instance hears of a rebalance.";

    ["max.poll.interval.ms"] hang_timeout: Duration = Duration::from_mins(5),
    Duration => Duration, "300000",
    "How long one record may take. Past it, the instance names the step, gives up its tasks and stops.";

    ["handover.timeout.ms"] handover_timeout: Duration = Duration::from_secs(10),
    Duration => Duration, "10000",
    "How long a stopping instance carries on, while others catch up on its tasks.";

    ["close.timeout.ms"] close_timeout: Duration = Duration::from_secs(15),
    Duration => Duration, "15000",
    "How long it then has to commit, leave the group and write its stores to disk.";

    ["transaction.timeout.ms"] transaction_timeout: Duration = Duration::from_secs(10),
    Duration => Duration, "10000",
    "How long a commit may take. It does not count the commit interval, nor the time in closures.";

    ["request.timeout.ms"] request_timeout: Duration = Duration::from_secs(10),
    Duration => Duration, "10000",
    "How long a request may go unanswered before it is sent again.";

    ["default.api.timeout.ms"] api_timeout: Duration = Duration::from_secs(30),
    Duration => Duration, "30000",
    "How long a starting instance waits for an unreachable cluster. A running one waits for ever.";

    ["metadata.max.age.ms"] metadata_max_age: Duration = Duration::from_secs(10),
    Duration => Duration, "10000",
    "How often topics are checked for new partitions.";
}
