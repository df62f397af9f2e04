void Define() { Input("x").DataType({ge::DT_FLOAT, ge::DT_BF16}); }
