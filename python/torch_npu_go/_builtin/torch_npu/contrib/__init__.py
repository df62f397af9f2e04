"""Aids to porting. Of the vendor's, the built-in runtime has `transfer_to_npu`."""
