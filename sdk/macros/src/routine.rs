//! `#[routine]`: describes a function to Afterimage, and calls it for a packet.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Error, Expr, FnArg, ItemFn, Lit, LitStr, Meta, Pat, PatType, Result, ReturnType, Type};

#[derive(Default)]
pub struct Options {
    role: Role,
    independent: bool,
    needs: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Role {
    #[default]
    Rows,
    Field,
    Filter,
    Program,
    Convention,
}

impl Options {
    pub fn read(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        match option.path.get_ident().map(ToString::to_string).as_deref() {
            Some("field") => self.role = Role::Field,
            Some("filter") => self.role = Role::Filter,
            Some("program") => self.role = Role::Program,
            Some("convention") => self.role = Role::Convention,
            Some("independent") => self.independent = true,
            Some("needs") => {
                self.needs.extend(option.value()?.parse::<LitStr>()?.value().split_whitespace().map(String::from))
            }
            _ => {
                return Err(
                    option.error("choose from `field`, `filter`, `program`, `convention`, `independent` and `needs`")
                );
            }
        }
        Ok(())
    }
}

/// A function's arguments, sorted by what they are.
#[derive(Default)]
struct Arguments<'a> {
    /// What to pass for each.
    passed: Vec<TokenStream>,
    /// The statements that make what is passed.
    made: Vec<TokenStream>,
    rows: Option<&'a Type>,
    values: Vec<&'a PatType>,
    parameters: Option<&'a Type>,
    sees_request: bool,
}

