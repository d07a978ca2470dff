//! Follows Go code without running it, as far as it only names and combines constants.
//!
//! What cannot be followed becomes [`Term::Unknown`], so a caller never gets a guess.

use std::{collections::HashMap, rc::Rc};

use super::{packages::Names, syntax::Code};

/// These bound the work on code that recurses or nests without end.
const MAX_DEPTH: usize = 64;
const MAX_STEPS: usize = 200_000;
const MAX_TEXT_BYTES: usize = 1 << 16;

/// What an expression stands for.
#[derive(Clone, Default)]
pub(super) enum Term<'a> {
    #[default]
    Unknown,
    Text(Rc<str>),
    Bool(bool),
    /// A whole number, as it is written.
    Number(&'a str),
    /// A name from another module, such as `NameAsIdentifier`, without its package.
    Foreign(&'a str),
    Field(Rc<Term<'a>>, &'a str),
    Index(Rc<Term<'a>>, Rc<Term<'a>>),
    /// A call of a method, or of a function from another module.
    Call(&'a str, Rc<[Term<'a>]>),
    Joined(Rc<Term<'a>>, Rc<Term<'a>>),
    List(Rc<[Term<'a>]>),
    /// A map or a struct.
    Members(Rc<[(Term<'a>, Term<'a>)]>),
    /// One of two, depending on what is not known.
    Either(Rc<Term<'a>>, Rc<Term<'a>>),
    /// A struct whose field of this name was then assigned.
    Altered(Rc<Term<'a>>, &'a str),
    Function(Code<'a>, Rc<Scope<'a>>),
}

/// The names that a piece of code sees.
#[derive(Clone, Default)]
pub(super) struct Scope<'a> {
    pub package: &'a str,
    locals: HashMap<&'a str, Term<'a>>,
}

/// Something that the followed code does.
pub(super) struct Effect<'a> {
    /// What is assigned to; [`Term::Unknown`] for a call.
    pub target: Term<'a>,
    pub value: Term<'a>,
    /// The values of the `case` that it is in, in a switch on a field called `Source`.
    pub case: Vec<Term<'a>>,
    /// It may not happen.
    pub is_conditional: bool,
}

pub(super) struct Evaluator<'a> {
    names: &'a Names<'a>,
    pub effects: Vec<Effect<'a>>,
    case: Vec<Term<'a>>,
    /// The statement may not be reached, or the call that leads to it.
    is_conditional: bool,
    depth: usize,
    steps: usize,
}

/// One run of a function's body.
struct Frame<'a> {
    scope: Scope<'a>,
    returned: Option<Term<'a>>,
    /// The statement may not be reached.
    is_conditional: bool,
}

impl<'a> Term<'a> {
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// All that it can be, up to a number that no real code reaches.
    pub(super) fn options(&self) -> Vec<&Self> {
        let (mut open, mut options) = (vec![self], Vec::new());
        while let Some(term) = open.pop().filter(|_| options.len() < 1000) {
            match term {
                Self::Either(first, second) => open.extend([&**second, &**first]),
                _ => options.push(term),
            }
        }
        options
    }

    /// The names in a chain such as `spec.Credentials.Name`, outermost first.
    pub(super) fn field_names(&self) -> Vec<&'a str> {
        let (mut term, mut names) = (self, Vec::new());
        while let Self::Field(inner, name) = term {
            names.push(*name);
            term = inner;
        }
        names.reverse();
        names
    }

    fn or(earlier: Option<Self>, later: Self) -> Self {
        match earlier {
            Some(earlier) => Self::Either(earlier.into(), later.into()),
            None => later,
        }
    }
}

impl<'a> Scope<'a> {
    pub(super) fn of(package: &'a str) -> Self {
        Self {
            package,
            locals: HashMap::new(),
        }
    }

    fn alter(&mut self, local: &str, field: &'a str) {
        if let Some(term) = self.locals.get_mut(local)
            && !matches!(term, Term::Unknown | Term::Field(..) | Term::Members(_))
        {
            *term = Term::Altered(std::mem::take(term).into(), field);
        }
    }

