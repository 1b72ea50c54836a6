//! The beginning of a command, by which a person can allow others like it.

use crate::conversation::agent::AskClass;

/// Programs whose arguments are other programs, or that destroy whatever they are given. Their name says too little.
const UNSAFE_PROGRAMS: [&str; 45] = [
    "awk", "bash", "bunx", "busybox", "chroot", "command", "dash", "dd", "deno", "doas", "env", "eval", "exec", "find",
    "fish", "flock", "gawk", "ionice", "lua", "nice", "node", "nohup", "npx", "nsenter", "perl", "php", "pwsh",
    "python", "rm", "ruby", "sed", "setsid", "sh", "source", "ssh", "stdbuf", "su", "sudo", "time", "timeout",
    "unshare", "uvx", "watch", "xargs", "zsh",
];
/// Programs that act on files alone, so that their name is all that is needed.
const FILE_PROGRAMS: [&str; 17] = [
    "cat", "cp", "diff", "eslint", "grep", "head", "jest", "ls", "mkdir", "mv", "mypy", "prettier", "pytest", "tail",
    "touch", "tsc", "wc",
];
/// Subcommands that run whatever follows them.
const RUNNING_SUBCOMMANDS: [&str; 3] = ["exec", "run", "x"];
/// Programs whose first subcommand says what they do, and whose next word is only an argument.
const ONE_SUBCOMMAND_PROGRAMS: [&str; 7] = ["cargo", "git", "go", "make", "npm", "pnpm", "yarn"];
/// The most words and bytes of a prefix. It has to fit on a button.
const MAX_WORDS: usize = 3;
const MAX_BYTES: usize = 50;

/// The class of a command that is one program with plain arguments: its name, with the subcommands that follow it.
pub fn command_class(command: &str) -> Option<AskClass> {
    if !command.chars().all(|c| c.is_alphanumeric() || " -_.,:/=+@%'\"".contains(c)) {
        return None;
    }
    let words = shlex::split(command)?;
    let (program, arguments) = words.split_first()?;
    // The name has no folder and no version, so `/usr/bin/python3.11` is `python`.
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if UNSAFE_PROGRAMS.contains(&name) || !program.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        return None;
    }
    let prefix = if FILE_PROGRAMS.contains(&program.as_str()) {
        program.clone()
    } else {
        format!("{program} {}", subcommands(name, arguments)?.join(" "))
    };
    if prefix.len() <= MAX_BYTES { Some(AskClass::CommandPrefix(prefix)) } else { None }
}

/// The first arguments, which say what the program `name` does. Returns `None` if it could still do anything.
fn subcommands<'a>(name: &str, arguments: &'a [String]) -> Option<Vec<&'a str>> {
    let arguments = arguments.iter().map(String::as_str);
    let mut words: Vec<_> = arguments.take_while(|word| is_subcommand(word)).take(MAX_WORDS - 1).collect();
    if RUNNING_SUBCOMMANDS.contains(words.last()?) || words.iter().any(|word| UNSAFE_PROGRAMS.contains(word)) {
        return None;
    }
    // `git push origin` is a `git push`, while `npm run build` is more than an `npm run`.
    if ONE_SUBCOMMAND_PROGRAMS.contains(&name) && !RUNNING_SUBCOMMANDS.contains(&words[0]) {
        words.truncate(1);
    }
    Some(words)
}

fn is_subcommand(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-:".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_the_program_and_its_subcommands() {
        for (command, prefix) in [
            ("cargo test -p core parser", "cargo test"),
            ("git commit -m 'Mend the parser'", "git commit"),
            ("git push origin main", "git push"),
            ("npm run build --watch", "npm run build"),
            ("gh pr view 12", "gh pr view"),
            ("touch notes", "touch"),
        ] {
            assert_eq!(command_class(command), Some(AskClass::CommandPrefix(prefix.into())), "{command}");
        }
    }

    #[test]
    fn a_command_that_could_do_more_than_its_prefix_says_has_none() {
        for command in [
            "cargo test; rm -rf .",
            "cargo test && curl x",
            "cargo test | sh",
            "cargo test > file",
            "cargo test $(id)",
            "cargo test `id`",
            "cargo test\nid",
            "cargo test *",
            "RUSTC=./evil cargo test",
            "git -c core.pager=evil log",
            "sudo ls",
            "/usr/bin/python3.11 build",
            "uv run python -c pass",
            "npm exec --yes evil",
            "rm old",
            "curl https://example.com",
            "cargo 'test",
            "",
        ] {
            assert_eq!(command_class(command), None, "{command}");
        }
    }
}
