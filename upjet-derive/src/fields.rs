//! The fields of a struct, and the schema and settings that they stand for.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Attribute, DeriveInput, Error, Expr, ExprLit, Fields, Ident, Lit, LitStr, Meta, Result, Token,
    Type, ext::IdentExt, punctuated::Punctuated, spanned::Spanned,
};

const FLAGS: [&str; 7] = [
    "computed",
    "optional",
    "sensitive",
    "replace",
    "external_name",
    "ignore_changes",
    "json",
];
/// These would make what serde reads and writes differ from the schema.
const UNSUPPORTED_SERDE: [&str; 8] = [
    "alias",
    "default",
    "flatten",
    "rename_all",
    "skip_deserializing",
    "skip_serializing",
    "tag",
    "transparent",
];

pub(crate) struct Field {
    pub(crate) ident: Ident,
    pub(crate) name: String,
    pub(crate) default: Option<Expr>,
    ty: Type,
    description: String,
    flags: Vec<&'static str>,
    reference: Option<Type>,
    attribute: Option<LitStr>,
}

/// The fields that serde does not skip. Every faulty one is reported.
pub(crate) fn parse(input: &DeriveInput, fields: &Fields) -> Result<Vec<Field>> {
    if !input.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &input.generics,
            "a schema cannot have generic parameters",
        ));
    }
    serde_options(&input.attrs)?;
    let mut parsed = Vec::<Field>::new();
    let mut errors = Vec::new();
    for field in fields {
        match Field::parse(field) {
            Ok(Some(field)) if parsed.iter().any(|earlier| earlier.name == field.name) => {
                errors.push(
                    field.error(&format!("another field is already called `{}`", field.name)),
                );
            }
            Ok(field) => parsed.extend(field),
            Err(error) => errors.push(error),
        }
    }
    let combine = |mut all: Error, next| {
        all.combine(next);
        all
    };
    errors.into_iter().reduce(combine).map_or(Ok(parsed), Err)
}

