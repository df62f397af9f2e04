supported:
  - adapters_own.out
  - func: adapters_other
    op_api: True
