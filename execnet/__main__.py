"""The entry point. It imports nothing until a signal can no longer end in a traceback."""


def main() -> None:
    try:
        from .support import interrupts, startup

        interrupts.install(deferring=True)  # until the earlier reports have been marked as unfinished
        startup.owns_the_process = True
        with startup.importing():
            from .cli.main import invoke_as_program

        code = invoke_as_program()
        interrupts.ignore()
    except KeyboardInterrupt:
        from .support import interrupts

        code = interrupts.exit_code()
    interrupts.leave(code)


if __name__ == "__main__":
    main()
