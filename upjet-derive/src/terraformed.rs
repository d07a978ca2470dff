//! `#[derive(Terraformed)]`.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{
    Data, DeriveInput, Error, Expr, LitStr, Result, ext::IdentExt, meta::ParseNestedMeta,
    spanned::Spanned,
};

use crate::fields::{self, Field};

const EXPECTED: &str = "expected type, group, kind, plural, version, logical, persist_state, \
    settings or a hook: id, external_name, inject_config, custom_diff, late_init, observe, \
    connection_details, lookup";

/// What the attributes on the struct itself say.
#[derive(Default)]
struct Options {
    type_name: Option<LitStr>,
    setters: Vec<TokenStream>,
    adjust: Option<Expr>,
    hooks: Vec<TokenStream>,
}

pub(crate) fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let ident = &input.ident;
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(ident.span(), "a resource must be a struct"));
    };
    let mut options = Options::default();
    for attribute in input
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("upjet"))
    {
        attribute.parse_nested_meta(|meta| options.parse(&meta))?;
    }
    let fields = fields::parse(input, &data.fields)?;
    let Options {
        type_name,
        setters,
        adjust,
        hooks,
    } = options;
    let kind = ident.unraw().to_string();
    let type_name = type_name.map_or_else(|| kind.to_snake_case(), |name| name.value());
    let top_level = top_level_setters(&fields)?;
    let of_fields = fields::settings(&fields);
    let adjust = adjust.map(|function| {
        quote! {
            let adjust: fn(::upjet::Settings) -> ::upjet::Settings = #function;
            let settings = adjust(settings);
        }
    });
    let own_kind = (!fields.is_empty()).then(|| quote!(.kind(#kind)));
    let schema = (!fields.is_empty()).then(|| {
        let block = fields::block(input, &fields);
        quote! {
            fn schema() -> ::std::option::Option<::upjet::Block> {
                ::std::option::Option::Some(#block)
            }
        }
    });
    Ok(quote! {
        #[automatically_derived]
        impl ::upjet::Terraformed for #ident {
            const TYPE: &'static str = #type_name;

            fn settings() -> ::upjet::Settings {
                let settings = ::upjet::Settings::new() #own_kind #(#setters)* #top_level;
                let prefix = "";
                #of_fields
                #adjust
                settings
            }

            #schema
            #(#hooks)*
        }
    })
}

impl Options {
    fn parse(&mut self, meta: &ParseNestedMeta) -> Result<()> {
        let key = meta.path.require_ident()?;
        match key.to_string().as_str() {
            "type" => self.type_name = Some(meta.value()?.parse()?),
            "group" | "kind" | "plural" | "version" => {
                let name: LitStr = meta.value()?.parse()?;
                self.setters.push(quote!(.#key(#name)));
            }
            "logical" => self.setters.push(quote!(.logical(true))),
            "persist_state" => self.setters.push(quote!(.persist_state())),
            "settings" => self.adjust = Some(meta.value()?.parse()?),
            name => {
                let (parameters, returns) =
                    hook_signature(name).ok_or_else(|| meta.error(EXPECTED))?;
                let function: Expr = meta.value()?.parse()?;
                let span = function.span();
                let names: Vec<_> = (0..parameters.len())
                    .map(|at| quote::format_ident!("a{at}", span = span))
                    .collect();
                // Going through a function pointer gives a closure its parameter types.
                let call = quote_spanned! {span=>
                    let hook: fn(#(#parameters),*) -> _ = #function;
                    hook(#(#names),*)
                };
                self.hooks
                    .push(quote!(fn #key(#(#names: #parameters),*) -> #returns { #call }));
            }
        }
        Ok(())
    }
}

fn hook_signature(name: &str) -> Option<(Vec<TokenStream>, TokenStream)> {
    let value = quote!(&::upjet::Value);
    let value_mut = quote!(&mut ::upjet::Value);
    let done = quote!(::upjet::Result<()>);
    let text = quote!(::upjet::Result<::std::option::Option<::std::string::String>>);
    Some(match name {
        "id" => (vec![quote!(&str), value], text),
        "external_name" => (vec![value], text),
        "inject_config" => (vec![value_mut, quote!(&::upjet::Managed)], done),
        "custom_diff" => (
            vec![
                quote!(&mut ::std::vec::Vec<::upjet::Change>),
                value.clone(),
                value,
            ],
            done,
        ),
        "late_init" => (vec![quote!(&::upjet::Path), value], quote!(bool)),
        "observe" => (vec![value_mut], done),
        "connection_details" => (
            vec![value],
            quote!(::upjet::Result<::upjet::ConnectionDetails>),
        ),
        "lookup" => (
            vec![quote!(::upjet::Lookup)],
            quote!(impl ::std::future::Future<Output = #text> + ::std::marker::Send),
        ),
        _ => return None,
    })
}

fn top_level_setters(fields: &[Field]) -> Result<TokenStream> {
    let mut named = fields.iter().filter(|field| field.is("external_name"));
    let mut setters = match (named.next(), named.next()) {
        (_, Some(second)) => return Err(second.error("only one field can be the `external_name`")),
        (Some(field @ Field { name, .. }), None) if field.is("computed") => {
            quote!(.external_name(::upjet::ExternalName::attribute(#name)))
        }
        (Some(Field { name, .. }), None) => {
            quote!(.external_name(::upjet::ExternalName::argument(#name)))
        }
        (None, None) => quote!(),
    };
    for Field { name, default, .. } in fields {
        setters.extend(
            default
                .iter()
                .map(|value| quote!(.default_value(#name, #value))),
        );
    }
    Ok(setters)
}
