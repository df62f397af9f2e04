"""Carries out the workarounds that npucore/workarounds chooses, on either runtime."""
