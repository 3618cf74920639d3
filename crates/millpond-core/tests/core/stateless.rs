use std::sync::{Arc, Mutex};

use millpond_codec::{Codec, CodecError, Encoded, Headers, Json, Utf8};
use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{Repartition, Topic, Topology};

use crate::{IN, OUT, s, sorted};

#[test]
fn each_step_transforms_records_in_order() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (inspected, ended) = (seen.clone(), seen.clone());
    let topology = Topology::new();
    let stream = topology
        .stream(IN)
        .filter(|key, _| key != "dropped")
        .flat_map_values(|text| text.split(',').map(s).collect::<Vec<_>>())
        .filter_map(|_, text| text.parse::<i32>().ok())
        .map_values(|number| number * 2)
        .inspect(move |_, number| inspected.lock().unwrap().push(format!("saw {number}")))
        .flat_map(|key, number| [(key.clone(), number), (key + "!", -number)])
        .map(|key, number| (number, key))
        .select_key(|number, key| format!("{key}{number}"));
    stream.clone().for_each(move |key, _| ended.lock().unwrap().push(key));
    stream.to(OUT);

    let mut driver = TestDriver::builder(&topology).partitions(1).build().unwrap();
    driver.send(&IN, s("dropped"), s("9")).unwrap();
    driver.send(&IN, s("k"), s("1,x,2")).unwrap();
    let expected = [("k2", "k"), ("k!-2", "k!"), ("k4", "k"), ("k!-4", "k!")];
    assert_eq!(driver.read(&OUT).unwrap(), expected.map(|(key, value)| (s(key), s(value))));
    assert_eq!(*seen.lock().unwrap(), ["saw 2", "k2", "k!-2", "saw 4", "k4", "k!-4"]);
}

#[test]
fn a_split_gives_each_record_to_its_first_branch() {
    let topology = Topology::new();
    let split = topology.stream(IN).split();
    let short = split.branch(|_, text| text.len() < 2).map_values(|text| text + " short");
    let with_a = split.branch(|_, text| text.contains('a')).map_values(|text| text + " has a");
    short.merge(with_a).merge(split.rest()).to(OUT);

    let mut driver = TestDriver::new(&topology).unwrap();
    for text in ["a", "ab", "bc"] {
        driver.send(&IN, s("k"), s(text)).unwrap();
    }
    let values: Vec<_> = driver.read(&OUT).unwrap().into_iter().map(|(_, value)| value).collect();
    assert_eq!(values, ["a short", "ab has a", "bc"]);
}

