//! The beginning of a command, by which a person can allow others like it.

use crate::conversation::agent::AskClass;

/// Programs whose arguments are other programs, or that destroy whatever they are given. Their name says too little.
const NEVER: [&str; 45] = [
    "awk", "bash", "bunx", "busybox", "chroot", "command", "dash", "dd", "deno", "doas", "env", "eval", "exec", "find",
    "fish", "flock", "gawk", "ionice", "lua", "nice", "node", "nohup", "npx", "nsenter", "perl", "php", "pwsh",
    "python", "rm", "ruby", "sed", "setsid", "sh", "source", "ssh", "stdbuf", "su", "sudo", "time", "timeout",
    "unshare", "uvx", "watch", "xargs", "zsh",
];
/// Programs that act on files alone, so that their name is all that is needed.
const BY_NAME: [&str; 17] = [
    "cat", "cp", "diff", "eslint", "grep", "head", "jest", "ls", "mkdir", "mv", "mypy", "prettier", "pytest", "tail",
    "touch", "tsc", "wc",
];
/// The most words and bytes of a prefix. It has to fit on a button.
const MAX_WORDS: usize = 3;
const MAX_BYTES: usize = 50;

/// The class of a command that is one program with plain arguments: its name, with the subcommands that follow it.
pub fn command_class(command: &str) -> Option<AskClass> {
    let is_plain = |c: char| c.is_alphanumeric() || " -_.,:/=+@%'\"".contains(c);
    let words = shlex::split(command).filter(|_| command.chars().all(is_plain))?;
    let (program, arguments) = words.split_first()?;
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if NEVER.contains(&name) || !program.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        return None;
    }
    let is_subcommand = |word: &&String| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-:".contains(c))
    };
    let mut prefix = vec![program.as_str()];
    if !BY_NAME.contains(&program.as_str()) {
        prefix.extend(arguments.iter().take_while(is_subcommand).take(MAX_WORDS - 1).map(String::as_str));
        let runs_anything = |word: &&str| ["exec", "run", "x"].contains(word);
        if prefix.len() == 1 || prefix.last().is_some_and(runs_anything) || prefix.iter().any(|it| NEVER.contains(it)) {
            return None;
        }
        // `git push origin` is a `git push`, while `npm run build` is no mere `npm run`.
        if !runs_anything(&prefix[1]) && ["cargo", "git", "go", "make", "npm", "pnpm", "yarn"].contains(&name) {
            prefix.truncate(2);
        }
    }
    Some(prefix.join(" ")).filter(|prefix| prefix.len() <= MAX_BYTES).map(AskClass::CommandPrefix)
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
