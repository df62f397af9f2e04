package opapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/cpp"
	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/trace"
)

// dialect stands in for CANN's opdev headers, on one family.
type dialect struct{ family chip.Family }

// The code compares these by order.
var socs = strings.Fields("ASCEND910 ASCEND910B ASCEND910_93 ASCEND950 ASCEND910E ASCEND310 ASCEND310B ASCEND310P")

// Some functions launch these before they check.
var preparations = strings.Fields("l0op::Cast l0op::UnsqueezeNd l0op::Reshape l0op::ReFormat")

func (dialect) Constant(qualified string) trace.Value {
	name := cpp.Unqualified(qualified)
	switch prefix, rest, _ := strings.Cut(name, "_"); {
	case name == "ACLNN_SUCCESS" || name == "ACL_SUCCESS":
		return trace.Int(0)
	case strings.HasPrefix(name, "ACLNN_ERR"):
		return trace.Failure
	case prefix == "DT":
		return trace.TypeOf(cmp.Or(dtype.OfCANN(rest), dtype.Other), false)
	case prefix == "ACL":
		return trace.TypeOf(dtype.OfCANN(rest), false)
	case prefix == "DAV":
		if number, err := strconv.Atoi(rest); err == nil {
			return trace.Int(int64(number))
		}
	case slices.Contains(socs, name):
		return trace.Int(int64(slices.Index(socs, name)))
	}
	return trace.Value{}
}

func (d dialect) Call(qualified string, arguments trace.Arguments) (trace.Value, bool) {
	first, second := arguments.At(0), arguments.At(1)
	switch name := cpp.Unqualified(qualified); {
	case name == "Contiguous" || name == "ToOpDataType" || name == "DataType" && len(arguments) == 1:
		return first, true
	case slices.Contains(preparations, qualified):
		return trace.Value{}, true
	case strings.HasPrefix(qualified, "l0op::"): // a kernel, so the checks are over
		return trace.Value{Kind: trace.Enough}, true
	case name == "IsRegBase":
		return trace.Bool(d.family == chip.A5), true
	case name == "CheckType":
		return second.Contains(first), true
	case name == "PromoteType":
		return trace.TypeOf(dtype.Promote(first.DType, second.DType), first.Traced || second.Traced), true
	case name == "IsComplexType":
		return first.IsOneOf(dtype.Complexes), true
	case first.DType&(dtype.Float8s|dtype.Unsigned) != 0 && (name == "IsFloatingType" || name == "IsIntegralType"):
		return trace.Value{}, true // their source is not at hand
	case name == "IsFloatingType":
		return first.IsOneOf(dtype.Floating), true
	case name == "IsIntegralType" && first.DType == dtype.Bool:
		return second, true
	case name == "IsIntegralType":
		return first.IsOneOf(dtype.Integers), true
	}
	return trace.Value{}, false
}

func (d dialect) Method(receiver trace.Value, name string, _ trace.Arguments) trace.Value {
	switch name {
	case "GetSocVersion":
		return d.Constant(d.family.SoC)
	case "GetCurNpuArch":
		return d.Constant(d.family.Arch)
	case "GetDataType":
		return receiver.ElementType()
	case "IsEmpty":
		return trace.Bool(false)
	case "GetViewShape":
		if receiver.Kind == trace.Tensor {
			return receiver.As(trace.Shape)
		}
	case "GetDimNum":
		return receiver.Rank()
	case "GetDim", "GetShapeSize", "Size", "Numel":
		if receiver.Kind == trace.Tensors || receiver.Kind == trace.Shape && name == "GetDim" {
			return trace.Between(trace.Positive)
		}
		if receiver.Kind == trace.Tensor || receiver.Kind == trace.Shape {
			return receiver.Count()
		}
	}
	return trace.Value{}
}

func (dialect) Guard(macro string, arguments trace.Arguments, returned *trace.Value) (leaves, result trace.Value) {
	first, second := arguments.At(0), arguments.At(1)
	if macro == "CHECK_RET" || macro == "CHECK_COND" {
		return first.Not(), second
	}
	if returned == nil {
		return trace.Bool(false), trace.Value{}
	}
	switch macro {
	case "OP_CHECK", "OP_CHECK_NULL":
		leaves = first.Not()
	case "OP_CHECK_DTYPE_NOT_SUPPORT":
		leaves = second.Contains(first.ElementType()).Not()
	case "OP_CHECK_DTYPE_NOT_MATCH", "OP_CHECK_DTYPE_NOT_SAME":
		leaves = trace.Equal(first.ElementType(), second.ElementType()).Not()
	case "OP_CHECK_MAX_DIM":
		leaves = trace.Less(second, first.Rank())
	case "OP_CHECK_MIN_DIM":
		leaves = trace.Less(first.Rank(), second)
	case "OP_CHECK_WRONG_DIMENSION":
		leaves = trace.Equal(first.Rank(), second).Not()
	}
	return leaves, *returned
}

func (dialect) Fits(parameter cpp.Parameter, argument trace.Value) bool {
	switch {
	case strings.Contains(parameter.Type, "aclTensor *"):
		return argument.Kind != trace.Scalar && argument.Kind != trace.Type && argument.Kind != trace.Tensors
	case strings.Contains(parameter.Type, "aclScalar") || strings.Contains(parameter.Type, "DataType"):
		return argument.Kind != trace.Tensor
	}
	return true
}
