package limits

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/reduce"
)

func reducing(op reduce.Op) Argument { return integer("reduce_op", int64(op)) }

// brokenByCollective joins the last parts of the IDs of the rules that a call breaks.
func brokenByCollective(chipName, name string, arguments ...Argument) string {
	var ids []string
	on, op := chip(chipName), ParseOp(HCCL+name)
	for _, finding := range Judge(For(on, op), chips.Target{Chip: on}, Call{op, arguments}).Findings {
		ids = append(ids, strings.TrimPrefix(finding.Rule, "collective/"))
	}
	return strings.Join(ids, " ")
}

func TestCollectivesByChip(t *testing.T) {
	of := func(dtype DTypes, sizes ...int64) Argument {
		parts := Argument{Name: "inputs", Given: true}
		for _, size := range sizes {
			parts.Tensors = append(parts.Tensors, Tensor{DType: dtype, Shape: []int64{size}, OnCard: true})
		}
		return parts
	}
	form := func(form Form) Argument { return integer("form", int64(form)) }
	ranks := func(count int64) Argument { return integer("ranks_on_host", count) }
	sum, prod, most := reducing(reduce.Sum), reducing(reduce.Product), reducing(reduce.Max)
	for _, c := range []struct {
		chip, collective string
		arguments        []Argument
		broken           string
	}{
		{"910B3", "all_reduce", []Argument{sum, of(BFloat16, 2)}, ""},
		{"910B3", "all_reduce", []Argument{sum, of(Bool, 2)}, ""},
		{"910B3", "all_reduce", []Argument{sum, of(Float64, 2)}, "dtype"},
		{"910B3", "all_reduce", []Argument{sum, of(Float64, 0)}, "dtype"},
		{"910B3", "reduce_scatter", []Argument{sum, of(Uint8, 2)}, "dtype"},
		{"910B3", "reduce", []Argument{prod, of(BFloat16, 2)}, "reduce_op"},
		{"910B3", "reduce", []Argument{sum, of(Float32, 2), integer("tensor_factor", 1)}, "premul_factor"},
		{"910B3", "broadcast", []Argument{of(Float64, 2)}, ""},
		{"910B3", "all_gather", []Argument{of(Complex64, 2)}, "unmapped"},
		{"910B3", "all_gather", []Argument{of(Float8E4M3, 2)}, "moved_dtype"},
		{"910B3", "all_gather", []Argument{of(Float8E4M3, 0)}, ""},
		{"910B3", "all_gather", []Argument{of(Float32, 2), form(CoalescedListsForm)}, "all_gather_coalesced"},
		{"910B3", "all_to_all", []Argument{of(Float8E4M3, 2)}, "moved_dtype"},
		{"910B3", "all_to_all", []Argument{of(Float8E4M3, 2, 2), form(ListForm)}, ""},
		{"910B3", "reduce_scatter", []Argument{prod, of(Int64, 2, 2)}, ""},
		{"910B3", "reduce_scatter", []Argument{sum, of(Int64, 1, 2)}, "uneven_dtype"},
		{"910B3", "reduce_scatter", []Argument{prod, of(Int32, 1, 2)}, "uneven_reduce_op"},
		{"910B3", "send", []Argument{of(Float32, 2), form(OwnRankForm)}, "own_rank"},
		{"910B3", "all_reduce", []Argument{sum, of(Float32, 2), ranks(3)}, ""},
		{"910_9392", "reduce_scatter", []Argument{sum, of(Int64, 1, 2)}, ""},
		{"910_9392", "reduce_scatter", []Argument{prod, of(Int64, 1, 2)}, "uneven_reduce_op"},
		{"950", "all_reduce", []Argument{sum, of(Float64, 2)}, ""},
		{"950", "all_reduce", []Argument{prod, of(Int16, 2)}, "reduce_op"},
		{"950", "all_reduce", []Argument{sum, of(Float8E5M2, 2)}, "dtype"},
		{"950", "all_gather", []Argument{of(Float8E5M2, 2)}, ""},
		{"950", "reduce_scatter", []Argument{prod, of(Int64, 1, 2)}, ""},
		{"310P3", "broadcast", []Argument{of(Float16, 2)}, "call"},
		{"310P3", "broadcast", []Argument{of(Float16, 2), ranks(1)}, ""},
		{"310P3", "recv", []Argument{of(Float16, 2)}, "call"},
		{"310P3", "all_gather", []Argument{of(Int64, 2)}, ""},
		{"310P3", "all_gather", []Argument{of(BFloat16, 2)}, "moved_dtype"},
		{"310P3", "all_reduce", []Argument{sum, of(Int64, 2)}, "dtype"},
		{"310P3", "all_reduce", []Argument{sum, of(Int16, 2)}, ""},
		{"310P3", "all_reduce", []Argument{most, of(Int16, 2)}, "reduce_op"},
		{"310P3", "reduce_scatter", []Argument{most, of(Int32, 1, 2)}, "uneven_dtype uneven_reduce_op"},
		{"910A", "all_reduce", []Argument{most, of(Int16, 2)}, "dtype"},
		{"910A", "reduce_scatter", []Argument{prod, of(Uint8, 1, 2)}, ""},
		{"910A", "broadcast", []Argument{of(BFloat16, 2)}, "moved_dtype"},
		{"910A", "broadcast", []Argument{of(Float32, 2), ranks(4)}, ""},
		{"910A", "broadcast", []Argument{of(Float32, 2), ranks(6)}, "group_size"},
		{"910A", "send", []Argument{of(Float32, 2), ranks(6)}, ""},
		{"910A", "send", []Argument{of(Float32, 2), ranks(6), form(BatchedForm)}, "group_size"},
	} {
		assert.Equal(t, c.broken, brokenByCollective(c.chip, c.collective, c.arguments...), "%+v", c)
	}
	assert.Equal(t, "HCCL reduce: Unsupported data type at::kBFloat16 for ReduceOp.PRODUCT on Ascend910B3.",
		said(a2, HCCL+"reduce", prod, of(BFloat16, 2)))
}

