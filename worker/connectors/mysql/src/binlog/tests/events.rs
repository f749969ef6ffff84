//! What no test server can be made to send at a bearable cost.

use mysql_async::binlog::BinlogVersion;
use mysql_async::binlog::events::{Event, FormatDescriptionEvent};
use rand::RngExt;
use tabletide_common::Code;

use super::rng;
use crate::binlog::event::{HEARTBEAT, Meaning, ROTATE, TRANSACTION_PAYLOAD};
use crate::binlog::place::Place;
use crate::binlog::track::Track;

const HEADER_BYTES: u64 = 19;
const COMMIT: u8 = 16;

/// An event without a checksum, whose header says that it ends at `end`.
fn event(code: u8, end: u64, flags: u16, body: &[u8]) -> Event {
    let size = (HEADER_BYTES as u32 + body.len() as u32).to_le_bytes();
    let (time, server, end) = ([0; 4], [0; 4], (end as u32).to_le_bytes());
    let bytes = [&time, &[code][..], &server, &size, &end, &flags.to_le_bytes(), body].concat();
    Event::read(&FormatDescriptionEvent::new(BinlogVersion::Version4), &bytes[..]).unwrap()
}

fn track(offset: u64) -> Track {
    Track::new(Place { file: "binlog.000001".to_owned(), offset })
}

#[test]
fn the_place_goes_on_rising_when_offsets_wrap() {
    let start = (1 << 32) - 250;
    let mut track = track(start);
    for end in (1..=5).map(|count| start + count * 100) {
        assert_eq!(track.admit(&event(30, end, 0, &[0; 81])), Ok(true));
        assert_eq!((track.last_start, track.place.offset), (end - 100, end));
    }
}

#[test]
fn a_missing_event_is_noticed() {
    let mut track = track(500);
    let error = track.admit(&event(COMMIT, 554, 0, &[0; 8])).unwrap_err();
    assert!(error.cause.contains("does not follow") && track.place.offset == 500);
}

#[test]
fn a_file_that_was_being_written_must_end_with_its_rotation() {
    let body = [&4_u64.to_le_bytes()[..], &b"binlog.000002"[..]].concat();
    let (logged, made_up) = (event(ROTATE, 540, 0, &body), event(ROTATE, 0, 0x20, &body));
    let heartbeat = event(HEARTBEAT, 500, 0, b"binlog.000001");
    let follow = |events: &[&Event]| {
        let mut track = track(500);
        events.iter().try_for_each(|event| track.admit(event).map(drop))
    };
    // An old file may have ended in a crash.
    assert_eq!(follow(&[&made_up]), Ok(()));
    assert_eq!(follow(&[&heartbeat, &logged, &heartbeat, &made_up]), Ok(()));
    assert!(follow(&[&heartbeat, &made_up]).unwrap_err().cause.contains("reset"));
}

#[test]
fn a_compressed_transaction_must_give_all_its_events() {
    // Its fields say: zstd, 27 bytes unpacked, 1 byte packed.
    let wrapper = event(TRANSACTION_PAYLOAD, 530, 0, &[2, 1, 0, 3, 1, 27, 1, 1, 1, 0, 9]);
    let (inner, next) = (event(COMMIT, 0, 0, &[0; 8]), event(COMMIT, 557, 0, &[0; 8]));
    let follow = |events: &[&Event]| {
        let mut track = track(500);
        events
            .iter()
            .try_for_each(|event| track.admit(event).map(drop))
            .map(|()| track.place.offset)
    };
    assert_eq!(follow(&[&wrapper, &inner, &next]), Ok(557));
    assert!(follow(&[&wrapper, &next]).unwrap_err().cause.contains("damaged compressed"));
}

#[test]
fn an_unknown_event_is_passed_over_only_if_the_server_allows_it() {
    let error = Meaning::of(&event(200, 0, 0, &[])).err().unwrap();
    assert!(error.code == Code::SourceProtocol && error.cause.contains("unknown type 200"));
    assert!(matches!(Meaning::of(&event(200, 0, 0x80, &[])), Ok(Meaning::Remark)));
}

#[test]
fn no_body_makes_an_event_panic() {
    let mut rng = rng();
    // The driver parses the others.
    for code in [2, 18, 19, 23, 24, 25, 30, 31, 32, 38, 39].into_iter().cycle().take(5000) {
        let body: Vec<u8> = (0..rng.random_range(0..60)).map(|_| rng.random_range(0..7)).collect();
        if let Err(error) = Meaning::of(&event(code, 0, 0, &body)) {
            assert_eq!(error.code, Code::SourceProtocol);
        }
    }
}
