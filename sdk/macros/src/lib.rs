//! The macros of `afterimage-sdk`, which documents them.

mod derive;
mod routine;

use proc_macro::TokenStream;
use syn::{DeriveInput, ItemFn, parse_macro_input};

#[proc_macro_derive(Row)]
pub fn derive_row(input: TokenStream) -> TokenStream {
    derive::row(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_derive(Columns)]
pub fn derive_columns(input: TokenStream) -> TokenStream {
    derive::columns(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_attribute]
pub fn routine(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let mut options = routine::Options::default();
    let parser = syn::meta::parser(|option| options.read(&option));
    parse_macro_input!(arguments with parser);
    let function = parse_macro_input!(input as ItemFn);
    let glue = routine::glue(&function, &options).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#function #glue).into()
}
