//! Random schemas and values, drawn from so few scalars that they often coincide.

use fastrand::Rng;
use upjet_core::{Block, Field, Nested, Nesting, Shape, Type, Value};

pub(crate) fn block(rng: &mut Rng, depth: u32) -> Block {
    (0..rng.usize(2..6)).fold(Block::new(), |block, index| {
        block.field(format!("f{index}"), field(rng, depth))
    })
}

fn field(rng: &mut Rng, depth: u32) -> Field {
    if depth > 0 && rng.bool() {
        let nesting = rng
            .choice([Nesting::Single, Nesting::List, Nesting::Set, Nesting::Map])
            .unwrap();
        let nested = Nested::new(nesting, block(rng, depth - 1)).at_most(rng.u64(0..2));
        return Field::optional(if rng.bool() {
            Shape::Block(nested)
        } else {
            Shape::Attributes(nested)
        });
    }
    let scalar = rng.choice([Type::String, Type::Number]).unwrap();
    if rng.u8(..8) == 0 {
        return Field::optional(Type::Bool);
    }
    let holders: [fn(Type) -> Type; 5] = [|ty| ty, |ty| ty, Type::list, Type::set, Type::map];
    let flags: [fn(Type) -> Field; 4] = [
        Field::optional,
        Field::optional,
        Field::optional_computed,
        Field::computed,
    ];
    rng.choice(flags).unwrap()(rng.choice(holders).unwrap()(scalar))
}

/// A sparse configuration.
pub(crate) fn config(rng: &mut Rng, block: &Block) -> Value {
    let set: Vec<_> = block
        .fields
        .iter()
        .filter(|(_, field)| field.is_argument() && rng.u8(..3) > 0)
        .collect();
    Value::object(
        set.into_iter()
            .map(|(name, field)| (name, shaped(rng, &field.shape))),
    )
}

fn shaped(rng: &mut Rng, shape: &Shape) -> Value {
    match shape.nested() {
        None => typed(rng, &shape.ty()),
        Some(nested) if nested.nesting == Nesting::Single => config(rng, &nested.block),
        Some(nested) => {
            let count = if nested.is_singleton() {
                1
            } else {
                rng.usize(..4)
            };
            collection(&shape.ty(), (0..count).map(|_| config(rng, &nested.block)))
        }
    }
}

fn typed(rng: &mut Rng, ty: &Type) -> Value {
    match ty {
        Type::List(item) | Type::Set(item) | Type::Map(item) => {
            collection(ty, (0..rng.u8(..4)).map(|_| typed(rng, item)))
        }
        Type::Number => rng.i64(0..3).into(),
        Type::Bool => rng.bool().into(),
        _ => rng.choice(["", "a", "{}"]).unwrap().into(),
    }
}

/// A value like no other, so that choosing it never makes two items of a set the same.
pub(crate) fn fresh(rng: &mut Rng, ty: &Type) -> Value {
    match ty {
        Type::List(item) | Type::Set(item) | Type::Map(item) => {
            collection(ty, std::iter::once(fresh(rng, item)))
        }
        Type::Number => rng.i64(..).into(),
        _ => rng.i64(..).to_string().into(),
    }
}

fn collection(ty: &Type, items: impl Iterator<Item = Value>) -> Value {
    match ty {
        Type::List(_) => Value::List(items.collect()),
        Type::Set(_) => Value::set(items),
        _ => Value::map(["%", "a.b", "#"].into_iter().zip(items)),
    }
}

/// Anything at all, with the names that generated schemas use.
pub(crate) fn misfit(rng: &mut Rng, depth: u32) -> Value {
    let count = if depth == 0 { 0 } else { rng.usize(..5) };
    let mut children = Vec::from_iter((0..count).map(|_| misfit(rng, depth - 1))).into_iter();
    let names = (0..).map(|index| format!("f{index}"));
    match rng.u8(..10) {
        0 => Value::Null,
        1 => Value::Unknown,
        2 => typed(rng, &Type::String),
        3 => Value::List(children.collect()),
        4 => Value::set(children),
        5 => Value::map(names.zip(children)),
        6 => Value::Dynamic(Box::new((Type::Bool, children.next().unwrap_or_default()))),
        _ => Value::object(names.zip(children)),
    }
}
