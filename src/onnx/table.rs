//! ONNX's part of docs/operators.md.

use std::collections::BTreeMap;

use super::ops::{FAMILIES, NEWEST_OPSET};

pub fn operator_table() -> String {
    let mut table = format!(
        "\n## ONNX\n\nThese run in [ONNX models](onnx.md) of opsets 7 to {NEWEST_OPSET}. A number in brackets is the first \
         opset, where that is later.\n\n| Family | Operators |\n|---|---|\n"
    );
    for family in FAMILIES.chunk_by(|first, second| first.0 == second.0) {
        let mut first_opsets = BTreeMap::new();
        for row in family.iter().flat_map(|(_, rows)| *rows) {
            let since = first_opsets.entry((row.domain, row.name)).or_insert(row.since);
            *since = row.since.min(*since);
        }
        let names = first_opsets.into_iter().map(|((domain, name), since)| match (domain, since) {
            ("", ..=7) => format!("`{name}`"),
            ("", _) => format!("`{name}` ({since})"),
            _ => format!("`{domain}.{name}`"),
        });
        table += &format!("| {} | {} |\n", family[0].0, Vec::from_iter(names).join(", "));
    }
    table
}
