//! The pure work of one reconcile: comparing, encoding and caching state.

use std::{hint::black_box, thread, time::Instant};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use upjet_core::{
    Block, Digest, Field, Instance, Nested, Nesting, Schema, Shape, Step, Type, Value,
    layout::Pattern, msgpack,
};
use upjet_diff::{changes, filter, hold, merge, proposed_state};
use upjet_state::{Cached, StateCache};

const SIZES: [usize; 3] = [100, 1_000, 10_000];

/// A resource of 40 attributes that has drifted in one enforced value and in one init-only tag.
struct Case {
    schema: Schema,
    wanted: Value,
    initial: Value,
    prior: Value,
}

impl Case {
    fn new(tags: usize, rules: usize) -> Self {
        let rule = Block::new()
            .field("port", Field::required(Type::Number))
            .field("zone", Field::optional_computed(Type::String))
            .field("uid", Field::computed(Type::String));
        let mut block = Block::new()
            .field("tags", Field::optional(Type::map(Type::String)))
            .field(
                "rule",
                Field::optional(Shape::Block(Nested::new(Nesting::Set, rule))),
            );
        let tagged =
            |value: &str| Value::map((0..tags).map(|index| (format!("key-{index}"), value.into())));
        let rules = |member: &dyn Fn(i64) -> Value| {
            Value::set(
                (0..rules as i64)
                    .map(|port| Value::object([("port", port.into()), ("uid", member(port))])),
            )
        };
        let mut wanted = Value::object([
            ("tags", Value::Map([].into())),
            ("rule", rules(&|_| Value::Null)),
        ]);
        let mut prior = Value::object([
            ("tags", tagged("initial")),
            ("rule", rules(&|port| format!("rule-{port}").into())),
        ]);
        for index in 0..38 {
            let name = format!("attribute_{index}");
            let text = format!("arn:aws:iam::123456789012:role/{index}");
            if index % 2 == 0 {
                wanted.insert(&name, text.as_str());
            }
            prior.insert(&name, if index == 0 { "drifted" } else { &text });
            block = block.field(name, Field::optional_computed(Type::String));
        }
        prior.put(
            &[Step::Attribute("tags".into()), Step::Key("key-0".into())],
            "drifted".into(),
        );
        block.complete(&mut prior);
        Self {
            schema: Schema::new("bench_thing", 0, block),
            wanted,
            initial: Value::object([("tags", tagged("initial"))]),
            prior,
        }
    }

    fn typical() -> Self {
        Self::new(5, 3)
    }

    fn plan(&self, mut config: Value) -> Value {
        self.schema.block().complete(&mut config);
        proposed_state(self.schema.block(), &self.prior, &config)
    }

    fn verdict(&self, planned: &Value, config: &Value, held: &[Pattern]) {
        let mut found = changes(self.schema.block(), &self.prior, planned);
        filter(self.schema.block(), &mut found, config, held);
        assert_eq!(found.len(), 1);
    }

    /// Every step from the spec to the verdict, with a provider that plans what is proposed.
    fn compare(&self) {
        let mut merged = merge(self.schema.block(), &self.wanted, &self.initial);
        hold(
            self.schema.block(),
            &mut merged.config,
            &self.prior,
            &merged.init_only,
        );
        self.verdict(
            &self.plan(merged.config.clone()),
            &merged.config,
            &merged.init_only,
        );
    }
}

fn typical(criterion: &mut Criterion) {
    let case = Case::typical();
    let merged = merge(case.schema.block(), &case.wanted, &case.initial);
    let planned = case.plan(merged.config.clone());
    criterion.bench_function("typical/diff_and_filter", |bencher| {
        bencher.iter(|| case.verdict(black_box(&planned), &merged.config, &merged.init_only));
    });
    criterion.bench_function("typical/spec_to_verdict", |bencher| {
        bencher.iter(|| black_box(&case).compare())
    });
}

fn growth(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("growth");
    for size in SIZES {
        group.throughput(Throughput::Elements(size as u64));
        for (name, case) in [
            ("init_only_map", Case::new(size, 3)),
            ("set_of_blocks", Case::new(5, size)),
        ] {
            group.bench_with_input(BenchmarkId::new(name, size), &case, |bencher, case| {
                bencher.iter(|| case.compare())
            });
        }
    }
    group.finish();
}

fn codec(criterion: &mut Criterion) {
    let Case { schema, prior, .. } = Case::typical();
    let bytes = msgpack::encode(schema.ty(), &prior).unwrap();
    criterion.bench_function("msgpack/encode", |bencher| {
        bencher.iter(|| msgpack::encode(schema.ty(), &prior).unwrap())
    });
    criterion.bench_function("msgpack/decode", |bencher| {
        bencher.iter(|| msgpack::decode(schema.ty(), &bytes).unwrap())
    });
}

fn cache(criterion: &mut Criterion) {
    let Case { schema, prior, .. } = Case::typical();
    let cache = StateCache::default();
    let instance = Instance::new(prior);
    let put = |uid: &str| {
        cache.put(
            uid,
            Cached::new(&schema, &instance, "name", Digest::default()).unwrap(),
        )
    };
    for uid in 0..10_000 {
        put(&uid.to_string());
    }
    criterion.bench_function("cache/pack_and_put", |bencher| {
        bencher.iter(|| put(black_box("7")))
    });
    criterion.bench_function("cache/get", |bencher| {
        bencher.iter(|| cache.get(black_box("7")).unwrap())
    });

    // One put for each nine gets, all over the cache.
    let uids: Vec<_> = (0..10_000).map(|uid| uid.to_string()).collect();
    let mixed = |count: u64| {
        for turn in 0..count {
            let uid = &uids[fastrand::usize(..uids.len())];
            let entry = black_box(cache.get(uid).unwrap());
            if turn % 10 == 0 {
                cache.put(uid, Cached::clone(&entry));
            }
        }
    };
    let mut group = criterion.benchmark_group("cache/threads");
    for threads in [1, 2, 4, 8] {
        group.throughput(Throughput::Elements(threads));
        group.bench_function(BenchmarkId::from_parameter(threads), |bencher| {
            bencher.iter_custom(|count| {
                let began = Instant::now();
                thread::scope(|scope| {
                    for _ in 0..threads {
                        scope.spawn(|| mixed(count));
                    }
                });
                began.elapsed()
            });
        });
    }
    group.finish();
}

criterion_group!(benches, typical, growth, codec, cache);
criterion_main!(benches);
