//! Shows paths in steps and cards relative to the working folder, where that changes no meaning.

use std::path::{Component, Path};

use crate::conversation::agent::{Ask, AskSubject};

/// Programs to which a relative path means the same as the absolute one. `ln` and `git -C` are not among them.
const PLAIN_PROGRAMS: [&str; 16] =
    ["cat", "cp", "diff", "find", "grep", "head", "ls", "mkdir", "mv", "nl", "rg", "rm", "sed", "tail", "touch", "wc"];
/// What comes before a file's name in the header of a unified diff.
const DIFF_HEADERS: [&str; 3] = ["--- ", "+++ ", "Index: "];
/// The same in a patch of Codex's, where no line of content can begin like this.
const PATCH_HEADERS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// The path from `folder` to `path`, if that lies inside it. A relative `path` is taken to start there.
pub fn inside(path: &Path, folder: &Path) -> Option<String> {
    let mut names = Vec::new();
    for part in path.strip_prefix(folder).unwrap_or(path).components() {
        match part {
            Component::Normal(name) => names.push(name.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(if names.is_empty() { ".".to_owned() } else { names.join("/") })
}

/// Shortens a tool's title, such as "Read: /work/a.rs", or a single command of a program that only takes files.
pub fn shorten_step(step: &mut String, folder: &Path) {
    let first_word = step.split(' ').next().unwrap_or_default();
    let is_title = first_word.starts_with(|c: char| c.is_ascii_uppercase())
        && first_word.trim_end_matches(':').chars().all(|c| c.is_ascii_alphabetic());
    let is_plain_command = PLAIN_PROGRAMS.contains(&first_word) && !step.contains([';', '&', '|', '(', '`', '\n']);
    if !is_title && !is_plain_command {
        return;
    }
    // In quotation marks, a path may be part of a pattern or a script.
    let mut is_quoted = false;
    let mut words = Vec::new();
    for word in step.split(' ') {
        let relative = if word.starts_with('/') && !is_quoted { inside(Path::new(word), folder) } else { None };
        words.push(match relative {
            Some(relative) if !relative.starts_with(['-', '~', '#']) => relative,
            _ => word.to_owned(),
        });
        is_quoted ^= word.matches(['\'', '"']).count() % 2 == 1;
    }
    *step = words.join(" ");
}

/// Shortens the names of the files in a diff. A command and a tool's input are approved exactly as they are.
pub fn shorten_ask(ask: &mut Ask, folder: &Path) {
    let AskSubject::Diff(diff) = &mut ask.subject else { return };
    let mut shortened = String::with_capacity(diff.len());
    // A line of content can look like a header, so each header counts only once, and only for a file of this ask.
    let mut seen = Vec::new();
    for line in diff.split_inclusive('\n') {
        let header = line.trim_end_matches('\n');
        let split = |start: &'static str| Some((start, Path::new(header.strip_prefix(start)?)));
        let named = match DIFF_HEADERS.into_iter().find_map(split) {
            Some((start, file)) if ask.files.iter().any(|known| known == file) && !seen.contains(&header) => {
                seen.push(header);
                Some((start, file))
            }
            _ => PATCH_HEADERS.into_iter().find_map(split),
        };
        match named.and_then(|(start, file)| Some((start, inside(file, folder)?))) {
            Some((start, relative)) => shortened.extend([start, &relative, &line[header.len()..]]),
            None => shortened.push_str(line),
        }
    }
    *diff = shortened;
}
