//! Millpond against the answers that Java once gave. This needs no Java.

use millpond_conformance::{Case, Transcript};

const REMEDY: &str = "if that is intended, run `cargo xtask conformance --record`";

#[test]
fn every_case_gives_the_answer_that_java_gave() {
    let recorded = Transcript::parse_all(include_str!("../answers/agreed.txt")).unwrap();
    let names = recorded.iter().map(|transcript| transcript.trial.name());
    assert!(names.eq(Case::agreed().map(|case| case.name)), "the cases have changed; {REMEDY}");

    for transcript in recorded {
        assert!(transcript.java.size() > 0, "this shows nothing:\n{transcript}");
        let fresh =
            Transcript { millpond: transcript.trial.run_in_millpond().unwrap(), ..transcript };
        assert!(fresh.agrees(), "the answers differ:\n{fresh}");
    }
}

#[test]
fn each_difference_is_as_it_is_listed() {
    for listed in Transcript::parse_all(include_str!("../answers/different.txt")).unwrap() {
        assert!(listed.java != listed.millpond, "this shows no difference:\n{listed}");
        let fresh = Transcript { millpond: listed.trial.run_in_millpond().unwrap(), ..listed };
        assert!(fresh.millpond == listed.millpond, "the answer has changed; {REMEDY}\n{fresh}");
    }
}
