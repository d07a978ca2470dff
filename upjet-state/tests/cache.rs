//! The state cache.

use upjet_core::{Block, Digest, Field, Identity, Instance, Schema, Type, Value};
use upjet_state::{Cached, StateCache};

fn schema() -> Schema {
    Schema::new(
        "cloud_thing",
        0,
        Block::new().field("id", Field::computed(Type::String)),
    )
}

fn instance(id: &str) -> Instance {
    Instance::new(Value::object([("id", id.into())]))
}

fn cached(instance: &Instance) -> Cached {
    Cached::new(&schema(), instance, "name", Digest::of(1)).expect("it fits the schema")
}

#[test]
fn an_instance_comes_back_whole() {
    let mut whole = instance("a");
    (whole.private, whole.identity) = (vec![0, 255], Some(Identity::new(3, vec![1])));
    for instance in [whole, Instance::default()] {
        let cache = StateCache::default();
        cache.put("uid", cached(&instance));
        let entry = cache.get("uid").unwrap();
        assert_eq!(entry.instance(&schema()).unwrap(), instance);
        assert_eq!(
            (&*entry.external_name, entry.incarnation, entry.clean_plan),
            ("name", Digest::of(1), None)
        );
    }
}

#[test]
fn an_entry_in_use_neither_blocks_nor_sees_its_replacement() {
    let cache = StateCache::default();
    cache.put("uid", cached(&instance("old")));
    let held = cache.get("uid").unwrap();
    cache.put("uid", cached(&instance("new")));
    assert_eq!(held.instance(&schema()).unwrap(), instance("old"));
    assert_eq!(
        cache.get("uid").unwrap().instance(&schema()).unwrap(),
        instance("new")
    );
    assert_eq!(cache.len(), 1);
}

#[test]
fn removing_an_entry_frees_its_bytes_and_leaves_the_others() {
    let cache = StateCache::default();
    cache.put("small", cached(&instance("a")));
    let small = cache.bytes();
    cache.put("large", cached(&instance(&"a".repeat(1000))));
    assert!(
        (1000..1010).contains(&(cache.bytes() - 2 * small + 1)),
        "a state costs about its own size"
    );
    cache.remove("large");
    cache.remove("unknown");
    assert_eq!((cache.bytes(), cache.get("large").is_none()), (small, true));
    cache.remove("small");
    assert!(cache.is_empty());
}

#[test]
fn a_state_that_does_not_fit_its_schema_is_refused() {
    let misfit = Instance::new(Value::object([("id", vec![Value::Null].into())]));
    assert!(Cached::new(&schema(), &misfit, "name", Digest::default()).is_err());
}

#[test]
fn workers_share_it() {
    let cache = StateCache::default();
    let uids = |worker: usize| (0..200).map(move |number| format!("{worker}-{number}"));
    std::thread::scope(|scope| {
        for (worker, cache) in (0..4).zip(std::iter::repeat(&cache)) {
            scope.spawn(move || {
                uids(worker).for_each(|uid| cache.put(&uid, cached(&instance(&uid))))
            });
        }
    });
    for uid in (0..4).flat_map(uids) {
        assert_eq!(
            cache.get(&uid).unwrap().instance(&schema()).unwrap(),
            instance(&uid)
        );
    }
}
