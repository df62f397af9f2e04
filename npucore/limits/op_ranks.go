package limits

import (
	"fmt"
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

func rankRules(chip chips.Chip, op Op) []Rule {
	limited := factsOf(chip, op, ranked)
	if len(limited) == 0 {
		return nil
	}
	var ranks Values
	for _, f := range limited {
		ranks |= ranksAbove(f.maxRank)
	}
	return []Rule{{
		ID: "rank/" + op.Stem(), Kind: findings.Shape, Source: limited[0].source(), Ranks: ranks, remedy: fewerDimensions,
		Trial: rankTrial(factsOfAnyForm(chip, op, ranked)),
		breach: breachOf(limited, func(f fact, call Call) string {
			if slices.ContainsFunc(f.tensors(call, f.arguments), func(t Tensor) bool { return len(t.Shape) > f.maxRank }) {
				return tooManyDimensions(f.arguments, f.maxRank)
			}
			return ""
		}),
	}}
}

const fewerDimensions = "Merge neighbouring dimensions, or drop those of size 1, or do the work in two steps."

func tooManyDimensions(argument string, most int) string {
	return fmt.Sprintf("The %s tensor cannot be larger than %d dimensions.", argument, most)
}
