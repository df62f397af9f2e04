package limits

import (
	"slices"
	"strconv"
	"strings"

	"torchnpugo/npucore/chips"
)

// The dtypes that a trial tries first: those that most programs use, and PyTorch takes in most ops.
var (
	likelyRefused  = []DTypes{Float64, BFloat16, Float16, Int64, Int32, Complex64, Complex128, Bool}
	likelyAccepted = []DTypes{Float32, Int64, Int32, Bool, Float16}
)

// plainest picks the fact that one rule's trial measures.
func plainest(facts []fact) fact {
	oddness := func(f fact) int {
		key := f.key()
		return slices.Index([]bool{
			takesNumber(key), slices.Contains(formsWithOwnID, key), f.kind != ranked && f.refused&common == 0, true,
		}, true)
	}
	return slices.MaxFunc(facts, func(a, b fact) int { return oddness(a) - oddness(b) })
}

func dtypeTrial(chip chips.Chip, facts []fact) Trial {
	f := plainest(slices.DeleteFunc(slices.Clone(facts), func(f fact) bool { return f.refused == 0 }))
	op, argument := ParseOp(Aten+f.key()), strings.Fields(f.arguments)[0]
	kept := Accepted(chip, op, argument)
	if kept == 0 {
		kept = ^Refused(chip, op, argument)
	}
	return Trial{Breaks: f.call(f.refused.preferring(likelyRefused).inPython()), Keeps: f.call(kept.preferring(likelyAccepted).inPython())}
}

func rankTrial(facts []fact) Trial {
	f := plainest(facts)
	return Trial{Breaks: f.call(strconv.Itoa(f.maxRank + 1)), Keeps: f.call(strconv.Itoa(f.maxRank))}
}

func matchTrial(facts []fact) Trial {
	f := plainest(facts)
	one := f.refused.preferring(likelyAccepted)
	other := (f.refused &^ one).preferring([]DTypes{Float16})
	return Trial{Breaks: f.call(other.inPython(), one.inPython()), Keeps: f.call(one.inPython())}
}

// call writes a call in which the fact's arguments take some values. The last serves for the rest.
func (f fact) call(values ...string) string {
	text := "call(" + strconv.Quote(Aten+f.key())
	for i, name := range strings.Fields(f.arguments) {
		text += ", " + name + "=" + values[min(i, len(values)-1)]
	}
	return text + ")"
}
