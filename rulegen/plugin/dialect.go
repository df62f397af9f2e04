package plugin

import (
	"slices"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/cpp"
	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/trace"
)

// dialect stands in for ATen and torch_npu, as they are by default: every aclnn function is
// installed, nothing is compiled at run time, and no tensor has an internal format.
type dialect struct {
	Assumptions
	family chip.Family
	launch Launch

	hasLaunched, skipsChecks bool
}

// The code compares these by order.
var socs = strings.Fields(`Ascend910A Ascend310P1 Ascend310P7 Ascend910B1 Ascend910B3 Ascend910B4_1
	Ascend310B1 Ascend310B4 Ascend910_9391 Ascend910_9362 Ascend950`)

// Devices, by their c10::DeviceType.
var hostDevice, cardDevice = trace.Int(0), trace.Int(20)

func (*dialect) Constant(qualified string) trace.Value {
	name := cpp.Unqualified(qualified)
	switch {
	case slices.Contains(socs, name):
		return trace.Int(int64(slices.Index(socs, name)))
	case strings.Contains(qualified, "ScalarType::"):
		return trace.TypeOf(dtype.OfATen(name), false)
	case name == "kCPU":
		return hostDevice
	case strings.HasPrefix(name, "k"):
		return trace.TypeOf(dtype.OfATen(name[1:]), false)
	}
	return trace.Value{}
}

var (
	alwaysTrue = strings.Fields(`check_aclnn_kernel_available CheckJitDisable IsOpInputBaseFormat IsBaseFormatType
		is_two_tensor_base_format are_names_equal`)
	neverTrue = strings.Fields("is_nz_format is_nd_nz_format")
	// These give their first argument, in another C++ type.
	conversions = strings.Fields("typeMetaToScalarType scalarTypeToTypeMeta convert_to_acl_data_type TensorList format_contiguous")
	// These make a tensor. Its dtype is that of their last argument which has one.
	factories = strings.Fields(`apply_tensor apply_tensor_without_format apply_tensor_with_format apply_tensor_with_sizes
		ApplyTensor ApplyTensorWithoutFormat empty zeros ones empty_like zeros_like`)
	ownNamespaces = []string{"", "op_api::", "op_infer::", "op_plugin::utils::"}
)

func (d *dialect) Call(qualified string, arguments trace.Arguments) (trace.Value, bool) {
	name, first := cpp.Unqualified(qualified), arguments.At(0)
	if _, function, isLaunch := strings.Cut(qualified, " "); isLaunch {
		d.hasLaunched = true
		return endsIf(d.launch(function, arguments)), true
	}
	switch result, isAssumed := d.Results[name]; {
	case isAssumed:
		return result, true
	case slices.Contains(d.Redispatched, qualified):
		return trace.Value{}, false
	case strings.HasPrefix(qualified, "acl_op::"):
		return trace.Value{}, true
	case strings.HasPrefix(name, "TORCH_CHECK"):
		return endsIf(first.IsFalse() && !d.skipsChecks), true
	case name == "AT_ERROR":
		return endsIf(true), true
	case slices.Contains(alwaysTrue, name) || slices.Contains(neverTrue, name):
		return trace.Bool(slices.Contains(alwaysTrue, name)), true
	case slices.Contains(conversions, name):
		return first, true
	case slices.Contains(factories, name):
		return made(arguments), true
	}
	if result, known := d.query(name, arguments); known {
		return result, true
	}
	// What another namespace defines is unknown, though a kernel here may have the same name.
	return trace.Value{}, !slices.Contains(ownNamespaces, strings.TrimSuffix(qualified, name))
}

func endsIf(fails bool) trace.Value {
	if fails {
		return trace.Value{Kind: trace.Never}
	}
	return trace.Value{}
}

func (d *dialect) query(name string, arguments trace.Arguments) (trace.Value, bool) {
	first, second := arguments.At(0), arguments.At(1)
	switch name {
	case "GetSocVersion":
		return d.Constant(d.family.PluginSoC), true
	case "IsAclnnOnly", "is_ascend950_path":
		return trace.Bool(d.family == chip.A5), true
	case "is_npu":
		return onCard(first), true
	case "IsCPUScalar", "is_scalar_wrapped_to_tensor":
		return onCard(first).Not(), true
	case "isFloatingType":
		return first.IsOneOf(dtype.Floating), true
	case "isComplexType":
		return first.IsOneOf(dtype.Complexes), true
	case "isIntegralType":
		if first.DType == dtype.Bool {
			return second, true
		}
		return first.IsOneOf(dtype.Integers | dtype.Unsigned), true
	case "promoteTypes", "promote_types":
		return trace.TypeOf(dtype.Promote(first.DType, second.DType), first.Traced || second.Traced), true
	case "result_type":
		return resultType(arguments), true
	case "npu_dtype_cast", "_npu_dtype_cast":
		return cast(first, second), true
	case "value_or_else":
		return d.Method(first, "value_or", nil), true
	case "dtype":
		return first.ElementType().As(trace.Options), true
	case "TensorOptions":
		return trace.Value{Kind: trace.Options}, true
	case "Tensor", "vector", "SmallVector":
		if len(arguments) == 0 {
			return trace.Value{Kind: trace.None}, true
		}
	}
	return trace.Value{}, false
}

func onCard(tensor trace.Value) trace.Value {
	if tensor.OnCard {
		return trace.Bool(true)
	}
	return trace.Value{}
}