#[test]
fn waiting_records_of_several_topics_come_oldest_first() {
    const OTHER: Topic<String, String> = Topic::new("other");
    let topology = Topology::new();
    topology.stream_all([IN, OTHER]).to(OUT);

    let mut driver = TestDriver::new(&topology).unwrap();
    for (topic, time) in [(&IN, 1), (&IN, 4), (&OTHER, 2), (&OTHER, 3), (&OTHER, 5)] {
        driver.send_record(topic, TestRecord::new(s("k"), s("")).at(time)).unwrap();
    }
    driver.crash().unwrap();
    let records = driver.read_records(&OUT).unwrap();
    assert_eq!(records.iter().filter_map(|r| r.timestamp).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
}

#[test]
fn one_topic_can_be_read_as_two_types() {
    let topology = Topology::new();
    topology.stream(IN).to(OUT);
    topology
        .stream(Topic::<String, Vec<u8>>::new("in"))
        .map_values(|b| b.len().to_string())
        .to(OUT);

    let mut driver = TestDriver::new(&topology).unwrap();
    driver.send(&IN, s("k"), s("é")).unwrap();
    assert_eq!(driver.read(&OUT).unwrap(), [(s("k"), s("é")), (s("k"), s("2"))]);
}

#[test]
fn headers_and_timestamps_cross_a_repartition_to_javas_partition() {
    let topology = Topology::new();
    let through = Repartition::new("wide").partitions(7).value_codec(Json);
    topology.stream(IN).select_key(|_, value| value.clone()).repartition(through).to(OUT);

    let mut driver = TestDriver::builder(&topology).topic("out", 12).build().unwrap();
    let mut sent = TestRecord::new(s("k"), s("foobar")).at(77).header("a", "1").header("a", "");
    sent.headers.push("null", None);
    driver.send_record(&IN, sent.clone()).unwrap();
    sent.key = s("foobar");
    assert_eq!(driver.read_records(&OUT).unwrap(), [sent.partition(6)]);
}

#[test]
fn a_codecs_header_reaches_only_its_own_output() {
    struct Labelled;
    impl Codec<String> for Labelled {
        fn encode(
            &self,
            v: &String,
            out: &mut Vec<u8>,
            h: &mut Headers,
        ) -> Result<Encoded, CodecError> {
            h.push("type", Some(b"text"));
            Utf8.encode(v, out, h)
        }
        fn decode(&self, bytes: Option<&[u8]>, h: &Headers) -> Result<String, CodecError> {
            h.last("type").ok_or_else(|| CodecError::new("no label"))?;
            Utf8.decode(bytes, h)
        }
    }
    let labelled = Topic::with_codecs("labelled", Utf8, Labelled);
    let topology = Topology::new();
    let stream = topology.stream(IN);
    stream.clone().to(labelled.clone());
    stream.to(OUT);

    let mut driver = TestDriver::new(&topology).unwrap();
    driver.send(&IN, s("k"), s("v")).unwrap();
    assert_eq!(driver.read(&labelled).unwrap(), [(s("k"), s("v"))]);
    assert!(driver.read_records(&OUT).unwrap()[0].headers.is_empty());
}

#[test]
fn records_choose_their_topic() {
    let topology = Topology::new();
    topology.stream(IN).to_chosen(|key, _| format!("to-{key}"));

    let mut driver =
        TestDriver::builder(&topology).topic("to-a", 1).topic("to-b", 5).build().unwrap();
    for (key, value) in [("a", "1"), ("b", "2"), ("a", "3")] {
        driver.send(&IN, s(key), s(value)).unwrap();
    }
    let mut read = |name| sorted(driver.read(&Topic::<(), String>::new(name)).unwrap());
    assert_eq!(read("to-a"), [((), s("1")), ((), s("3"))]);
    assert_eq!(read("to-b"), [((), s("2"))]);
}

#[test]
fn a_fan_out_larger_than_the_epoch_arrives_once_and_in_order() {
    const NUMBERS: Topic<String, Vec<u8>> = Topic::new("numbers");
    let topology = Topology::new();
    topology.stream(IN).flat_map_values(|_| (0..100_u8).map(|n| vec![n; 500_000])).to(NUMBERS);

    let mut driver = TestDriver::new(&topology).unwrap();
    driver.send(&IN, s("k"), s("")).unwrap();
    driver.crash().unwrap();
    let firsts = driver.read(&NUMBERS).unwrap().into_iter().map(|(_, value)| value[0]);
    assert!(firsts.eq(0..100));
}

#[test]
fn a_topology_prints_itself() {
    let topology = Topology::new();
    topology.stream(IN).group_by(|_, word| word.clone()).count("counts").to("a\"]<b>");
    assert_eq!(
        topology.to_string(),
        "sub-topology 0\n  0: stream in -> 1\n  1: select_key -> 2\n  2: to counts-repartition\n\
         sub-topology 1\n  3: stream counts-repartition -> 4\n  4: group -> 5\n  5: count in counts -> 6\n  \
         6: to a\\\"]<b>\n"
    );
    let mermaid = topology.to_mermaid();
    for line in [
        "n2 --> t1[\"counts-repartition\"]",
        "t1[\"counts-repartition\"] --> n3",
        "n5[(\"count in counts\")]",
        "n6 --> t2[\"a#34;#93;#60;b#62;\"]",
    ] {
        assert!(mermaid.lines().any(|have| have.trim() == line), "{mermaid} lacks {line}");
    }
}
