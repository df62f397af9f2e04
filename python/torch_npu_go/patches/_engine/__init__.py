"""Carries out the table's entries. The patches that entries name are in the package above."""

PATCHES = __name__.rpartition(".")[0]
