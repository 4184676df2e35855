//! `#[derive(Row)]` and `#[derive(Columns)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Fields, Ident, Result, Type};

/// A struct's fields: as Rust names them, as Afterimage does, and their types.
fn fields(input: &DeriveInput) -> Result<(Vec<&Ident>, Vec<String>, Vec<&Type>)> {
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "only a struct with named fields can be a row"));
    };
    if input.generics.params.len() > input.generics.lifetimes().count().min(1) {
        return Err(Error::new_spanned(&input.generics, "a row can have one lifetime, and no other parameters"));
    }
    let idents: Vec<&Ident> = fields.named.iter().filter_map(|field| field.ident.as_ref()).collect();
    let names = idents.iter().map(|ident| ident.unraw().to_string()).collect();
    Ok((idents, names, fields.named.iter().map(|field| &field.ty).collect()))
}

pub fn row(input: &DeriveInput) -> Result<TokenStream> {
    let (idents, names, types) = fields(input)?;
    let (name, generics, sdk) = (&input.ident, &input.generics, quote!(::afterimage_sdk));
    let own_lifetime = generics.lifetimes().next().map(|parameter| &parameter.lifetime);
    let lifetime = own_lifetime.map_or_else(|| quote!('packet), |lifetime| quote!(#lifetime));
    let positions: Vec<usize> = (0..idents.len()).collect();
    Ok(quote! {
        impl #generics #sdk::runtime::Row for #name #generics {
            fn fields() -> ::std::vec::Vec<#sdk::wire::Field> {
                ::std::vec![#(#sdk::runtime::field::<#types>(#names)),*]
            }

            #[inline]
            fn write(&self, columns: &mut [#sdk::wire::Column]) {
                #(#sdk::runtime::Value::write(&self.#idents, &mut columns[#positions]);)*
            }
        }

        impl<#lifetime> #sdk::runtime::ReadRow<#lifetime> for #name #generics {
            #[inline]
            fn read(columns: &#lifetime [#sdk::wire::Column], row: usize) -> #sdk::Result<Self> {
                ::std::result::Result::Ok(Self { #(#idents: #sdk::runtime::read_field(&columns[#positions], row)?),* })
            }
        }
    })
}

pub fn columns(input: &DeriveInput) -> Result<TokenStream> {
    let (idents, names, types) = fields(input)?;
    let (name, sdk) = (&input.ident, quote!(::afterimage_sdk));
    Ok(quote! {
        impl #sdk::runtime::Columns for #name {
            fn fields() -> ::std::vec::Vec<#sdk::wire::Field> {
                ::std::vec![#(<#types as #sdk::runtime::IsColumn>::field(#names)),*]
            }

            fn into_columns(self) -> #sdk::Result<::std::vec::Vec<#sdk::wire::Column>> {
                ::std::result::Result::Ok(::std::vec![#(#sdk::runtime::IsColumn::named(self.#idents, #names)),*])
            }
        }

        impl #sdk::runtime::FromColumns for #name {
            fn from_columns(columns: ::std::vec::Vec<#sdk::wire::Column>) -> Self {
                let columns = &mut columns.into_iter();
                Self { #(#idents: #sdk::runtime::IsColumn::take(columns)),* }
            }
        }
    })
}
