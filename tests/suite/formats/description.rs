//! The stored JSON has exactly the names and shapes that `fixtures/formats/2.txt` describes.
//!
//! The description is made from the core's source, which alone shows whether a name is spelled out or only happens to
//! match a Rust name. It holds no Rust name itself, so renaming code leaves it as it is.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use regex::Regex;
use syn::{Attribute, Fields, GenericArgument, Item, PathArguments, Type};

use super::assert_matches_fixture;

/// Each column that holds a type of the core, and that type.
const COLUMNS: [(&str, &str); 15] = [
    ("thread_parts.value", "StatePart"),
    ("threads.state", "SavedState"),
    ("outbox.write", "Write"),
    ("messages.state", "MessageState"),
    ("turns.outcome", "MessageState"),
    ("steps.step", "FinishedStep"),
    ("approvals.subject", "AskSubject"),
    ("approvals.closing", "CardOutcome"),
    ("receipts.way", "StopSource"),
    ("receipts.target", "StopCoverage"),
    ("receipts.result", "Receipt"),
    ("budget_marks.budget", "BudgetKey"),
    ("budget_marks.mark", "BudgetMark"),
    ("alerts.skipped", "SkipReason"),
    ("schedules.state", "Schedule"),
];

/// Writes the description of each stored type, at the first place where it is used.
#[derive(Default)]
struct Describer {
    /// The core's types that serde can read, by name.
    items: HashMap<String, Item>,
    /// What the ids that macros define are stored as.
    ids: HashMap<String, &'static str>,
    /// Where each type has been described.
    places: HashMap<String, String>,
    text: String,
}

impl Describer {
    fn read_folder(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                self.read_folder(&path);
            } else {
                self.read_file(&path);
            }
        }
    }

    fn read_file(&mut self, path: &Path) {
        let file = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap();
        file.items.into_iter().for_each(|item| self.read_item(item));
    }

    fn read_item(&mut self, item: Item) {
        let (name, attributes) = match &item {
            Item::Struct(item) => (item.ident.to_string(), &item.attrs),
            Item::Enum(item) => (item.ident.to_string(), &item.attrs),
            Item::Macro(item) => {
                let stored_as = match item.mac.path.require_ident().unwrap().to_string().as_str() {
                    "text_ids" => "text",
                    "numbered_ids" => "u32",
                    _ => return,
                };
                let names = item.mac.tokens.clone().into_iter().map(|token| token.to_string());
                return self.ids.extend(names.map(|name| (name, stored_as)));
            }
            _ => return,
        };
        // Such a type only crosses the link to a host, and `fixtures/link` holds its names.
        let is_never_stored = arguments(attributes, "serde").iter().any(|option| option.starts_with("rename_all"));
        if arguments(attributes, "derive").iter().any(|derived| derived == "Deserialize") && !is_never_stored {
            assert!(self.items.insert(name.clone(), item).is_none(), "two stored types are called {name}");
        }
    }

    /// Ends the current line with the type, and adds a line for each of its fields or variants.
    fn describe(&mut self, kind: &Type, place: &str) {
        let Type::Path(path) = kind else { panic!("{place} is a tuple or an array. Make it a struct") };
        let segment = path.path.segments.last().unwrap();
        let name = segment.ident.to_string();
        let PathArguments::AngleBracketed(generics) = &segment.arguments else {
            return self.describe_named(&name, place);
        };
        self.text += match name.as_str() {
            "Option" => " optional",
            "Vec" | "BTreeSet" | "VecDeque" => " list of",
            "Arc" | "Box" => "",
            _ => panic!("this test does not know how the {name} at {place} is stored"),
        };
        let GenericArgument::Type(inner) = &generics.args[0] else { panic!("{place} holds no type") };
        self.describe(inner, place);
    }

    fn describe_named(&mut self, name: &str, place: &str) {
        let plain = match name {
            "String" | "PathBuf" | "Zone" | "Cron" | "Day" => Some("text"),
            "Duration" => Some("{secs, nanos}"),
            "bool" | "u8" | "u32" | "u64" | "i32" | "i64" | "usize" => Some(name),
            _ => self.ids.get(name).copied(),
        };
        if let Some(plain) = plain {
            return writeln!(self.text, " {plain}").unwrap();
        }
        let item = self.items.get(name).cloned();
        let item =
            item.unwrap_or_else(|| panic!("{name}, at {place}, is no type of the core that derives Deserialize"));
        let earlier = self.places.get(name).cloned();
        self.places.entry(name.to_owned()).or_insert_with(|| place.to_owned());
        match (item, earlier) {
            (Item::Struct(item), _) if matches!(item.fields, Fields::Unnamed(_)) => {
                self.describe_fields(&item.fields, place)
            }
            (_, Some(earlier)) => writeln!(self.text, " like {earlier}").unwrap(),
            (Item::Struct(item), None) => {
                self.write_options(&item.attrs);
                self.describe_fields(&item.fields, place);
            }
            (Item::Enum(item), None) => {
                self.write_options(&item.attrs);
                self.text += " one of\n";
                let variants = item.variants.iter().map(|it| (stored_name(&it.attrs, &it.ident, name), it));
                for (stored_name, variant) in BTreeMap::from_iter(variants) {
                    let place = self.begin_line(place, &stored_name, &variant.attrs);
                    self.describe_fields(&variant.fields, &place);
                }
            }
            _ => unreachable!("only structs and enums are read"),
        }
    }

    fn describe_fields(&mut self, fields: &Fields, place: &str) {
        let stored: Vec<_> = fields.iter().filter(|field| !is_skipped(&field.attrs)).collect();
        match (fields, &stored[..]) {
            (_, []) => self.text += "\n",
            (Fields::Unnamed(_), [only]) => {
                self.write_options(&only.attrs);
                self.describe(&only.ty, place);
            }
            (Fields::Unnamed(_), _) => panic!("{place} has fields by position. Name them"),
            _ => {
                self.text += " fields\n";
                let fields = stored.iter().map(|it| (stored_name(&it.attrs, it.ident.as_ref().unwrap(), place), it));
                for (stored_name, field) in BTreeMap::from_iter(fields) {
                    let place = self.begin_line(place, &stored_name, &field.attrs);
                    self.describe(&field.ty, &place);
                }
            }
        }
    }

    /// Begins the line of a field or a variant, and gives its place.
    fn begin_line(&mut self, parent: &str, name: &str, attributes: &[Attribute]) -> String {
        write!(self.text, "{}{name}", "  ".repeat(parent.matches('.').count())).unwrap();
        self.write_options(attributes);
        format!("{parent}.{name}")
    }

    /// Writes what else serde is told, such as `default`.
    fn write_options(&mut self, attributes: &[Attribute]) {
        for option in arguments(attributes, "serde").iter().filter(|option| !option.starts_with("rename =")) {
            write!(self.text, " ({option})").unwrap();
        }
    }
}

