fn main() -> std::process::ExitCode {
    kmend::cli::main()
}
