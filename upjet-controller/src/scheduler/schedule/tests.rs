use super::*;

const LIMITS: Limits = Limits {
    rate: 100,
    workers: 2,
    operations: 3,
};

fn queued(limits: Limits, objects: &[(&str, &str, Priority)]) -> Schedule<()> {
    let mut schedule = Schedule::new(limits);
    for &(uid, lane, priority) in objects {
        schedule.assign(&uid.into(), LaneId::of(lane), || ());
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
    });
    let now = Instant::now();
    for (uid, lane) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "x"), ("e", "x")] {
        schedule.assign(&uid.into(), LaneId::of(lane), || ());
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
    };
    let mut schedule = Schedule::new(limits);
    let start = Instant::now();
    let poll = Duration::from_secs(60);
    let asked_at = |uid: &str| start + Duration::from_millis(10) * uid.parse().unwrap();
    for uid in (0..500).map(|number| Uid::from(number.to_string())) {
        schedule.assign(&uid, LaneId::default(), || ());
        schedule.wake_after(&uid, asked_at(&uid), poll);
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