func TestLayoutsInCollectives(t *testing.T) {
	plain := Tensor{DType: Float32, Shape: []int64{2, 3}, Strides: []int64{3, 1}}
	transposed := Tensor{DType: Float32, Shape: []int64{2, 3}, Strides: []int64{1, 2}}
	gapped := Tensor{DType: Float32, Shape: []int64{2, 3}, Strides: []int64{6, 1}}
	channelsLast := Tensor{DType: Float32, Shape: []int64{2, 3, 4, 5}, Strides: []int64{60, 1, 15, 3}}
	for _, c := range []struct {
		chip, collective, side string
		form                   Form
		tensor                 Tensor
		broken                 string
	}{
		{"910B3", "send", "inputs", SingleForm, plain, ""},
		{"910B3", "send", "inputs", SingleForm, channelsLast, ""},
		{"910B3", "send", "inputs", SingleForm, transposed, "contiguous"},
		{"910B3", "recv", "outputs", BatchedForm, transposed, "contiguous"},
		{"950", "recv", "outputs", BatchedForm, transposed, ""},
		{"950", "recv", "outputs", SingleForm, transposed, "contiguous"},
		{"910B3", "scatter", "outputs", ListForm, transposed, "contiguous"},
		{"910B3", "scatter", "inputs", ListForm, gapped, ""},
		{"910B3", "gather", "inputs", ListForm, transposed, "contiguous"},
		{"910B3", "gather", "outputs", ListForm, transposed, ""},
		{"910B3", "gather", "outputs", ListForm, gapped, "contiguous_list"},
		{"910B3", "all_gather", "outputs", ListForm, gapped, "contiguous_list"},
		{"910B3", "reduce_scatter", "inputs", ListForm, transposed, ""},
		{"910B3", "reduce_scatter", "inputs", ListForm, gapped, "contiguous_list"},
		{"910B3", "all_to_all", "outputs", ListForm, transposed, "contiguous"},
	} {
		side := Argument{Name: c.side, Given: true, Tensors: []Tensor{c.tensor}}
		assert.Equal(t, c.broken, brokenByCollective(c.chip, c.collective, side, integer("form", int64(c.form))), "%+v", c)
	}
}
