official:
  - func: wobble(Tensor self) -> Tensor
    op_api: all_version
    gen_opapi:
      structured_inherit: wobble.out
  - func: wobble.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
    op_api: all_version
    gen_opapi:
      out:
        size: self
        dtype: self
      exec: aclnnWobble
  - func: wobble_(Tensor(a!) self) -> Tensor(a!)
    op_api: all_version
    gen_opapi:
      structured_inherit: wobble.out
  - func: spares_integers(Tensor self) -> Tensor
    op_api: [v2.1, newest]
    gen_opapi:
      integral_identity_tensor: self
      out:
        size: self
        dtype: self
      exec: aclnnWobble
  - func: retired(Tensor self) -> Tensor
    op_api: v2.1, v2.2
    gen_opapi:
      out:
        dtype: self
      exec: aclnnWobble
  - func: casts_first(Tensor self) -> Tensor
    op_api: all_version
  - func: doubles_on_host(Tensor self) -> Tensor
    op_api: all_version
  - func: spares_scalars(Tensor self) -> Tensor
    op_api: all_version
  - func: by_mode(Tensor self, int mode) -> Tensor
    op_api: all_version
  - func: by_mode.dims(Tensor self, int[2] dims=[0, 1]) -> Tensor
    op_api: all_version
  - func: checks_itself(Tensor self) -> Tensor
    op_api: all_version
  - func: make.out(SymInt[] size, *, Tensor(a!) out) -> Tensor(a!)
    op_api: all_version
  - func: blend(Tensor self, Tensor other) -> Tensor
    op_api: all_version
    gen_opapi:
      out:
        dtype: at::native::result_type(self, other)
      exec: aclnnBlend, self, other, out
  - func: pair(Tensor self, Tensor other) -> Tensor
    op_api: all_version
    gen_opapi:
      out:
        dtype: self
      exec: aclnnPair
  - func: _foreach_shake(Tensor[] self) -> Tensor[]
    op_api: all_version
