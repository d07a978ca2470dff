use fastrand::Rng;
use serde_json::Value as Json;
use upjet_core::{
    Block, Change, Field, Hooks, Instance, Nested, Nesting, Plan, Settings, Shape, Type, Value,
    json, settings::LateInit,
};
use upjet_diff::*;

use crate::{fixture::kind, generate};

/// Runs `law` on many schemas. It returns whether its case put it to the test, which most must.
fn for_all(law: impl Fn(&mut Rng, &Block) -> bool) {
    const CASES: u64 = 400;
    let telling = (0..CASES).filter(|seed| {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(*seed);
        let block = generate::block(&mut rng, 2);
        law(&mut rng, &block)
    });
    let telling = telling.count() as u64;
    assert!(telling > CASES / 4, "only {telling} cases were telling");
}

fn plan(block: &Block, prior: &Value, config: &Value) -> Value {
    let mut config = config.clone();
    block.complete(&mut config);
    proposed_state(block, prior, &config)
}

/// Chooses each null computed attribute, as a provider would. In a set, sets inside are left alone:
/// they pair exactly.
fn fill(choose: &mut dyn FnMut(&Type) -> Value, block: &Block, value: &mut Value, in_set: bool) {
    let Value::Object(members) = value else {
        return;
    };
    for (field, member) in block.fields.values().zip(members.values_mut()) {
        match field.shape.nested() {
            None if field.computed && member.is_null() => *member = choose(&field.shape.ty()),
            Some(nested) if nested.nesting == Nesting::Single => {
                fill(choose, &nested.block, member, in_set)
            }
            Some(nested) if nested.nesting != Nesting::Set => {
                member.edit_children(|item| fill(choose, &nested.block, item, in_set));
            }
            Some(nested) if !in_set => {
                member.edit_children(|item| fill(choose, &nested.block, item, true))
            }
            _ => {}
        }
    }
}

fn applied(rng: &mut Rng, block: &Block, prior: &Value, config: &Value) -> Value {
    let mut state = plan(block, prior, config);
    fill(&mut |ty| generate::fresh(rng, ty), block, &mut state, false);
    state
}

fn any_state(rng: &mut Rng, block: &Block) -> Value {
    let config = generate::config(rng, block);
    applied(rng, block, &Value::Null, &config)
}

fn difference(block: &Block, prior: &Value, config: &Value) -> Vec<Change> {
    let mut planned = plan(block, prior, config);
    fill(&mut |_| Value::Unknown, block, &mut planned, false);
    changes(block, prior, &planned)
}

/// Whether all that `part` sets is the same in `whole`. Sets and maps count whole if `exact`.
fn is_within(part: &Value, whole: &Value, exact: bool) -> bool {
    let entries = || {
        part.entries()
            .into_iter()
            .flatten()
            .all(|(name, part)| is_within(part, whole.get(name), exact))
    };
    match part {
        Value::Object(_) => whole.entries().is_some() && entries(),
        Value::Map(_) if !exact => entries(),
        Value::Set(items) if !exact && items.iter().any(|item| item.entries().is_some()) => {
            !whole.elements().is_empty()
        }
        Value::Set(items) if exact && items.len() == 1 && items[0].entries().is_some() => {
            matches!(whole.elements(), [only] if is_within(&items[0], only, exact))
        }
        Value::List(items) => {
            items.len() == whole.elements().len()
                && items
                    .iter()
                    .zip(whole.elements())
                    .all(|(part, whole)| is_within(part, whole, exact))
        }
        _ => part == whole,
    }
}

#[test]
fn applying_a_plan_leaves_an_empty_plan() {
    for_all(|rng, block| {
        let (prior, wanted, initial) = (
            any_state(rng, block),
            generate::config(rng, block),
            generate::config(rng, block),
        );
        let merged = merge(block, &wanted, &initial);
        let held = |prior: &Value| {
            let mut config = merged.config.clone();
            hold(block, &mut config, prior, &merged.init_only);
            config
        };
        let state = applied(rng, block, &prior, &held(&prior));
        assert_eq!(difference(block, &state, &held(&state)), []);
        assert!(
            is_within(&wanted, &state, false),
            "{wanted:?} is not within {state:?}"
        );
        state != prior
    });
}