func made(arguments trace.Arguments) trace.Value {
	tensor := trace.Value{Kind: trace.Tensor, Range: trace.Natural, Present: true, OnCard: true}
	for i, argument := range arguments {
		switch argument.Kind {
		case trace.Tensor, trace.Options, trace.Type:
			tensor.DType, tensor.Traced = argument.DType, argument.Traced
		case trace.Unknown:
			if i > 0 { // it may be options
				tensor.DType = 0
			}
		}
	}
	return tensor
}

func cast(tensor, to trace.Value) trace.Value {
	if tensor.Kind != trace.Tensor {
		tensor = trace.Value{Kind: trace.Tensor, Range: trace.Natural}
	}
	tensor.DType, tensor.Traced = to.DType, tensor.Traced || to.Traced
	return tensor
}

// resultType knows only the cases that do not turn on whether a tensor has dimensions.
func resultType(operands trace.Arguments) trace.Value {
	a, b := operands.At(0), operands.At(1)
	if a.Kind == trace.Scalar {
		a, b = b, a
	}
	var result dtype.Set
	switch {
	case a.Kind == trace.Tensors:
		result = a.DType
	case a.Kind != trace.Tensor || b.DType == 0:
	case b.Kind == trace.Tensor && (a.DType == b.DType || a.Low > 0 && b.Low > 0):
		result = dtype.Promote(a.DType, b.DType)
	case b.Kind != trace.Scalar:
	case a.DType&(dtype.Floating|dtype.Complexes) != 0 || a.DType&dtype.Integers != 0 && b.DType == dtype.Int64:
		result = a.DType
	case a.DType != 0 && b.DType == dtype.Float64:
		result = dtype.Float32
	}
	return trace.TypeOf(result, a.Traced || b.Traced)
}

var (
	// These methods give what they are called on, as far as dtypes and ranks go.
	unchanged = strings.Fields(`value contiguous clone detach vec materialize begin data transpose permute t conj resolve_conj
		copy_ fill_ zero_`)
	reshaping = strings.Fields(`view reshape squeeze unsqueeze squeeze_ unsqueeze_ expand expand_as flatten resize_ resize_as_
		as_strided select narrow slice repeat`)
)

func (*dialect) Method(receiver trace.Value, name string, arguments trace.Arguments) trace.Value {
	isTensor := receiver.Kind == trace.Tensor
	switch {
	case name == "numel":
		return receiver.Count()
	case slices.Contains(unchanged, name):
		return receiver
	case name == "has_value" || name == "defined":
		return receiver.Not().Not()
	case name == "value_or" && receiver.Kind == trace.None:
		return arguments.At(0)
	case name == "value_or" && receiver.IsTrue():
		return receiver
	case name == "item":
		return trace.Value{Kind: trace.Scalar}
	case name == "dtype" && len(arguments) == 1:
		return arguments[0].ElementType().As(trace.Options)
	case receiver == cardDevice && name == "type":
		return cardDevice
	case receiver == cardDevice && name == "is_cpu":
		return trace.Bool(false)
	case name == "dtype" || name == "scalar_type":
		return receiver.ElementType()
	case receiver.Kind == trace.Options && slices.Contains([]string{"device", "layout", "pinned_memory", "memory_format"}, name):
		return receiver
	case receiver.Kind == trace.Options && name == "has_dtype" && receiver.DType != 0:
		return trace.Bool(true)
	case receiver.Kind == trace.Tensors && name == "size":
		return trace.Between(trace.Positive)
	case receiver.Kind == trace.Shape && name == "size":
		return receiver.Rank()
	case receiver.Kind == trace.Tensors && name == "empty":
		return trace.Bool(false)
	case isTensor:
		return tensorMethod(receiver, name, arguments)
	}
	return trace.Value{}
}

func tensorMethod(tensor trace.Value, name string, arguments trace.Arguments) trace.Value {
	switch name {
	case "options":
		return tensor.ElementType().As(trace.Options)
	case "dim", "ndimension":
		return tensor.Rank()
	case "sizes":
		return trace.Value{Kind: trace.Shape, Range: tensor.Range}
	case "size":
		return trace.Between(trace.Positive)
	case "is_complex":
		return tensor.IsOneOf(dtype.Complexes)
	case "is_floating_point":
		return tensor.IsOneOf(dtype.Floating)
	case "device":
		if tensor.OnCard {
			return cardDevice
		}
	case "is_cpu":
		return onCard(tensor).Not()
	case "is_sparse", "is_quantized":
		return trace.Bool(false)
	case "to", "toType":
		if arguments.At(0).Kind == trace.Type {
			return cast(tensor, arguments[0])
		}
		if len(arguments) == 1 && arguments[0] == cardDevice {
			return tensor
		}
	}
	if slices.Contains(reshaping, name) {
		tensor.Range, tensor.Plural = trace.Natural, false
		return tensor
	}
	return trace.Value{}
}

// The macros that return do so only when an aclnn function is missing, or a format is internal.
func (*dialect) Guard(_ string, _ trace.Arguments, returned *trace.Value) (leaves, result trace.Value) {
	if returned == nil {
		leaves = trace.Bool(false)
	}
	return leaves, result
}

func (*dialect) Fits(parameter cpp.Parameter, argument trace.Value) bool {
	class := classInCode(parameter.Type)
	switch argument.Kind {
	case trace.Tensor:
		return class == Tensor || class == TensorList
	case trace.Tensors:
		return class == TensorList
	case trace.Scalar:
		return class == Scalar
	case trace.Integer, trace.Type:
		return class != Tensor && class != TensorList
	}
	return true
}
