use upjet_core::Scope;

use super::*;
use crate::keys::KindId;

const LIMITS: Limits = Limits {
    rate: 100,
    workers: 2,
    operations: 3,
    has_rounds: false,
};

fn queued(limits: Limits, objects: &[(&str, &str, Priority)]) -> Schedule<()> {
    let mut schedule = Schedule::new(limits);
    for &(uid, lane, priority) in objects {
        schedule.assign(&uid.into(), (LaneId::of(lane), GroupId::default()), || ());
        schedule.wake(&uid.into(), priority);
    }
    schedule
}

fn started(schedule: &mut Schedule<()>, now: Instant) -> Vec<String> {
    std::iter::from_fn(|| {
        if let Next::Run(uid) = schedule.next(now) {
            Some(uid.to_string())
        } else {
            None
        }
    })
    .collect()
}

#[test]
fn changes_go_before_polls_and_a_full_lane_holds_up_no_other() {
    let objects = [
        ("a", "x", Priority::Poll),
        ("b", "x", Priority::Poll),
        ("c", "x", Priority::Urgent),
        ("d", "y", Priority::Poll),
    ];
    assert_eq!(
        started(&mut queued(LIMITS, &objects), Instant::now()),
        ["c", "d", "a"]
    );
}

#[test]
fn an_object_woken_while_it_runs_runs_once_more_and_never_twice_at_once() {
    let mut schedule = queued(LIMITS, &[("a", "x", Priority::Urgent)]);
    let uid = Uid::from("a");
    let now = Instant::now();
    assert_eq!(started(&mut schedule, now), ["a"]);
    schedule.wake(&uid, Priority::Urgent);
    schedule.wake(&uid, Priority::Poll);
    assert!(started(&mut schedule, now).is_empty());
    schedule.finish(&uid);
    assert_eq!(started(&mut schedule, now), ["a"]);
    schedule.finish(&uid);
    assert!(started(&mut schedule, now).is_empty());
}

#[test]
fn operations_free_their_workers_up_to_a_limit_that_polls_ignore() {
    let objects = ["a", "b", "c", "d"].map(|uid| (uid, "x", Priority::Urgent));
    let mut schedule = queued(
        LIMITS,
        &[&objects[..], &[("poll", "x", Priority::Poll)]].concat(),
    );
    let now = Instant::now();
    assert_eq!(started(&mut schedule, now), ["a", "b"]);
    schedule.detach(&"a".into());
    schedule.detach(&"b".into());
    assert_eq!(started(&mut schedule, now), ["c", "poll"]);
}

#[test]
fn a_backlog_of_polls_does_not_use_up_the_limit_on_operations() {
    let polls = ["a", "b", "c", "d"].map(|uid| (uid, "x", Priority::Poll));
    let mut schedule = queued(
        Limits {
            operations: 1,
            ..LIMITS
        },
        &polls,
    );
    let now = Instant::now();
    assert_eq!(started(&mut schedule, now), ["a", "b"]);
    schedule.wake(&"d".into(), Priority::Urgent);
    schedule.wake(&"c".into(), Priority::Urgent);
    schedule.finish(&"a".into());
    assert_eq!(started(&mut schedule, now), ["d"]);
    schedule.finish(&"b".into());
    assert_eq!(
        started(&mut schedule, now),
        [""; 0],
        "the one that runs may yet start an operation"
    );
}

#[test]
fn objects_at_rest_come_due_at_half_their_lanes_rate_and_within_the_poll() {
    let mut schedule = Schedule::new(Limits {
        rate: 2,
        workers: 99,
        operations: 99,
        ..LIMITS
    });
    let now = Instant::now();
    for (uid, lane) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "x"), ("e", "x")] {
        schedule.assign(&uid.into(), (LaneId::of(lane), GroupId::default()), || ());
        schedule.spread(&uid.into(), now, Duration::from_secs(3));
    }
    let seconds =
        [0, 1, 2].map(|second| started(&mut schedule, now + Duration::from_secs(second)).concat());
    assert_eq!(seconds, ["ace", "b", "d"]);
}

#[test]
fn polls_come_due_together_never_early_and_hardly_late() {
    let limits = Limits {
        rate: 9999,
        workers: 9999,
        operations: 9999,
        ..LIMITS
    };
    let mut schedule = Schedule::new(limits);
    let start = Instant::now();
    let poll = Duration::from_secs(60);
    let asked_at = |uid: &str| start + Duration::from_millis(10) * uid.parse().unwrap();
    for uid in (0..500).map(|number| Uid::from(number.to_string())) {
        schedule.assign(&uid, Default::default(), || ());
        schedule.wake_after(&uid, asked_at(&uid), Wait::exactly(poll));
    }
    let mut now = start;
    let mut batches = Vec::new();
    while let Next::Sleep(Some(until)) = schedule.next(now) {
        now = until;
        batches.push(started(&mut schedule, now));
        let waits = batches
            .last()
            .unwrap()
            .iter()
            .map(|uid| now - asked_at(uid));
        for wait in waits {
            assert!(
                (poll..poll + poll / SLACK_SHARE).contains(&wait),
                "{wait:?}"
            );
        }
    }
    assert_eq!((batches.concat().len(), batches.len()), (500, 10));
}