/// The arguments of all the attributes with that name.
fn arguments(attributes: &[Attribute], name: &str) -> Vec<String> {
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    let lists: Vec<_> = lists.map(|attribute| attribute.meta.require_list().unwrap().tokens.to_string()).collect();
    lists.iter().flat_map(|list| list.split(',')).map(|argument| argument.trim().to_owned()).collect()
}

fn is_skipped(attributes: &[Attribute]) -> bool {
    arguments(attributes, "serde").iter().any(|option| option == "skip")
}

fn stored_name(attributes: &[Attribute], rust_name: &syn::Ident, owner: &str) -> String {
    let rename = Regex::new(r#"^rename = "([a-z_]+)"$"#).unwrap();
    let options = arguments(attributes, "serde");
    let name = options.iter().find_map(|option| rename.captures(option));
    name.unwrap_or_else(|| panic!("{rust_name} in {owner} needs #[serde(rename = \"a_snake_case_name\")]"))[1]
        .to_owned()
}

#[test]
fn every_stored_name_is_spelled_out_and_none_has_changed() {
    let mut describer = Describer::default();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    describer.read_folder(&source.join("conversation"));
    // The core stores a rule's permissions and a budget's period as the config has them.
    describer.read_file(&source.join("config/agent/mod.rs"));
    describer.read_file(&source.join("config/spending.rs"));
    describer.items.retain(|name, _| !name.ends_with("Section"));
    for (column, kind) in COLUMNS {
        write!(describer.text, "\n{column}").unwrap();
        describer.describe_named(kind, column);
    }
    let unreached: Vec<_> = describer.items.keys().filter(|name| !describer.places.contains_key(*name)).collect();
    assert!(unreached.is_empty(), "{unreached:?} derive Deserialize, and are in no column that this test knows");
    assert_matches_fixture("2.txt", describer.text.trim_start());
}
