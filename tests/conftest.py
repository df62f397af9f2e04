def pytest_ignore_collect(collection_path, config):
    """`-m founding` imports only the modules that use the mark: others may need a newer torch."""
    is_test_module = collection_path.match("test_*.py")
    if is_test_module and config.getoption("markexpr") == "founding":
        return "mark.founding" not in collection_path.read_text(encoding="utf-8") or None
    return None
