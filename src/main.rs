fn main() -> std::process::ExitCode {
    codeagent::cli::main()
}