#[test]
fn a_lane_slows_to_its_rate_after_a_burst() {
    let names: Vec<String> = (0..15).map(|number| number.to_string()).collect();
    let objects: Vec<_> = names
        .iter()
        .map(|uid| (uid.as_str(), "x", Priority::Urgent))
        .collect();
    let mut schedule = queued(
        Limits {
            rate: 1,
            workers: 99,
            operations: 99,
            ..LIMITS
        },
        &objects,
    );
    let now = Instant::now();
    assert_eq!(started(&mut schedule, now).len(), 10);
    assert_eq!(
        schedule.next(now),
        Next::Sleep(Some(now + Duration::from_secs(1)))
    );
    assert_eq!(
        started(&mut schedule, now + Duration::from_secs(2)).len(),
        2
    );
}

#[test]
fn stuck_workers_hold_up_only_their_own_namespace() {
    let mut schedule = Schedule::new(LIMITS);
    let add = |schedule: &mut Schedule<()>, uid: &str, namespace| {
        let group = GroupId::of(KindId::new(0, Scope::Namespaced), Some(namespace));
        schedule.assign(&uid.into(), (LaneId::default(), group), || ());
        schedule.wake(&uid.into(), Priority::Poll);
    };
    let now = Instant::now();
    for uid in ["a", "b", "c"] {
        add(&mut schedule, uid, "hanging");
    }
    assert_eq!(started(&mut schedule, now), ["a", "b"]);
    for uid in ["x", "y", "z"] {
        add(&mut schedule, uid, "healthy");
    }
    let later = now + Duration::from_secs(2);
    assert_eq!(schedule.next(now), Next::Sleep(Some(later)));
    assert_eq!(started(&mut schedule, later), ["x", "y"]);
    schedule.finish(&"x".into());
    assert_eq!(started(&mut schedule, later), ["z"]);
}

#[test]
fn a_small_lane_polls_in_one_round_and_a_large_one_spreads_its_polls() {
    let mut schedule = Schedule::new(Limits {
        rate: 1,
        workers: 99,
        operations: 99,
        has_rounds: true,
    });
    let lanes = ["aaaaa", "bb", "LLLLLL"];
    let objects = lanes.concat();
    let uids: Vec<Uid> = objects
        .char_indices()
        .map(|(index, lane)| format!("{lane}{index}").into())
        .collect();
    for uid in &uids {
        schedule.assign(uid, (LaneId::of(&uid[..1]), GroupId::default()), || ());
    }
    let mut now = Instant::now();
    let poll = Duration::from_secs(600);
    for uid in &uids {
        now += Duration::from_secs(10);
        let wait = Wait {
            delay: poll,
            cause: Cause::Poll(poll),
        };
        schedule.wake_after(uid, now, wait);
    }
    let mut batches = Vec::new();
    while let Next::Sleep(Some(until)) = schedule.next(now) {
        now = until;
        let batch = started(&mut schedule, now);
        batches.push(batch.iter().map(|uid| &uid[..1]).collect::<String>());
    }
    assert_eq!(batches, ["bb", "aaaaa", "L", "L", "L", "L", "L", "L"]);
}

#[test]
fn hundreds_of_failing_lanes_retry_about_as_rarely_as_they_poll() {
    let mut schedule = Schedule::new(Limits {
        has_rounds: true,
        ..LIMITS
    });
    for uid in (0..200).map(|number| Uid::from(number.to_string())) {
        schedule.assign(&uid, (LaneId::of(&uid), GroupId::default()), || ());
        schedule.wake(&uid, Priority::Poll);
    }
    let start = Instant::now();
    let hour = Duration::from_hours(1);
    let wait = Wait {
        delay: Duration::from_secs(60),
        cause: Cause::Failure(Duration::from_secs(600)),
    };
    let (mut now, mut attempts) = (start, 0);
    while now < start + hour {
        match schedule.next(now) {
            Next::Run(uid) => {
                attempts += 1;
                schedule.finish(&uid);
                schedule.wake_after(&uid, now, wait);
            }
            Next::Sleep(until) => now = until.unwrap(),
        }
    }
    // The backoff alone would make 12,000.
    assert!((1200..2400).contains(&attempts), "{attempts}");
}

#[test]
fn when_workers_are_scarce_a_small_lane_keeps_its_own_until_its_round_is_over() {
    let names: Vec<_> = (0..600)
        .map(|lane| [format!("{lane}a"), format!("{lane}b")])
        .collect();
    let objects = names
        .iter()
        .flat_map(|uids| uids.iter().map(|uid| (&**uid, &*uids[0], Priority::Poll)));
    let limits = Limits {
        has_rounds: true,
        ..LIMITS
    };
    let mut schedule = queued(limits, &objects.collect::<Vec<_>>());
    let now = Instant::now();
    assert_eq!(started(&mut schedule, now).len(), MAX_WORKERS);
    schedule.finish(&"7a".into());
    assert_eq!(started(&mut schedule, now), ["7b"]);
    schedule.finish(&"7b".into());
    assert_eq!(started(&mut schedule, now), ["512a"]);
}
