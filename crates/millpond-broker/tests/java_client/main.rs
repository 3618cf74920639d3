//! Java's own clients against the broker, so that it is not judged only by the client it was written
//! beside. This needs Java, so it runs only when asked:
//!
//! ```sh
//! MILLPOND_TEST_JAVA_CLASSPATH=$(cargo xtask kafka classpath) cargo test --test java_client
//! ```

use std::env;
use std::process::Command;
use std::time::Duration;

use millpond_batch::partition_for_key;
use millpond_broker::Broker;

const CLASSPATH: &str = "MILLPOND_TEST_JAVA_CLASSPATH";
const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java_client/RoundTrip.java");
/// Five kinds of compression, 100 records of each, written plainly and again in a transaction.
const RECORDS: usize = 5 * 100 * 2;

#[test]
fn under_transaction_version_1() {
    round_trip(1);
}

#[test]
fn under_transaction_version_2() {
    round_trip(2);
}

fn round_trip(transaction_version: i16) {
    let Some(classpath) = env::var_os(CLASSPATH) else {
        return eprintln!("skipped, because {CLASSPATH} is not set");
    };
    let broker =
        Broker::builder().nodes(3).transaction_version(transaction_version).start().unwrap();
    // Java must also get past an exhausted epoch, and wait for markers.
    broker.start_epochs_near_overflow(1);
    broker.delay_markers(Duration::from_millis(20));

    let java = Command::new("java")
        .arg("-cp")
        .arg(classpath)
        .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", PROGRAM, &broker.bootstrap()])
        .output()
        .expect("Java is installed");
    assert!(java.status.success(), "{}", String::from_utf8_lossy(&java.stderr));

    for topic in ["input", "output"] {
        let records = broker.committed_records(topic);
        assert_eq!(records.len(), RECORDS);
        for record in records {
            assert_eq!(record.partition, partition_for_key(record.key.as_ref().unwrap(), 3));
            assert_eq!(record.headers, [("origin".to_owned(), Some(b"java".to_vec()))]);
        }
    }
}
