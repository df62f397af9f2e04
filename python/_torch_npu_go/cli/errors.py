class CommandError(Exception):
    """Ends a subcommand with a message and no traceback."""

    def __init__(self, message: object, status: int = 2) -> None:
        super().__init__(message)
        self.status = status
