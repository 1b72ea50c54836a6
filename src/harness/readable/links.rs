//! Turns Markdown links to local files into code, and has the images among them uploaded.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};
use regex::Regex;

use super::paths::inside;
use crate::conversation::FILE_LINE_PREFIX;

/// How many linked images of one text are uploaded. The rest are named by their paths.
const MAX_UPLOADS: usize = 10;
const IMAGE_EXTENSIONS: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "svg"];
/// About how many bytes the parser gets at once. It needs many times its input in memory.
const SECTION_BYTES: usize = 64 << 10;
/// The largest section that is rewritten. One can end only at a blank line outside code.
const MAX_SECTION_BYTES: usize = 256 << 10;

/// `:12`, `:12:5`, `:12-20`, `#L12` or `#L12-L20`, at the end of a path.
static LINE_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(:[0-9]+([:-][0-9]+)?|#L[0-9]+(C[0-9]+)?(-L?[0-9]+(C[0-9]+)?)?)$").expect("the pattern is valid")
});

/// Rewrites the links in `text`. `uploaded` has the absolute paths of images that people have been given already.
pub fn rewrite(text: &str, folder: &Path, uploaded: &[PathBuf]) -> String {
    let uploaded = uploaded.iter().filter_map(|path| inside(path, folder)).collect();
    let mut rewriter = LinkRewriter { folder, uploaded, uploads: 0 };
    let mut rewritten = String::with_capacity(text.len());
    for section in sections(text) {
        let may_have_links = ["](", "]:", "<file:", FILE_LINE_PREFIX].iter().any(|sign| section.contains(sign));
        if may_have_links && section.len() <= MAX_SECTION_BYTES {
            apply(section, rewriter.edits(section), &mut rewritten);
        } else {
            rewritten.push_str(section);
        }
    }
    if rewritten.trim().is_empty() { text.to_owned() } else { rewritten }
}

/// Cuts a text at blank lines outside fenced code.
fn sections(text: &str) -> Vec<&str> {
    let mut sections = Vec::new();
    let mut section = 0..0;
    let mut open_fence = None;
    for line in text.split_inclusive('\n') {
        section.end += line.len();
        let line = line.trim();
        let fence = &line[..line.len() - line.trim_start_matches(['`', '~']).len()];
        match open_fence {
            Some(open) if fence == line && fence.starts_with(open) => open_fence = None,
            None if fence.len() >= 3 && !line[fence.len()..].contains('`') => open_fence = Some(fence),
            None if line.is_empty() && section.len() >= SECTION_BYTES => {
                sections.push(&text[section.clone()]);
                section.start = section.end;
            }
            _ => {}
        }
    }
    sections.push(&text[section]);
    sections
}

/// A replacement for one stretch of a text.
struct TextEdit {
    replaced: Range<usize>,
    text: String,
}

/// Appends `source` to `rewritten` with the edits made. An edit that overlaps an earlier one is skipped.
fn apply(source: &str, mut edits: Vec<TextEdit>, rewritten: &mut String) {
    edits.sort_by_key(|edit| (edit.replaced.start, edit.replaced.end));
    let mut copied = 0;
    for TextEdit { replaced, text } in edits {
        if replaced.start >= copied {
            rewritten.extend([&source[copied..replaced.start], &text]);
            copied = replaced.end;
        }
    }
    rewritten.push_str(&source[copied..]);
}

/// The file that a link leads to.
struct LinkedFile {
    /// Relative to the working folder, if the file is inside it.
    path: String,
    is_inside: bool,
    /// The place in the file, as the link gave it.
    lines: String,
}

impl LinkedFile {
    /// Reads a link's address. Returns `None` if it leads to no local file.
    fn read(url: &str, folder: &Path) -> Option<Self> {
        let (address, lines) = url.split_at(LINE_SUFFIX.find(url).map_or(url.len(), |lines| lines.start()));
        let path = match address.strip_prefix("file://").or(address.strip_prefix("file:")) {
            Some(path) => path.strip_prefix("localhost").unwrap_or(path),
            None if is_remote(address) => return None,
            None => address,
        };
        let path = percent_decode_str(path).decode_utf8_lossy();
        let relative = inside(Path::new(&*path), folder);
        Some(Self { is_inside: relative.is_some(), path: relative.unwrap_or(path.into()), lines: lines.to_owned() })
    }

    fn can_be_uploaded(&self) -> bool {
        let extension = Path::new(&self.path).extension().unwrap_or_default();
        let is_image = IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        is_image && self.is_inside && !self.path.contains(char::is_control)
    }

    /// Whether a link's label says no more than the path does.
    fn is_named_by(&self, label: &str, folder: &Path) -> bool {
        let Some(named) = Self::read(label.trim(), folder) else { return label.trim().is_empty() };
        Path::new(&self.path).ends_with(&named.path) && (named.lines.is_empty() || !self.lines.is_empty())
    }

    fn as_code(&self) -> String {
        let path = self.path.replace('`', "'").replace(char::is_control, " ");
        format!("`{path}{}`", self.lines)
    }
}

fn is_remote(address: &str) -> bool {
    let has_scheme = address.split('/').next().is_some_and(|first| first.contains(':'));
    let is_phone_number = address == "tel" || address == "sms";
    let is_on_the_web = address.starts_with("//") || address.starts_with("www.");
    address.is_empty() || address.starts_with('#') || has_scheme || is_phone_number || is_on_the_web
}

/// A link to a local file whose label is still being read.
struct OpenMarkdownLink {
    target: LinkedFile,
    source: Range<usize>,
    /// How many blocks and spans are open around it.
    depth: usize,
    /// The label without its markup.
    words: String,
    /// The label as it was written.
    label: Range<usize>,
}

