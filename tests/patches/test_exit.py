from support.processes import run_python


def test_nothing_is_undone_while_python_tears_its_modules_down():
    finished = run_python("""
        import ctypes, sys
        import torch_npu_go

        # As when a library's registry keeps modules alive, so that Python has to empty them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(sys.modules.values())))
    """)
    assert "Exception ignored" not in finished.stderr