    /// A call may change any part of a variable that it gets a pointer to.
    fn alter_what_is_lent_to(&mut self, call: Code<'a>) {
        let arguments = call.field("arguments").map(Code::children);
        for argument in arguments.unwrap_or_default() {
            if let Some(local) = argument.text().strip_prefix('&') {
                self.alter(local, "*");
            }
        }
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(names: &'a Names<'a>) -> Self {
        Self {
            names,
            effects: Vec::new(),
            case: Vec::new(),
            is_conditional: false,
            depth: 0,
            steps: 0,
        }
    }

    /// What a package's constant, variable or function stands for.
    pub(super) fn global(&mut self, package: &str, name: &str) -> Term<'a> {
        let Some((package, code)) = self.names.find(package, name) else {
            return Term::Unknown;
        };
        let scope = Scope::of(package);
        match code.field("value") {
            Some(value) => self.expression(value, &scope),
            None if code.field("body").is_some() => Term::Function(code, scope.into()),
            None => Term::Unknown,
        }
    }

    /// What `function` returns. What it does is added to the effects.
    pub(super) fn call(&mut self, function: &Term<'a>, arguments: &[Term<'a>]) -> Term<'a> {
        let Term::Function(code, scope) = function else {
            return Term::Unknown;
        };
        let mut scope = (**scope).clone();
        let mut arguments = arguments.iter().cloned();
        for parameter in code
            .field("parameters")
            .map(Code::children)
            .unwrap_or_default()
        {
            for name in parameter.fields("name") {
                let value = match parameter.kind() {
                    "variadic_parameter_declaration" => Term::List(arguments.by_ref().collect()),
                    _ => arguments.next().unwrap_or_default(),
                };
                scope.locals.insert(name.text(), value);
            }
        }
        let mut frame = Frame {
            scope,
            returned: None,
            is_conditional: false,
        };
        if let Some(body) = code.field("body") {
            self.statement(body, &mut frame);
        }
        frame.returned.unwrap_or_default()
    }

    pub(super) fn expression(&mut self, code: Code<'a>, scope: &Scope<'a>) -> Term<'a> {
        self.bounded(|this| this.try_expression(code, scope))
            .unwrap_or_default()
    }

    fn bounded<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps += 1;
        if self.depth >= MAX_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn try_expression(&mut self, code: Code<'a>, scope: &Scope<'a>) -> Option<Term<'a>> {
        let mut part = |name| Some(self.expression(code.field(name)?, scope));
        Some(match code.kind() {
            "interpreted_string_literal" | "raw_string_literal" => {
                Term::Text(code.string()?.into())
            }
            "true" | "false" => Term::Bool(code.kind() == "true"),
            "int_literal" => Term::Number(code.text()),
            "identifier" => match scope.locals.get(code.text()) {
                Some(local) => local.clone(),
                None => self.global(scope.package, code.text()),
            },
            "unary_expression" if matches!(code.text_of("operator"), "*" | "&") => part("operand")?,
            "type_assertion_expression" => part("operand")?,
            "index_expression" => Term::Index(part("operand")?.into(), part("index")?.into()),
            "binary_expression" if code.text_of("operator") == "+" => {
                join(part("left")?, part("right")?)
            }
            "binary_expression" if code.text_of("operator") == "-" => {
                Term::Call("-", [part("left")?, part("right")?].into())
            }
            "composite_literal" => part("body")?,
            "literal_value" => self.literal(code, scope),
            "expression_list" | "literal_element" | "parenthesized_expression" => {
                self.expression(*code.children().first()?, scope)
            }
            "func_literal" => Term::Function(code, scope.clone().into()),
            "selector_expression" => self.selector(code, scope)?,
            "call_expression" => self.call_expression(code, scope)?,
            _ => return None,
        })
    }

    fn selector(&mut self, code: Code<'a>, scope: &Scope<'a>) -> Option<Term<'a>> {
        let (operand, name) = (code.field("operand")?, code.text_of("field"));
        let import = code.file.imports.get(operand.text());
        let Some(import) = import.filter(|_| !scope.locals.contains_key(operand.text())) else {
            return Some(Term::Field(self.expression(operand, scope).into(), name));
        };
        Some(match self.names.module.folder_of(import) {
            Some(package) => self.global(package, name),
            None => Term::Foreign(name),
        })
    }

    fn literal(&mut self, code: Code<'a>, scope: &Scope<'a>) -> Term<'a> {
        let (mut items, mut members) = (Vec::new(), Vec::new());
        for element in code.children() {
            match element.children()[..] {
                [key, value] if element.kind() == "keyed_element" => {
                    let name = match self.expression(key, scope) {
                        name @ Term::Text(_) => name,
                        // It is the name of a struct's field.
                        _ => Term::Foreign(key.text()),
                    };
                    members.push((name, self.expression(value, scope)));
                }
                _ => items.push(self.expression(element, scope)),
            }
        }
        if items.is_empty() {
            Term::Members(members.into())
        } else {
            Term::List(items.into())
        }
    }

    fn call_expression(&mut self, code: Code<'a>, scope: &Scope<'a>) -> Option<Term<'a>> {
        let callee = code.field("function")?;
        let arguments = code.field("arguments")?.children().into_iter();
        let arguments: Rc<[_]> = arguments.map(|it| self.expression(it, scope)).collect();
        let function = self.expression(callee, scope);
        let name = match &function {
            Term::Foreign(name) | Term::Field(_, name) | Term::Call(name, _) => name,
            _ => callee.text(),
        };
        let call = Term::Call(name, arguments.clone());
        self.effects.push(Effect {
            target: Term::Unknown,
            value: call.clone(),
            case: self.case.clone(),
            is_conditional: self.is_conditional,
        });
        Some(match (name, &arguments[..]) {
            _ if matches!(function, Term::Function(..)) => self.call(&function, &arguments),
            ("string", [value]) => value.clone(),
            ("Sprintf", [Term::Text(format), values @ ..]) => format_text(format, values)?,
            _ => call,
        })
    }

    fn statement(&mut self, code: Code<'a>, frame: &mut Frame<'a>) {
        self.bounded(|this| this.try_statement(code, frame));
    }

    fn try_statement(&mut self, code: Code<'a>, frame: &mut Frame<'a>) -> Option<()> {
        match code.kind() {
            "block" | "statement_list" | "var_declaration" | "const_declaration" => {
                for inner in code.children() {
                    self.statement(inner, frame);
                }
            }
            "short_var_declaration" | "assignment_statement" | "var_spec" | "const_spec" => {
                self.assignment(code, frame);
            }
            "expression_statement" => {
                let expression = *code.children().first()?;
                self.expression(expression, &frame.scope);
                frame.scope.alter_what_is_lent_to(expression);
            }
            "return_statement" => {
                let value = self.expression(*code.children().first()?, &frame.scope);
                frame.returned = Some(Term::or(frame.returned.take(), value));
            }
            "if_statement" => {
                self.branch(code.field("initializer"), frame, false);
                let condition = self.expression(code.field("condition")?, &frame.scope);
                let is_open = !matches!(condition, Term::Bool(_));
                for (name, skipped_by) in [("consequence", false), ("alternative", true)] {
                    if !matches!(condition, Term::Bool(known) if known == skipped_by) {
                        self.branch(code.field(name), frame, is_open);
                    }
                }
            }
            "for_statement" => {
                let range = code
                    .children()
                    .into_iter()
                    .find(|it| it.kind() == "range_clause");
                self.bind_range(range, &mut frame.scope);
                self.branch(code.field("body"), frame, true);
            }
            "expression_switch_statement" | "type_switch_statement" => self.switch(code, frame),
            _ => {}
        }
        Some(())
    }

    fn branch(&mut self, code: Option<Code<'a>>, frame: &mut Frame<'a>, is_conditional: bool) {
        let before = (frame.is_conditional, self.is_conditional);
        frame.is_conditional |= is_conditional;
        self.is_conditional |= is_conditional;
        if let Some(code) = code {
            self.statement(code, frame);
        }
        (frame.is_conditional, self.is_conditional) = before;
    }

    fn bind_range(&mut self, range: Option<Code<'a>>, scope: &mut Scope<'a>) -> Option<()> {
        let names = range?.field("left")?.children();
        let item = match self.expression(range?.field("right")?, scope) {
            Term::List(items) => items
                .iter()
                .fold(None, |all, it| Some(Term::or(all, it.clone()))),
            _ => None,
        };
        let values = [Term::Unknown, item.unwrap_or_default()];
        scope
            .locals
            .extend(names.into_iter().map(Code::text).zip(values));
        Some(())
    }

    fn switch(&mut self, code: Code<'a>, frame: &mut Frame<'a>) {
        let is_on_source = code.text_of("value").ends_with(".Source");
        for case in code
            .children()
            .into_iter()
            .filter(|it| it.kind().ends_with("_case"))
        {
            let outer = self.case.clone();
            if is_on_source {
                let values = case.field("value").map(Code::children).unwrap_or_default();
                self.case = values
                    .into_iter()
                    .map(|it| self.expression(it, &frame.scope))
                    .collect();
            }
            for inner in case.children() {
                self.branch(Some(inner), frame, true);
            }
            self.case = outer;
        }
    }

    fn assignment(&mut self, code: Code<'a>, frame: &mut Frame<'a>) {
        let targets = code
            .field("left")
            .map_or_else(|| code.fields("name"), Code::children);
        let values = code.field("right").or(code.field("value"));
        let mut values = values.map(Code::children).unwrap_or_default().into_iter();
        let operator = code.text_of("operator");
        for target in targets {
            let value = values.next().map(|expression| {
                let value = self.expression(expression, &frame.scope);
                frame.scope.alter_what_is_lent_to(expression);
                value
            });
            let value = value
                .filter(|_| matches!(operator, "" | "="))
                .unwrap_or_default();
            if target.kind() == "identifier" {
                let earlier = frame.scope.locals.remove(target.text());
                let earlier = earlier.filter(|_| frame.is_conditional && !operator.is_empty());
                frame
                    .scope
                    .locals
                    .insert(target.text(), Term::or(earlier, value));
                continue;
            }
            let assigned = self.expression(target, &frame.scope);
            let mut names = target.text().split(['.', '[']);
            if let (Some(local), Some(field)) = (names.next(), names.next()) {
                frame.scope.alter(local, field);
            }
            self.effects.push(Effect {
                target: assigned,
                value,
                case: self.case.clone(),
                is_conditional: self.is_conditional,
            });
        }
    }
}

fn join<'a>(left: Term<'a>, right: Term<'a>) -> Term<'a> {
    match (left.text(), right.text()) {
        (Some(left), Some(right)) if left.len() + right.len() > MAX_TEXT_BYTES => Term::Unknown,
        (Some(left), Some(right)) => Term::Text(format!("{left}{right}").into()),
        (Some(""), _) => right,
        (_, Some("")) => left,
        _ => Term::Joined(left.into(), right.into()),
    }
}

/// `fmt.Sprintf`, for a format whose only verb is `%s`.
fn format_text<'a>(format: &str, values: &[Term<'a>]) -> Option<Term<'a>> {
    let pieces: Vec<_> = format.split("%s").collect();
    if pieces.len() != values.len() + 1 || pieces.iter().any(|piece| piece.contains('%')) {
        return None;
    }
    let text = |piece: &str| Term::Text(piece.into());
    let rest = values.iter().zip(&pieces[1..]);
    Some(rest.fold(text(pieces[0]), |all, (value, piece)| {
        join(join(all, value.clone()), text(piece))
    }))
}