#[test]
fn late_init_is_idempotent_and_keeps_what_the_user_set() {
    for_all(|rng, block| {
        let mode = if rng.bool() {
            LateInit::All
        } else {
            LateInit::Needed
        };
        let kind = kind(
            block.clone(),
            Settings::new().late_init(mode),
            Hooks::default(),
        );
        let (state, mine) = (any_state(rng, block), generate::config(rng, block));
        let candidates = |config: &Value| {
            late_init_candidates(
                &kind,
                &kind.hooks,
                config,
                &state,
                &[],
                &difference(block, &state, config),
            )
        };
        let (mut config, mut spec) = (mine.clone(), kind.layout.write_spec(&mine));
        for (path, value) in candidates(&mine) {
            assert!(config.at(&path).is_null(), "{path} is set");
            assert!(
                kind.layout.put_in_spec(&mut spec, &path, &value) && config.put(&path, value),
                "{path}"
            );
        }
        assert!(
            is_within(&mine, &config, true),
            "{mine:?} became {config:?}"
        );
        assert_eq!(spec, kind.layout.write_spec(&config));
        assert_eq!(candidates(&config), []);
        config != mine
    });
}

#[test]
fn filtering_never_hides_a_for_provider_change() {
    for_all(|rng, block| {
        let (prior, wanted, initial) = (
            any_state(rng, block),
            generate::config(rng, block),
            generate::config(rng, block),
        );
        let merged = merge(block, &wanted, &initial);
        let all = difference(block, &prior, &merged.config);
        let mut left = all.clone();
        filter(block, &mut left, &merged.config, &merged.init_only);
        for change in all
            .iter()
            .filter(|change| !wanted.at(&change.path).is_null())
        {
            assert!(left.contains(change), "{change:?} was hidden");
        }
        assert!(left.iter().all(|change| {
            !merged
                .init_only
                .iter()
                .any(|held| held.covers(&change.path))
        }));
        left.len() < all.len()
    });
}

#[test]
fn the_order_of_a_set_never_matters() {
    fn shuffled(rng: &mut Rng, value: &Value) -> Json {
        match value {
            Value::List(_) | Value::Set(_) => {
                let mut items: Vec<_> = value
                    .elements()
                    .iter()
                    .map(|item| shuffled(rng, item))
                    .collect();
                if matches!(value, Value::Set(_)) {
                    rng.shuffle(&mut items);
                }
                items.into()
            }
            Value::Map(entries) | Value::Object(entries) => entries
                .iter()
                .map(|(key, it)| (key, shuffled(rng, it)))
                .collect(),
            _ => json::to_plain(value),
        }
    }
    for_all(|rng, block| {
        let items = Shape::Block(Nested::new(Nesting::Set, block.clone()));
        let block = &block.clone().field("items", Field::optional(items));
        let config = generate::config(rng, block);
        let state = applied(rng, block, &Value::Null, &config);
        let written = [&state, &config].map(|value| shuffled(rng, value));
        let [prior, wanted] = written
            .each_ref()
            .map(|json| json::from_plain(&block.ty(), json).unwrap());
        assert_eq!(
            difference(block, &prior, &merge(block, &wanted, &config).config),
            []
        );
        written[0] != json::to_plain(&state)
    });
}

#[test]
fn values_that_do_not_fit_the_schema_are_compared_all_the_same() {
    for_all(|rng, block| {
        let kind = kind(
            block.clone(),
            Settings::new().late_init(LateInit::All),
            Hooks::default(),
        );
        let [prior, wanted, initial] = [(); 3].map(|()| generate::misfit(rng, 4));
        let Merged {
            mut config,
            init_only: mut held,
            ..
        } = merge(block, &wanted, &initial);
        held.extend(
            kind.layout
                .patterns("f0.*, f1.*.f0, f2.f1")
                .into_iter()
                .flatten(),
        );
        hold(block, &mut config, &prior, &held);
        keep_equal_json(&mut config, &prior, &["f0".into(), "f1.f0".into()].into());
        let planned = plan(block, &prior, &config);
        let mut found = changes(block, &prior, &planned);
        assert!(
            found
                .iter()
                .all(|change| change.to == *planned.at(&change.path))
        );
        let paths: Vec<_> = found.iter().map(|change| change.path.clone()).collect();
        let forcing = replacement_paths(
            block,
            &prior,
            &Plan::new(Instance::new(planned), paths.clone()),
        );
        assert!(forcing.iter().all(|path| paths.contains(path)));
        flat::filter(&mut flat::changes(block, &prior, &wanted), &held);
        filter(block, &mut found, &config, &held);
        late_init_candidates(&kind, &kind.hooks, &wanted, &prior, &held, &found);
        arguments(&kind, &kind.hooks, &prior);
        !paths.is_empty()
    });
}