impl OpenMarkdownLink {
    /// Opens the link or the image that is at `range` in `text`.
    fn new(target: LinkedFile, text: &str, range: Range<usize>, depth: usize) -> Self {
        let opening = if text[range.start..].starts_with('!') { "![" } else { "[" };
        let label_start = range.start + opening.len();
        Self { target, source: range, depth, words: String::new(), label: label_start..label_start }
    }
}

/// Finds the edits for one text, section by section.
struct LinkRewriter<'a> {
    folder: &'a Path,
    /// The relative paths of the files that are uploaded, so that none is uploaded twice.
    uploaded: HashSet<String>,
    /// How many uploads this text has caused.
    uploads: usize,
}

impl LinkRewriter<'_> {
    fn edits(&mut self, source: &str) -> Vec<TextEdit> {
        let mut edits = self.shorten_file_lines(source);
        let mut events = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES).into_offset_iter();
        let mut depth = 0;
        let mut open: Option<OpenMarkdownLink> = None;
        // The images of the outermost block, which are named for upload after it.
        let mut images = Vec::new();
        for (event, range) in events.by_ref() {
            match &event {
                Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => {}
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    if let Some(target) = LinkedFile::read(dest_url, self.folder) {
                        images.extend(self.upload(&target));
                        open.get_or_insert(OpenMarkdownLink::new(target, source, range.clone(), depth));
                    }
                }
                Event::Text(words) | Event::Code(words) => open.iter_mut().for_each(|link| link.words.push_str(words)),
                _ => {}
            }
            match event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                _ => {}
            }
            if let Some(link) = open.take_if(|link| link.depth == depth) {
                edits.push(self.replace(source, link));
            } else if let Some(link) = &mut open
                && range != link.source
            {
                link.label.end = link.label.end.max(range.end);
            }
            if depth == 0 && !images.is_empty() {
                add_file_lines(source, range, std::mem::take(&mut images), &mut edits);
            }
        }
        for (_, definition) in events.reference_definitions().iter() {
            if LinkedFile::read(&definition.dest, self.folder).is_some_and(|target| target.path.contains(['/', '.'])) {
                edits.push(TextEdit { replaced: definition.span.clone(), text: String::new() });
            }
        }
        edits
    }

    /// Gives each `[[file: path]]` line its relative path, by which the core knows two mentions of one file.
    fn shorten_file_lines(&mut self, source: &str) -> Vec<TextEdit> {
        let mut edits = Vec::new();
        if !source.contains(FILE_LINE_PREFIX) {
            return edits;
        }
        let is_code = |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(_)) | Event::Code(_));
        let mut code = Parser::new(source).into_offset_iter().filter(|(event, _)| is_code(event)).peekable();
        let mut end = 0;
        for line in source.split_inclusive('\n') {
            let start = end + line.len() - line.trim_start().len();
            end += line.len();
            while code.next_if(|(_, range)| range.end <= start).is_some() {}
            let is_in_code = code.peek().is_some_and(|(_, range)| range.contains(&start));
            let path = line.trim().strip_prefix(FILE_LINE_PREFIX).and_then(|rest| rest.strip_suffix("]]"));
            if let Some(path) = path
                && !is_in_code
                && path.trim().starts_with(|first| first != ']')
                && let Some(relative) = inside(Path::new(path.trim()), self.folder)
            {
                edits.push(TextEdit { replaced: start..start + line.trim().len(), text: file_line(&relative) });
                self.uploaded.insert(relative);
            }
        }
        edits
    }

    /// The path to upload, if the target is an image that is still to be uploaded.
    fn upload(&mut self, target: &LinkedFile) -> Option<String> {
        if !target.can_be_uploaded() || self.uploads == MAX_UPLOADS || !self.uploaded.insert(target.path.clone()) {
            return None;
        }
        self.uploads += 1;
        Some(target.path.clone())
    }

    /// The edit that turns a link into its label and its path as code.
    fn replace(&self, source: &str, link: OpenMarkdownLink) -> TextEdit {
        let written = source.get(link.label).unwrap_or_default();
        let label = if written.contains("](") { &link.words } else { written };
        let text = if link.target.is_named_by(&link.words, self.folder) {
            link.target.as_code()
        } else {
            format!("{label} ({})", link.target.as_code())
        };
        // The range of `[label][]` leaves out the empty brackets.
        let brackets = if source[link.source.end..].starts_with("[]") { 2 } else { 0 };
        TextEdit { replaced: link.source.start..link.source.end + brackets, text }
    }
}

/// Names the images after their block. A block that is only one image has its path once, in that line.
fn add_file_lines(source: &str, block: Range<usize>, images: Vec<String>, edits: &mut Vec<TextEdit>) {
    let end = block.start + source[block.clone()].trim_end().len();
    let lines: Vec<_> = images.iter().map(|path| file_line(path)).collect();
    let mut text = format!("\n\n{}", lines.join("\n"));
    if let Some(alone) = edits.last_mut().filter(|edit| edit.replaced == (block.start..end)) {
        let caption = alone.text.strip_suffix(&format!(" (`{}`)", images[0])).unwrap_or_default();
        alone.text = format!("{caption}{text}").trim_start().to_owned();
        text.clear();
    }
    let rest = &source[end..];
    if !rest.trim().is_empty() && !rest.starts_with("\n\n") {
        text.push('\n');
    }
    edits.push(TextEdit { replaced: end..end, text });
}

/// The line that has a file uploaded.
fn file_line(path: &str) -> String {
    format!("{FILE_LINE_PREFIX} {path}]]")
}
