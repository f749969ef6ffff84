fn main() -> std::process::ExitCode {
    tabletide_tdk::main()
}
