use rdkafka::Timestamp;
use rdkafka::message::OwnedMessage;

use super::bookmark::{Bookmark, Place, Seen};
use crate::lookout::{Extent, Survey, Topic};
use crate::settings::Start;
use crate::topics::Topics;

/// Each topic with its id and its count of partitions, which hold the offsets 0 to 9.
fn survey(topics: &[(&str, Option<&str>, usize)]) -> Survey {
    let topic = |(name, id, count): &(&str, Option<&str>, usize)| {
        let partitions = vec![Extent { start: 0, end: 10 }; *count];
        (name.to_string(), Topic { id: id.map(Into::into), partitions })
    };
    topics.iter().map(topic).collect()
}

fn topics(given: &[&str]) -> Topics {
    Topics::parse(&given.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap()
}

fn seen(offset: i64, value: &str, leader_epoch: i32) -> Seen {
    let message = OwnedMessage::new(
        Some(value.into()),
        None,
        "t".into(),
        Timestamp::CreateTime(1),
        0,
        offset,
        None,
    );
    Seen::new(&message, Some(leader_epoch))
}

#[test]
fn only_topics_that_are_new_to_the_source_start_at_the_tail() {
    let mut bookmark = Bookmark::default();
    bookmark.extend(&survey(&[("a1", None, 1)]), &topics(&["^a"]), Start::Tail).unwrap();
    let mut bookmark = Bookmark::decode(&bookmark.encode().unwrap()).unwrap();
    let later = survey(&[("a1", None, 2), ("a2", None, 1), ("b", None, 2)]);
    bookmark.extend(&later, &topics(&["^a", "b"]), Start::Tail).unwrap();
    assert_eq!(bookmark.encode().unwrap().text, "a1[0]=10 a1[1]=0 a2[0]=0 b[0]=10 and 1 more");
}

#[test]
fn another_topic_or_cluster_of_the_same_name_is_a_lost_position() {
    let (mut bookmark, named) = (Bookmark::default(), topics(&["a"]));
    for id in [None, Some("x"), None] {
        bookmark.extend(&survey(&[("a", id, 2)]), &named, Start::Head).unwrap();
        bookmark.check_cluster(id.map(Into::into)).unwrap();
    }
    assert!(bookmark.check_cluster(Some("y".into())).is_err());
    for found in [survey(&[("a", Some("y"), 2)]), survey(&[("a", None, 1)]), survey(&[])] {
        assert!(bookmark.clone().extend(&found, &named, Start::Head).is_err());
    }
    let warnings = bookmark.extend(&survey(&[]), &topics(&["^a"]), Start::Head).unwrap();
    assert!(warnings[0].contains("is gone"));
}

#[test]
fn a_fork_shows_in_the_first_message() {
    let place = Place { next: 6, last: Some(seen(4, "a", 7)) };
    assert_eq!([0, 5].map(|start| place.resume_at(Extent { start, end: 9 })), [4, 5]);
    for same_log in [seen(4, "a", 7), seen(6, "b", 7), seen(9, "b", 8)] {
        assert!(place.agrees_with(&same_log), "{same_log:?}");
    }
    for other_log in [seen(4, "b", 7), seen(4, "a", 8), seen(5, "a", 7), seen(6, "b", 6)] {
        assert!(!place.agrees_with(&other_log), "{other_log:?}");
    }
}