/// An expression for the `Block` of `fields`.
pub(crate) fn block(input: &DeriveInput, fields: &[Field]) -> TokenStream {
    let description = description(&input.attrs);
    let names = fields.iter().map(|field| &field.name);
    let schemas = fields.iter().map(Field::schema);
    quote!(::upjet::Block::new().describe(#description) #(.field(#names, #schemas))*)
}

/// Statements that add what `fields` say to the variable `settings`, under the variable `prefix`.
pub(crate) fn settings(fields: &[Field]) -> TokenStream {
    fields.iter().map(Field::settings).collect()
}

impl Field {
    pub(crate) fn is(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub(crate) fn error(&self, message: &str) -> Error {
        Error::new(self.ident.span(), message)
    }

    fn parse(source: &syn::Field) -> Result<Option<Self>> {
        let ident = source
            .ident
            .clone()
            .ok_or_else(|| Error::new_spanned(source, "every field needs a name"))?;
        let mut field = Self {
            name: ident.unraw().to_string(),
            ident,
            default: None,
            ty: source.ty.clone(),
            description: description(&source.attrs),
            flags: Vec::new(),
            reference: None,
            attribute: None,
        };
        for option in serde_options(&source.attrs)? {
            if option.path().is_ident("skip") {
                return Ok(None);
            } else if option.path().is_ident("rename") {
                field.name = text(&option)
                    .ok_or_else(|| Error::new_spanned(option, "write `rename = \"name\"`"))?;
            }
        }
        for attribute in source
            .attrs
            .iter()
            .filter(|attribute| attribute.path().is_ident("upjet"))
        {
            attribute.parse_nested_meta(|meta| field.parse_option(&meta))?;
        }
        if let Some(message) = field.contradiction() {
            return Err(field.error(message));
        }
        Ok(Some(field))
    }

    fn parse_option(&mut self, meta: &syn::meta::ParseNestedMeta) -> Result<()> {
        match FLAGS.into_iter().find(|flag| meta.path.is_ident(flag)) {
            Some(flag) => self.flags.push(flag),
            None if meta.path.is_ident("reference") => {
                self.reference = Some(meta.value()?.parse()?)
            }
            None if meta.path.is_ident("attribute") => {
                self.attribute = Some(meta.value()?.parse()?)
            }
            None if meta.path.is_ident("default") => self.default = Some(meta.value()?.parse()?),
            None => {
                return Err(meta.error(format!(
                    "expected {}, reference, attribute or default",
                    FLAGS.join(", ")
                )));
            }
        }
        Ok(())
    }

    fn contradiction(&self) -> Option<&'static str> {
        let output = self.is("computed") && !self.is("optional");
        let named = self.is("external_name");
        let refers = self.reference.is_some();
        let default = self.default.is_some();
        let snake_case = self
            .name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let rules = [
            (
                !snake_case || self.name.is_empty(),
                "name the field in snake case; manifests spell it in camel case",
            ),
            (
                self.is("optional") && !self.is("computed"),
                "`optional` goes with `computed`; otherwise use an Option",
            ),
            (
                self.attribute.is_some() && !refers,
                "`attribute` goes with `reference = Kind`",
            ),
            (
                output && self.is("replace"),
                "a `computed` field is never changed by the user, so it cannot `replace`",
            ),
            (
                output && refers,
                "a `computed` field is never set by the user, so it cannot be a `reference`",
            ),
            (
                self.is("computed") && default,
                "a `computed` field cannot have a `default`",
            ),
            (
                self.is("sensitive") && refers,
                "a `sensitive` field comes from a Secret, so it cannot be a `reference`",
            ),
            (
                self.is("sensitive") && named,
                "the external name is public, so it cannot be `sensitive`",
            ),
            (
                named && (refers || default),
                "the external name comes from the object, not a `reference` or `default`",
            ),
        ];
        rules
            .into_iter()
            .find(|(broken, _)| *broken)
            .map(|(_, message)| message)
    }

    fn schema(&self) -> TokenStream {
        let Self {
            ty, description, ..
        } = self;
        // An unsupported type is then reported at the type.
        let base = quote_spanned!(ty.span()=> <#ty as ::upjet::Attribute>::field());
        let computed = self.is("computed");
        let optional = self.is("optional") || self.default.is_some();
        let edits = [
            (
                computed || optional,
                quote! {
                    field.required = false;
                    field.optional = #optional;
                    field.computed = #computed
                },
            ),
            (self.is("sensitive"), quote!(field.sensitive = true)),
            (
                self.is("replace") || self.is("external_name") && !computed,
                quote!(field.replaces = true),
            ),
            (
                !description.is_empty(),
                quote!(field.description = #description.into()),
            ),
        ];
        let edits: Vec<_> = edits
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, edit)| edit)
            .collect();
        if edits.is_empty() {
            base
        } else {
            quote!({ let mut field = #base; #(#edits;)* field })
        }
    }

    fn settings(&self) -> TokenStream {
        let Self { ty, name, .. } = self;
        let path = quote!(&::std::format!("{}{}", prefix, #name));
        let reference = self.reference.iter().map(|target| {
            let type_name = quote_spanned!(target.span()=> <#target as ::upjet::Terraformed>::TYPE);
            let attribute = self.attribute.iter();
            quote!(.reference(#path, ::upjet::Reference::to(#type_name) #(.attribute(#attribute))*))
        });
        let ignored = self
            .is("ignore_changes")
            .then(|| quote!(.ignore_changes(#path)));
        let json = self.is("json").then(|| quote!(.json_field(#path)));
        let add = quote_spanned!(ty.span()=> <#ty as ::upjet::Attribute>::add_settings);
        quote! {
            let inside = ::std::format!("{}{}.", prefix, #name);
            let settings = #add(settings, &inside) #(#reference)* #ignored #json;
        }
    }
}

fn serde_options(attributes: &[Attribute]) -> Result<Vec<Meta>> {
    let mut options = Vec::new();
    for attribute in attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("serde"))
    {
        options.extend(attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    for option in &options {
        if let Some(name) = UNSUPPORTED_SERDE
            .into_iter()
            .find(|name| option.path().is_ident(name))
        {
            let advice = if name == "default" {
                "; use `#[upjet(default = value)]` or an Option"
            } else {
                ""
            };
            return Err(Error::new_spanned(
                option,
                format!("a schema cannot follow serde's `{name}`{advice}"),
            ));
        }
    }
    Ok(options)
}

/// The doc comment, as one text.
pub(crate) fn description(attributes: &[Attribute]) -> String {
    let docs = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"));
    let lines: Vec<String> = docs.filter_map(|attribute| text(&attribute.meta)).collect();
    lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

fn text(option: &Meta) -> Option<String> {
    match &option.require_name_value().ok()?.value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}
