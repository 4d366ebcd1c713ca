//! How large and how deep the user's input may be. `docs/playbooks.md` lists the same numbers.

/// A YAML, inventory or template file, and any rendered text.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// A file that a task copies.
pub const MAX_FILE_BYTES: usize = 256 << 20;
/// Lists and maps within each other, groups within groups, folders within folders.
pub const MAX_NESTING: usize = 64;
/// The values that aliases may add to one YAML file.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
/// The hosts of one inventory, and so of one range.
pub const MAX_HOSTS: usize = 100_000;
/// The operators, filters and brackets of one expression.
pub const MAX_OPERATORS: usize = 200;
/// Brackets, `if` and `for` within each other in one template.
pub const MAX_TEMPLATE_NESTING: usize = 32;
/// The `elif` branches of one `if` and of those around it.
pub const MAX_BRANCHES: usize = 100;
/// Variables defined by other variables.
pub const MAX_VARIABLE_DEPTH: usize = 32;
/// The rounds of all the loops in one template.
pub const MAX_ROUNDS: usize = 10_000_000;
/// The numbers of one `range`. minijinja sets this one.
pub const MAX_RANGE: usize = 100_000;
/// The values in a list or a map that a template gives, at any depth.
pub const MAX_VALUES: usize = 10_000_000;
/// The steps back of one search by a regular expression. A search that finds nothing may take one for each byte.
pub const MAX_BACKTRACKS: usize = 20_000_000;
/// The templates evaluated, or the list items generated, for one value.
pub const MAX_EVALUATIONS: usize = 1_000_000;
/// Blocks, imports and roles within each other.
pub const MAX_IMPORT_DEPTH: usize = 32;
/// The plays, tasks, blocks and roles of a playbook, with imports expanded.
pub const MAX_ENTRIES: usize = 100_000;
/// The files that one template includes, imports and extends.
pub const MAX_INCLUDES: usize = 256;
