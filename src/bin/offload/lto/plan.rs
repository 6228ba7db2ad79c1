use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use lto_import::{FileSource, Index, Plan, SymbolKind};
use serde_json::json;

/// Show what a module imports, and from where. This reads the index alone.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  offload lto plan m.o --index m.o.thinlto.bc --names")]
pub struct Args {
    /// The module, by the name that the linker was given.
    module: String,
    /// The module's index, from `ld.lld --thinlto-index-only`.
    #[arg(long, value_name = "FILE")]
    index: PathBuf,
    /// Open the sources too, for the names of the symbols: an index has only their hashes.
    #[arg(long)]
    names: bool,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let index = Index::read(&self.index)?;
        let plan = if self.names {
            index.plan_with_names(&self.module, &mut FileSource::new())?
        } else {
            index.plan(&self.module)?
        };
        let text =
            if self.json { as_json(&self.module, &plan) } else { as_text(&self.module, &plan)? };
        crate::text::print(&text)
    }
}

fn kind_name(kind: SymbolKind) -> &'static str {
    match kind {
        SymbolKind::Function => "function",
        SymbolKind::Variable => "variable",
        SymbolKind::Alias => "alias",
        _ => "symbol",
    }
}

fn as_text(module: &str, plan: &Plan) -> Result<String> {
    let mut text = String::new();
    if plan.sources().is_empty() {
        writeln!(text, "{module} imports nothing")?;
    }
    for source in plan.sources() {
        writeln!(text, "{}", source.name())?;
        for symbol in source.symbols() {
            let name = symbol.name().map_or_else(|| symbol.guid().to_string(), str::to_owned);
            writeln!(text, "  {:<8}  {name}", kind_name(symbol.kind()))?;
        }
    }
    Ok(text)
}

fn as_json(module: &str, plan: &Plan) -> String {
    let sources = plan.sources().iter().map(|source| {
        // A GUID is a string because many readers of JSON round numbers over 53 bits.
        let symbols = source.symbols().iter().map(|symbol| {
            json!({ "kind": kind_name(symbol.kind()), "guid": symbol.guid().to_string(), "name": symbol.name() })
        });
        json!({ "name": source.name(), "symbols": symbols.collect::<Vec<_>>() })
    });
    format!("{:#}\n", json!({ "module": module, "sources": sources.collect::<Vec<_>>() }))
}
