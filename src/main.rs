fn main() -> std::process::ExitCode {
    turnwatch::cli::main()
}
