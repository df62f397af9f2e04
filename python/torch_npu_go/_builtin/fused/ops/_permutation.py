"""Orders of dimensions, which may count from the end."""


def inverse(perm: list[int]) -> list[int]:
    return sorted(range(len(perm)), key=lambda position: perm[position] % len(perm))
