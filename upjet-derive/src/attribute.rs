//! `#[derive(Attribute)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Result};

use crate::fields;

pub(crate) fn expand(input: &DeriveInput) -> Result<TokenStream> {
    if let Some(attribute) = input
        .attrs
        .iter()
        .find(|attribute| attribute.path().is_ident("upjet"))
    {
        return Err(Error::new_spanned(
            attribute,
            "only a `Terraformed` struct has settings; put this on a field",
        ));
    }
    let methods = match &input.data {
        Data::Struct(data) => for_struct(input, &data.fields)?,
        Data::Enum(data) => for_enum(input, data)?,
        Data::Union(_) => {
            return Err(Error::new(
                input.ident.span(),
                "expected a struct or an enum",
            ));
        }
    };
    let ident = &input.ident;
    Ok(quote!(#[automatically_derived] impl ::upjet::Attribute for #ident { #methods }))
}

fn for_struct(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    let fields = fields::parse(input, fields)?;
    if let Some(field) = fields
        .iter()
        .find(|field| field.is("external_name") || field.default.is_some())
    {
        return Err(field
            .error("only a field of the resource itself can have `external_name` or `default`"));
    }
    let block = fields::block(input, &fields);
    let settings = fields::settings(&fields);
    let description = fields::description(&input.attrs);
    Ok(quote! {
        fn field() -> ::upjet::Field {
            let nested = ::upjet::model::Nested::new(::upjet::model::Nesting::Single, #block);
            let shape = ::upjet::model::Shape::Attributes(nested);
            ::upjet::Field::required(shape).describe(#description)
        }

        fn add_settings(settings: ::upjet::Settings, prefix: &str) -> ::upjet::Settings {
            #settings
            settings
        }
    })
}

fn for_enum(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    if let Some(variant) = data
        .variants
        .iter()
        .find(|variant| !matches!(variant.fields, Fields::Unit))
    {
        return Err(Error::new(
            variant.ident.span(),
            "an enum is a string in manifests, so a variant cannot hold data",
        ));
    }
    let description = fields::description(&input.attrs);
    Ok(quote! {
        fn field() -> ::upjet::Field {
            ::upjet::Field::required(::upjet::Type::String).describe(#description)
        }
    })
}
