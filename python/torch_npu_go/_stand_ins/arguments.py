"""Refuses what a stand-in cannot honour, and what the real package would refuse."""


def refuse(function: str, remedy: str, **is_given: object) -> None:
    """Raise for the first argument whose entry is true."""
    for argument, given in is_given.items():
        if given:
            raise NotImplementedError(
                f"torch_npu_go's stand-in for {function} does not support `{argument}`. {remedy}"
            )


def require(condition: object, function: str, problem: str) -> None:
    if not condition:
        raise RuntimeError(f"{function}: {problem}")
