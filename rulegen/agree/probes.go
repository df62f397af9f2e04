package agree

import (
	"slices"
	"strings"

	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/plugin"
	"torchnpugo/rulegen/trace"
)

// Kind tells what a claim says.
type Kind uint8

// The kinds.
const (
	// Alone: one argument is Refused in some dtypes, whatever the others are, and Accepted in some.
	Alone Kind = iota
	// Together: the arguments are Refused if they all have one of some dtypes. This is how a check
	// of the promoted dtype shows.
	Together
	// Rank: one argument has at most MaxRank dimensions.
	Rank
	// Match: two arguments cannot have two different dtypes from Refused.
	Match
)

// Claim is one thing that holds of an overload on a family.
type Claim struct {
	Kind              Kind
	Arguments         string // separated by spaces
	Accepted, Refused dtype.Set
	MaxRank           int64
	// Plural says that it holds only of tensors with several elements: op-plugin spares the others.
	Plural bool
}

// claims maps each to the aclnn function behind it.
type claims map[Claim]string

// A lower limit than this is the op's own shape, which PyTorch checks too.
const lowestRankLimit = 6

const highestRankLimit = 8

func (s subject) probe() claims {
	found, inputs := claims{}, s.inputs()
	refusedAlone := map[string]dtype.Set{}
	for _, name := range inputs {
		claim, function := either(func(plural bool) (Claim, string) { return s.alone(name, plural) })
		if refusedAlone[name] = claim.Refused; function != "" {
			found[claim] = function
		}
		if claim, function := either(func(plural bool) (Claim, string) { return s.rank(name, plural) }); function != "" {
			found[claim] = function
		}
	}
	inputs = slices.DeleteFunc(inputs, func(name string) bool { return slices.Contains(selectors, name) })
	s.together(inputs, refusedAlone, found)
	for i, a := range inputs {
		for _, b := range inputs[i+1:] {
			allowed := dtype.All &^ dtype.Exotic &^ refusedAlone[a] &^ refusedAlone[b]
			if claim, function := either(func(plural bool) (Claim, string) { return s.match(a, b, allowed, plural) }); function != "" {
				found[claim] = function
			}
		}
	}
	return found
}

// either narrows a claim to tensors with several elements only if that lets it say more.
func either(probe func(plural bool) (Claim, string)) (Claim, string) {
	claim, function := probe(true)
	if claim.Refused != 0 || claim.MaxRank != 0 {
		general, _ := probe(false)
		claim.Plural = claim.Refused != general.Refused || claim.MaxRank != general.MaxRank
	}
	return claim, function
}

// inputs names the arguments to ask about. A factory has none but the tensor that it fills.
func (s subject) inputs() (names []string) {
	var outs []string
	for _, a := range s.kernel.Arguments {
		switch {
		case a.Class != plugin.Tensor && (a.Class != plugin.TensorList || a.Optional):
		case a.IsOut:
			outs = append(outs, a.Name)
		default:
			names = append(names, a.Name)
		}
	}
	if names == nil {
		names = outs
	}
	return slices.DeleteFunc(names, func(name string) bool { return isLeftOut(s.kernel.Stem(), name) })
}

func (s subject) tensor(name string, one dtype.Set, plural bool) trace.Value {
	tensor := trace.Value{Kind: trace.Tensor, DType: one, Range: trace.Natural, Traced: true, Present: true, OnCard: true, Plural: plural}
	if plural {
		tensor.Range = trace.Positive
	}
	if s.kernel.Arguments[s.kernel.Index(name)].Class == plugin.TensorList {
		tensor.Kind = trace.Tensors
	}
	return tensor
}

func (s subject) alone(name string, plural bool) (claim Claim, function string) {
	claim = Claim{Kind: Alone, Arguments: name}
	for one := range dtype.All.Each() {
		switch answer := s.ask(known{name: s.tensor(name, one, plural)}); {
		case answer.verdict == refused:
			claim.Refused, function = claim.Refused|one, answer.function
		case answer.verdict == accepted && claim.Refused == 0:
			function = answer.function
			fallthrough
		case answer.verdict == accepted:
			claim.Accepted |= one
		}
	}
	return claim, function
}

func (s subject) rank(name string, plural bool) (claim Claim, function string) {
	if slices.Contains(fixedRanks, s.kernel.Stem()) {
		return Claim{}, ""
	}
	claim = Claim{Kind: Rank, Arguments: name}
	tensor := s.tensor(name, 0, plural)
	tensor.Range = trace.Natural
	for most := int64(highestRankLimit); most >= lowestRankLimit-1; most-- {
		tensor.Low = most + 1
		answer := s.ask(known{name: tensor})
		if answer.verdict != refused {
			return claim, function
		}
		claim.MaxRank, function = most, answer.function
	}
	return Claim{}, ""
}

// together gives every input one dtype, and if that is refused, finds the fewest that need it.
func (s subject) together(inputs []string, refusedAlone map[string]dtype.Set, found claims) {
	byArguments, functions := map[string]dtype.Set{}, map[string]string{}
	for one := range dtype.All.Each() {
		names := slices.DeleteFunc(slices.Clone(inputs), func(name string) bool { return refusedAlone[name]&one != 0 })
		function := s.refusesAll(names, one)
		if function == "" {
			continue
		}
		for _, name := range slices.Backward(slices.Clone(names)) {
			if fewer := slices.DeleteFunc(slices.Clone(names), func(n string) bool { return n == name }); s.refusesAll(fewer, one) != "" {
				names = fewer
			}
		}
		key := strings.Join(names, " ")
		byArguments[key], functions[key] = byArguments[key]|one, function
	}
	for arguments, set := range byArguments {
		found[Claim{Kind: Together, Arguments: arguments, Refused: set}] = functions[arguments]
	}
}

// refusesAll names the function that refuses, whether the op's numbers are integers or reals.
// No dtype= is passed.
func (s subject) refusesAll(names []string, one dtype.Set) (function string) {
	for _, number := range []dtype.Set{dtype.Float64, dtype.Int64} {
		given := known{}
		for _, a := range s.kernel.Arguments {
			switch {
			case slices.Contains(names, a.Name):
				given[a.Name] = s.tensor(a.Name, one, false)
			case a.Class == plugin.Scalar:
				given[a.Name] = trace.Value{Kind: trace.Scalar, DType: number, Present: !a.Optional}
			case a.Name == "dtype" && a.Optional:
				given[a.Name] = trace.Value{Kind: trace.None}
			}
		}
		answer := s.ask(given)
		if function = answer.function; answer.verdict != refused {
			return ""
		}
	}
	return function
}

func (s subject) match(a, b string, allowed dtype.Set, plural bool) (Claim, string) {
	if s.refusesEveryMix(a, b, allowed&(dtype.Float32|dtype.Float16), plural) == "" {
		return Claim{}, ""
	}
	for one := range allowed.Each() {
		if s.refusesAll([]string{a, b}, one) != "" {
			allowed &^= one
		}
	}
	for _, among := range []dtype.Set{allowed, allowed & dtype.Floats} {
		if function := s.refusesEveryMix(a, b, among, plural); function != "" {
			return Claim{Kind: Match, Arguments: a + " " + b, Refused: among}, function
		}
	}
	return Claim{}, ""
}

func (s subject) refusesEveryMix(a, b string, among dtype.Set, plural bool) (function string) {
	for one := range among.Each() {
		for other := range (among &^ one).Each() {
			answer := s.ask(known{a: s.tensor(a, one, plural), b: s.tensor(b, other, plural)})
			if function = answer.function; answer.verdict != refused {
				return ""
			}
		}
	}
	return function
}
