//! From HCL syntax to values.
//!
//! The evaluator of hcl-rs is not used, because it differs from Go's: it rounds numbers, prints
//! lists and nulls that Go rejects, and has no bound on its work.

use std::thread;

use hcl_edit::{
    Span,
    expr::{Expression, FuncCall, ObjectKey, TraversalOperator},
    template::{Element, Strip},
};
use unicode_normalization::UnicodeNormalization;
use upjet_core::{Number, Value};

use super::{MAX_SIZE, Stop, functions, text, unsupported};

/// Go holds a number in 512 bits, which is exact for this many digits.
const MAX_NUMBER_LENGTH: usize = 100;
/// At its deepest nesting, an unoptimised build of the parser overflows a thread's default stack.
const STACK_BYTES: usize = 16 << 20;

struct Walk<'a> {
    source: &'a str,
    /// How many more bytes functions may return.
    budget: &'a mut usize,
}

/// The value of `template`. As in Go upjet, it is put between quotes without escaping, and parsed.
pub(super) fn template(template: &str, budget: &mut usize) -> Result<String, Stop> {
    if template.len() > MAX_SIZE {
        return unsupported("an expression of more than 1 MiB");
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        match builder.spawn_scoped(scope, || parse_and_walk(template, budget)) {
            Ok(walk) => walk
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => unsupported(format!("it, as no thread can be started: {error}")),
        }
    })
}

fn parse_and_walk(template: &str, budget: &mut usize) -> Result<String, Stop> {
    let source = format!("parameter = \"{template}\"\n");
    let body = match hcl_edit::parser::parse_body(&source) {
        Ok(body) => body,
        Err(error) if error.message().contains("expected at most") => {
            return unsupported("such deep nesting");
        }
        Err(error) if error.message().contains("redefined object key") => {
            return unsupported("a repeated key");
        }
        Err(_) => return Err(Stop::Invalid),
    };
    if body.len() != 1 {
        return Err(Stop::Invalid);
    }
    let attribute = body.get_attribute("parameter").ok_or(Stop::Invalid)?;
    let mut walk = Walk {
        source: &source,
        budget,
    };
    text(&walk.value(&attribute.value)?)
}

impl Walk<'_> {
    fn value(&mut self, expression: &Expression) -> Result<Value, Stop> {
        let value = match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => Value::Bool(**flag),
            Expression::Number(number) => self.number(number)?.into(),
            Expression::String(string) => {
                self.require_one_line(string)?;
                string.as_str().into()
            }
            Expression::Array(items) => Value::List(self.values(items.iter())?),
            Expression::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, member)| Ok((self.key(key)?, self.value(member.expr())?)));
                Value::Object(members.collect::<Result<_, _>>()?)
            }
            Expression::StringTemplate(template) => self.quoted(template.iter().collect())?,
            Expression::Parenthesis(inner) => return self.value(inner.inner()),
            Expression::FuncCall(call) => self.call(call)?,
            Expression::Traversal(traversal) => {
                let mut value = self.value(&traversal.expr)?;
                for operator in &traversal.operators {
                    value = self.step(value, operator)?;
                }
                value
            }
            Expression::Variable(_) => return Err(Stop::Invalid),
            Expression::HeredocTemplate(_) => return unsupported("a heredoc"),
            Expression::ForExpr(_) => return unsupported("a for expression"),
            Expression::Conditional(_) | Expression::UnaryOp(_) | Expression::BinaryOp(_) => {
                return unsupported("an operator");
            }
        };
        Ok(match value {
            Value::String(string) => Value::String(string.nfc().collect()),
            value => value,
        })
    }

    fn values<'e>(
        &mut self,
        expressions: impl Iterator<Item = &'e Expression>,
    ) -> Result<Vec<Value>, Stop> {
        expressions
            .map(|expression| self.value(expression))
            .collect()
    }

    fn written(&self, node: &impl Span) -> &str {
        node.span()
            .and_then(|span| self.source.get(span))
            .unwrap_or_default()
    }

    /// The parser keeps only a float, so the digits are read again.
    fn number(&self, node: &impl Span) -> Result<Number, Stop> {
        let written = self.written(node);
        let is_exact = |number: &Number| {
            let is_negative_zero = written.starts_with('-') && number.as_i64() == Some(0);
            number.to_string().len() <= MAX_NUMBER_LENGTH && !is_negative_zero
        };
        match written.parse() {
            Ok(number) if is_exact(&number) => Ok(number),
            _ => unsupported("such a number"),
        }
    }

    /// Go allows no line break between quotes, though the parser does.
    fn require_one_line(&self, node: &impl Span) -> Result<(), Stop> {
        if self.written(node).contains(['\n', '\r']) {
            Err(Stop::Invalid)
        } else {
            Ok(())
        }
    }

    fn key(&mut self, key: &ObjectKey) -> Result<String, Stop> {
        match key {
            ObjectKey::Ident(name) => Ok(name.as_str().to_owned()),
            ObjectKey::Expression(Expression::Null(_)) => Ok("null".into()),
            ObjectKey::Expression(expression) => text(&self.value(expression)?),
        }
    }

    fn quoted(&mut self, elements: Vec<&Element>) -> Result<Value, Stop> {
        for element in &elements {
            if let Element::Literal(literal) = element {
                self.require_one_line(literal)?;
            }
        }
        let mut part = |element: &Element| match element {
            Element::Literal(literal) => Ok(literal.as_str().into()),
            Element::Interpolation(part) if part.strip == Strip::None => self.value(&part.expr),
            _ => unsupported("a template directive or ~"),
        };
        // A lone interpolation keeps its type, as in `"${[1]}"`.
        if let [only] = elements[..] {
            return part(only);
        }
        let mut joined = String::new();
        for element in elements {
            joined += &text(&part(element)?)?;
        }
        Ok(Value::String(joined))
    }

    fn call(&mut self, call: &FuncCall) -> Result<Value, Stop> {
        if !call.name.namespace.is_empty() {
            return Err(Stop::Invalid);
        }
        let mut arguments = self.values(call.args.iter())?;
        if call.args.expand_final() {
            let Some(Value::List(items)) = arguments.pop() else {
                return Err(Stop::Invalid);
            };
            arguments.extend(items);
        }
        let value = functions::call(call.name.name.as_str(), &arguments)?;
        let Some(left) = self.budget.checked_sub(size(&value)) else {
            return functions::too_large();
        };
        *self.budget = left;
        Ok(value)
    }

    fn step(&mut self, value: Value, operator: &TraversalOperator) -> Result<Value, Stop> {
        let key = match operator {
            TraversalOperator::GetAttr(name) => name.as_str().into(),
            TraversalOperator::Index(index) => self.value(index)?,
            _ => return unsupported("a splat or an index after a dot"),
        };
        let found = match (value, &key) {
            (Value::Object(mut members), _) => members.remove(&text(&key)?),
            (Value::List(items), Value::Number(_)) => {
                items.into_iter().nth(functions::count(&key)?)
            }
            (Value::List(_), _) => return unsupported("an index that is not a number"),
            // Go reads `1.e3` as one number.
            (Value::Number(_), _) => return unsupported("such a number"),
            _ => None,
        };
        found.ok_or(Stop::Invalid)
    }
}

/// Roughly how many bytes `value` takes, for the budget.
fn size(value: &Value) -> usize {
    let keys = value
        .entries()
        .into_iter()
        .flat_map(|entries| entries.keys())
        .map(String::len)
        .sum::<usize>();
    1 + keys + value.as_str().map_or(0, str::len) + value.children().map(size).sum::<usize>()
}