impl<'a> Arguments<'a> {
    fn sort(function: &'a ItemFn, role: Role) -> Result<Self> {
        let mut sorted = Self::default();
        for (position, argument) in function.sig.inputs.iter().enumerate() {
            let FnArg::Typed(argument) = argument else {
                return Err(Error::new_spanned(argument, "a routine takes no `self`"));
            };
            let referred = if let Type::Reference(reference) = &*argument.ty { Some(&*reference.elem) } else { None };
            let is = |name: &str| matches!(referred, Some(Type::Path(to)) if to.path.segments.last().is_some_and(|last| last.ident == name));
            let (passed, made) = if is("Host") {
                (quote!(&runtime::host()), quote!())
            } else if is("Request") {
                sorted.sees_request = true;
                (quote!(&__request), quote!(let __request = runtime::request(&__call)?;))
            } else if position == 0 && matches!(role, Role::Rows | Role::Convention) {
                sorted.rows = Some(&argument.ty);
                (quote!(__input), quote!())
            } else if role == Role::Field && (referred.is_none() || is("str")) {
                let value = format_ident!("__value{}", sorted.values.len());
                sorted.values.push(argument);
                (quote!(#value), quote!())
            } else if referred.is_some() && sorted.parameters.is_none() {
                sorted.parameters = referred;
                (quote!(&__parameters), quote!(let __parameters = runtime::parameters(&__call.parameters)?;))
            } else {
                return Err(Error::new_spanned(
                    argument,
                    "expected `&Request`, `&Host`, or one reference to a struct of parameters",
                ));
            };
            sorted.passed.push(passed);
            sorted.made.push(made);
        }
        if sorted.rows.is_none() && matches!(role, Role::Rows | Role::Convention) {
            return Err(Error::new_spanned(
                &function.sig,
                "a routine's first argument is its row, its rows or its columns",
            ));
        }
        Ok(sorted)
    }
}

/// What differs between the forms of a routine.
struct Form {
    reads: TokenStream,
    writes: TokenStream,
    yields: TokenStream,
    independent: bool,
    run: TokenStream,
}

impl Form {
    /// A form whose results are of the type `result`, which implements `Yield`.
    fn of_rows(reads: TokenStream, result: &TokenStream, independent: bool, run: TokenStream) -> Self {
        let writes = quote!(<<#result as runtime::Yield>::Row as runtime::Row>::fields());
        Self { reads, writes, yields: quote!(<#result as runtime::Yield>::YIELDS), independent, run }
    }

    fn row_wise(row: &TokenStream, returns: &TokenStream, call: &TokenStream) -> Self {
        let run = quote! {
            runtime::each_row::<<#returns as runtime::Yield>::Row>(&__call.input, |__results, __row| {
                let __input: &#row = &runtime::ReadRow::read(&__call.input.columns, __row)?;
                runtime::Yield::add_to(#call, __results, __row)
            })
        };
        Self::of_rows(quote!(<#row as runtime::Row>::fields()), returns, true, run)
    }

    fn packet_wise(row: &Type, returns: &TokenStream, call: &TokenStream) -> Self {
        let each = quote!(<#returns as runtime::YieldEach>::Each);
        let run = quote! {
            let mut __packet = runtime::Packet::read::<<#each as runtime::Yield>::Row>(&__call.input)?;
            let __input = &__packet.take_rows();
            __packet.finish(#call)
        };
        Self::of_rows(quote!(<#row as runtime::Row>::fields()), &each, false, run)
    }

    fn column_wise(columns: &Type, returns: &TokenStream, call: &TokenStream) -> Self {
        let run = quote! {
            let __input = runtime::FromColumns::from_columns(__call.input.columns);
            runtime::from_columns(__call.input.rows, #call)
        };
        let (reads, writes) =
            (quote!(<#columns as runtime::Columns>::fields()), quote!(<#returns as runtime::Columns>::fields()));
        Self { reads, writes, yields: quote!(wire::Yields::One), independent: false, run }
    }

    fn field(arguments: &[&PatType], returns: &TokenStream, call: &TokenStream) -> Self {
        let name = |argument: &&PatType| {
            if let Pat::Ident(name) = &*argument.pat { name.ident.unraw().to_string() } else { "_".into() }
        };
        let (names, types) = (arguments.iter().map(name), arguments.iter().map(|argument| &argument.ty));
        let positions = 0..arguments.len();
        let values = positions.clone().map(|position| format_ident!("__value{position}"));
        let single = quote!(runtime::Single<<#returns as runtime::YieldValue>::Value>);
        let run = quote! {
            runtime::each_row::<#single>(&__call.input, |__results, __row| {
                let __value = match (#(runtime::argument(&__call.input.columns[#positions], __row)?,)*) {
                    (#(Some(#values),)*) => Some(runtime::YieldValue::value(#call)?),
                    #[allow(unreachable_patterns)]
                    _ => None,
                };
                runtime::Yield::add_to(runtime::Single(__value), __results, __row)
            })
        };
        Self::of_rows(quote!(::std::vec![#(runtime::field::<#types>(#names)),*]), &single, true, run)
    }
}

pub fn glue(function: &ItemFn, options: &Options) -> Result<TokenStream> {
    let (name, visibility) = (&function.sig.ident, &function.vis);
    let Arguments { passed, made, rows, values, parameters, sees_request } = Arguments::sort(function, options.role)?;
    let call = quote!(#name(#(#passed),*));
    let returns = match &function.sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, returns) => without_lifetimes(quote!(#returns)),
    };
    let rows = rows.map(|rows| syn::parse2::<Type>(without_lifetimes(quote!(#rows)))).transpose()?;
    let Form { reads, writes, yields, independent, run } = match &rows {
        None if options.role == Role::Field => Form::field(&values, &returns, &call),
        None => Form::row_wise(&quote!(()), &returns, &call),
        Some(Type::Reference(reference)) => match &*reference.elem {
            Type::Slice(slice) => Form::packet_wise(&slice.elem, &returns, &call),
            row => Form::row_wise(&quote!(#row), &returns, &call),
        },
        Some(columns) => Form::column_wise(columns, &returns, &call),
    };
    let parameters = parameters.map_or_else(|| quote!(()), |parameters| quote!(#parameters));
    let (reads, parameters) = (without_lifetimes(reads), without_lifetimes(parameters));
    let (text, description, needs) = (name.unraw().to_string(), description(function), &options.needs);
    let (role, independent) = (format_ident!("{}", format!("{:?}", options.role)), independent || options.independent);
    Ok(quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #visibility struct #name {}

        const _: () = {
            use ::afterimage_sdk::{runtime, wire};

            impl runtime::Routine for #name {
                fn describe() -> wire::Routine {
                    wire::Routine {
                        name: #text.into(),
                        description: #description.into(),
                        role: wire::Role::#role,
                        reads: #reads,
                        writes: #writes,
                        parameters: <#parameters as runtime::Row>::fields(),
                        needs: ::std::vec![#(#needs.into()),*],
                        yields: #yields,
                        independent: #independent,
                        sees_request: #sees_request,
                    }
                }

                fn run(__call: wire::Call) -> ::afterimage_sdk::Result<wire::Output> {
                    #(#made)*
                    #run
                }
            }
        };
    })
}

/// The function's own lifetimes are not in scope in the glue, which lets the compiler infer them.
fn without_lifetimes(tokens: TokenStream) -> TokenStream {
    use proc_macro2::{Group, Ident, TokenTree};
    let mut after_tick = false;
    let replace = |token: TokenTree| {
        let is_tick = matches!(&token, TokenTree::Punct(sign) if sign.as_char() == '\'');
        match (std::mem::replace(&mut after_tick, is_tick), token) {
            (true, TokenTree::Ident(name)) => Ident::new("_", name.span()).into(),
            (_, TokenTree::Group(group)) => Group::new(group.delimiter(), without_lifetimes(group.stream())).into(),
            (_, other) => other,
        }
    };
    tokens.into_iter().map(replace).collect::<TokenStream>()
}

/// The first paragraph of the doc comment.
fn description(function: &ItemFn) -> String {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
