//! Has the linker lay the binary out so that a process maps less of it. See "Memory" in docs/performance.md.

use std::env;
use std::process::Command;

/// The first version of glibc that reads packed relocations.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    pack_relocations();
    order_code();
}

/// Packs the relocations where the C library can load them. Unpacked, they take 0.8 MiB of each process's memory.
fn pack_relocations() {
    let is_for_this_machine = env::var("HOST") == env::var("TARGET");
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Puts the functions that a working bot runs side by side, since the kernel maps code in 64 KiB at a time.
fn order_code() {
    let variable = |name| env::var(name).unwrap_or_default();
    // Rust's default linkers on Linux read the script. Others, such as mold, do not.
    let has_default_linker =
        variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && variable("CARGO_CFG_TARGET_OS") == "linux" && has_default_linker {
        println!("cargo::rerun-if-changed=src/code-order.ld");
        println!("cargo::rustc-link-arg-bins=-T{}/src/code-order.ld", variable("CARGO_MANIFEST_DIR"));
    }
}

/// The version of this machine's glibc, if it has one.
fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
